package sim

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestFormingWaitsForNoTimeout(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.start(3, func(n *node) { n.config.ElectionTimeout = time.Hour })
		w.within(time.Second, "forming", func() { w.init(nodes) })
	})
}

func TestAWipedNodeNeitherVotesNorServes(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		survivor, wiped, absent := nodes[0], nodes[1], nodes[2]
		before, err := wiped.ask(nil)
		w.must(err)
		wiped.wipe()
		wiped.start()
		w.wantNext("gapless", 1)
		ctx, cancel := context.WithTimeout(w.Context(), patience)
		defer cancel()
		_, err = operate.Init(ctx, w.config(operator, nodes...))
		w.wantError(err, ids.ErrConflict, "n2 is empty", "nothing was changed")

		// With its vote, the survivor would have a majority.
		absent.kill()
		time.Sleep(10 * time.Second)
		w.wantNoService(survivor, "no leader")
		w.wantNoService(wiped, "empty")
		after, err := wiped.ask(nil)
		if w.must(err); after.GetCluster() != "" || after.GetSelf().GetId() == before.GetSelf().GetId() {
			w.Errorf("the wiped node was %v and is %v", before, after)
		}
		if term := wiped.metric("idraft_term"); term != 0 {
			w.Errorf("the wiped node has taken part in term %v", term)
		}

		absent.start()
		w.wantNext("gapless", 2)
	})
}

// The first node by name is the one that bootstraps.
func TestInitCutOffHalfwayCanBeRunAgain(t *testing.T) {
	t.Parallel()
	for name, attempt := range map[string]struct {
		from, to int // the nodes that it reached
		restart  bool
	}{
		"first alone":                  {0, 1, false},
		"first and second":             {0, 2, false},
		"first and second, restarted":  {0, 2, true},
		"all but the first":            {1, 3, false},
		"all but the first, restarted": {1, 3, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				nodes, request := w.start(3), new(idraftv1.FoundRequest)
				for _, n := range nodes {
					status, err := n.ask(nil)
					w.must(err)
					request.Founders = append(request.Founders, status.GetSelf())
				}
				var begun string
				for _, n := range nodes[attempt.from:attempt.to] {
					reply, err := n.admin().Found(w.Context(), request)
					w.must(err)
					begun = reply.GetCluster()
				}
				time.Sleep(3 * time.Second)
				if attempt.restart {
					each(nodes, (*node).restart)
				}
				each(nodes, func(n *node) { w.wantNoService(n, "") })

				ctx, cancel := context.WithTimeout(w.Context(), patience)
				defer cancel()
				formed, err := operate.Init(ctx, w.config(operator, nodes...))
				if w.must(err); formed.Cluster != begun {
					w.Errorf("cluster %s was begun and %s formed", begun, formed.Cluster)
				}
				w.createCounters(nodes)
				w.wantNext("unique", 1)
				w.awaitCaughtUp(time.Second, nodes)
			})
		})
	}
}

func TestInitNamesAMemberThatMakesNoProgress(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.start(3)
		w.intercept(loseEntriesTo(nodes[2]))
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		_, err := operate.Init(ctx, w.config(operator, nodes...))
		w.wantError(err, ids.ErrUnavailable, "see to n3", "makes no progress")
	})
}

func (w *world) wantNoService(n *node, why string) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Second)
	defer cancel()
	_, err := n.admin().CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: &idraftv1.Definition{Name: "orders"}})
	w.wantError(err, ids.ErrUnavailable, why)
	if code, _ := n.get("/readyz"); code != http.StatusServiceUnavailable {
		w.Errorf("/readyz of %s says %d", n.name, code)
	}
}
