package sim

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestFormingWaitsForNoTimeout(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.start(3, func(n *node) { n.config.ElectionTimeout = time.Hour })
		sim.within(time.Second, "forming", func() { sim.init(nodes) })
	})
}

func TestAWipedNodeNeitherVotesNorServes(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		survivor, wiped, absent := nodes[0], nodes[1], nodes[2]
		before, err := wiped.clusterStatus(nil)
		must.Succeed(sim, err)
		wiped.wipe()
		wiped.start()
		sim.wantNext("gapless", 1)
		ctx, cancel := context.WithTimeout(sim.Context(), must.Timeout)
		defer cancel()
		_, err = operate.Init(ctx, sim.config(operator, nodes...))
		sim.wantError(err, ids.ErrConflict, "n2 is empty", "nothing was changed")

		// With its vote, the survivor would have a majority.
		absent.kill()
		time.Sleep(10 * time.Second)
		sim.wantNoService(survivor, "no leader")
		sim.wantNoService(wiped, "empty")
		after, err := wiped.clusterStatus(nil)
		must.Succeed(sim, err)
		if after.GetCluster() != "" || after.GetSelf().GetId() == before.GetSelf().GetId() {
			sim.Errorf("the wiped node was %v and is %v", before, after)
		}
		if term := wiped.metric("idraft_term"); term != 0 {
			sim.Errorf("the wiped node has taken part in term %v", term)
		}

		absent.start()
		sim.wantNext("gapless", 2)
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
			simulate(t, func(sim *simulation) {
				nodes, request := sim.start(3), new(idraftv1.FoundRequest)
				for _, n := range nodes {
					status, err := n.clusterStatus(nil)
					must.Succeed(sim, err)
					request.Founders = append(request.Founders, status.GetSelf())
				}
				var begun string
				for _, n := range nodes[attempt.from:attempt.to] {
					reply, err := n.admin().Found(sim.Context(), request)
					must.Succeed(sim, err)
					begun = reply.GetCluster()
				}
				time.Sleep(3 * time.Second)
				if attempt.restart {
					each(nodes, (*node).restart)
				}
				each(nodes, func(n *node) { sim.wantNoService(n, "") })

				ctx, cancel := context.WithTimeout(sim.Context(), must.Timeout)
				defer cancel()
				formed, err := operate.Init(ctx, sim.config(operator, nodes...))
				must.Succeed(sim, err)
				if formed.Cluster != begun {
					sim.Errorf("cluster %s was begun and %s formed", begun, formed.Cluster)
				}
				sim.createCounters(nodes)
				sim.wantNext("unique", 1)
				sim.awaitCaughtUp(time.Second, nodes)
			})
		})
	}
}

func TestInitNamesAMemberThatMakesNoProgress(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.start(3)
		sim.intercept(loseEntriesTo(nodes[2]))
		ctx, cancel := context.WithTimeout(sim.Context(), 10*time.Second)
		defer cancel()
		_, err := operate.Init(ctx, sim.config(operator, nodes...))
		sim.wantError(err, ids.ErrUnavailable, "see to n3", "makes no progress")
	})
}

func (sim *simulation) wantNoService(n *node, why string) {
	sim.Helper()
	ctx, cancel := context.WithTimeout(sim.Context(), 3*time.Second)
	defer cancel()
	_, err := n.admin().CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: &idraftv1.Definition{Name: "orders"}})
	sim.wantError(err, ids.ErrUnavailable, why)
	if code, _ := n.get("/readyz"); code != http.StatusServiceUnavailable {
		sim.Errorf("/readyz of %s says %d", n.name, code)
	}
}
