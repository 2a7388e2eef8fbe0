package sim

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// noTimeout is far less than any election timeout.
const noTimeout = 100 * time.Millisecond

func TestACrashedLeaderIsReplacedInOneElectionWithoutATimeout(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size)
		for id := range int64(5) {
			leader, before := w.lastLeader()
			leader.kill()
			w.within(noTimeout, "the failover", func() { w.wantNext("gapless", id+1) })
			if _, term := w.lastLeader(); term != before+1 {
				w.Errorf("the term went from %d to %d", before, term)
			}
			leader.start()
			w.awaitCaughtUp(time.Second, nodes)
		}
	})
}

func TestASilentVoterDoesNotHoldUpTheFastElection(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(5, onlyFirstStands)
		defer nodes[1].pause()()
		nodes[0].kill()
		w.within(3*noTimeout, "the failover", func() {
			_, err := w.client(application, nodes[2:]...).Sequence("gapless").Next(w.Context())
			w.must(err)
		})
	})
}

// n1 is left with the longest log, of entries that it could not commit, and would get no vote.
func TestTheFastElectionComparesTermsBeforeIndexes(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, onlyFirstStands)
		stop := w.pileUpUncommitted(nodes, 5)
		nodes[0].kill()
		stop()
		last := w.commit(1)

		// The leader dies just after n1 has heard of it, and before any entry has reached n1.
		leader, lose, heard := w.leader(), loseEntriesTo(nodes[0]), make(chan struct{}, 1)
		stop = w.intercept(func(m message) simnet.Fate {
			if m.from == "n1" && m.kind == heartbeatKind && len(heard) == 0 {
				heard <- struct{}{}
			}
			return lose(m)
		})
		nodes[0].config.ElectionTimeout = longTimeout
		nodes[0].start()
		<-heard
		leader.kill()
		stop()
		w.within(noTimeout, "the failover", func() { w.wantNext("gapless", last+1) })
	})
}

func TestASilentLeaderIsReplacedAfterATimeout(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size)
		nodes[0].cutPower()
		w.within(5*time.Second, "the failover", func() { w.wantNext("gapless", 1) })
	})
}

// No follower would stand by itself, so only a handover can give the cluster its next leader.
func TestAStoppingLeaderHandsOver(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size, onlyFirstStands)
		nodes[0].stop()
		w.wantText(nodes[0].logged(), "new leader leader=n1", "term=3")
		w.within(noTimeout, "the next commit", func() { w.wantNext("gapless", 1) })
	})
}

// Raft's own handover can stay in progress for good, and the node then commits nothing
// in any later term.
func TestANodeLeadsAgainAfterHandoversThatFailed(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, onlyFirstStands, func(n *node) {
			n.config.ElectionTimeout = cmp.Or(n.config.ElectionTimeout, 100*time.Millisecond)
		})
		for id := range int64(6) {
			stop := w.intercept(loseEntriesTo(nodes[1]))
			ctx, cancel := context.WithTimeout(w.Context(), 400*time.Millisecond)
			_, err := operate.TransferLeader(ctx, w.config(operator, nodes[0]), "n2")
			cancel()
			w.wantError(err, ids.ErrUnavailable)
			stop()

			heal := w.isolate(nodes[0])
			time.Sleep(3 * time.Second)
			heal()
			w.within(2*time.Second, "a commit", func() { w.wantNext("gapless", id+1) })
			w.awaitCaughtUp(catchUpBound, nodes)
		}
	})
}

// A leads again in the process in which it kept the windows of its first term.
func TestLeadershipGoingFromAToBAndBack(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size)
		highest := map[ids.Mode]int64{}
		for _, leader := range []*node{nodes[0], nodes[1], nodes[0]} {
			w.transferTo(leader)
			for _, mode := range modes {
				id := w.next(mode.String())
				if id <= highest[mode] {
					w.Errorf("%s gave %d of %v after %d", leader.name, id, mode, highest[mode])
				}
				highest[mode] = id
			}
		}
	})
}

func TestAMemberLeadsWithTheMarksAndKeysOfAnInstalledSnapshot(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size, snapshotOften)
		late := nodes[size-1]
		late.kill()
		keyed := func() ids.Range {
			r, err := w.client(application, w.running()...).Sequence("gapless").RangeWithKey(w.Context(), "order 17", 2)
			w.must(err)
			return r
		}
		first, unique := keyed(), w.next("unique")
		last := w.compactPastAbsentees()

		late.start()
		w.transferTo(late)
		if again, id := keyed(), w.next("unique"); w.snapshotsSent(late) != 1 || again != first || id <= unique {
			w.Errorf("after %d snapshots, the key gives %v for %v, and %d follows %d", w.snapshotsSent(late), again, first, id, unique)
		}
		w.wantNext("gapless", last+1)
	})
}

// The old leader's timers are long, so it does not know that it has been replaced.
func TestADeposedLeaderAnswersNothingThatNeedsTheLead(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size, func(n *node) {
			if n.name == "n1" {
				n.config.ElectionTimeout = time.Hour
			}
		})
		stub := nodes[0].stub()
		send := func(sequences ...string) error {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			defer cancel()
			batch := new(idraftv1.BatchRequest)
			for _, name := range sequences {
				batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: name, Count: new(int64(1))})
			}
			_, err := stub.Batch(ctx, batch)
			return err
		}
		w.must(send("unique", "ordered")) // opens both windows
		w.isolate(nodes[0])
		_, err := w.client(application, nodes[1:]...).Sequence("ordered").Next(w.Context())
		w.must(err)

		w.must(send("unique"))
		for _, batch := range [][]string{{"ordered"}, {"ordered", "unique"}, {"unique", "ordered"}, {"unique", "missing"}} {
			if send(batch...) == nil {
				w.Errorf("it answered %v", batch)
			}
		}
	})
}

func TestWithoutAQuorum(t *testing.T) {
	const buffered = 10_000
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size)
		cfg := w.config(application, nodes...)
		cfg.Unbuffered, cfg.Timeout = false, 3*time.Second
		c, err := client.New(cfg)
		w.must(err)
		defer c.Close()
		stock := ids.DefineCounter("stock")
		stock.RangeSize = buffered
		w.must(c.Ensure(w.Context(), stock))
		wantNext := func(sequence string, want int64) {
			if id, err := c.Sequence(sequence).Next(w.Context()); err != nil || id != want {
				w.Fatalf("%s gave %d, %v, want %d", sequence, id, err, want)
			}
		}
		for _, name := range []string{"stock", "ordered", "gapless"} {
			wantNext(name, 1)
		}

		lost := nodes[size/2:]
		each(lost, (*node).kill)
		for _, name := range []string{"ordered", "gapless"} {
			_, err := c.Sequence(name).Next(w.Context())
			w.wantError(err, ids.ErrUnavailable, "no leader")
		}
		for path, want := range map[string]int{"/readyz": http.StatusServiceUnavailable, "/livez": http.StatusOK} {
			if code, _ := nodes[0].get(path); code != want {
				w.Errorf("%s says %d, want %d", path, code, want)
			}
		}
		for id := range int64(buffered - 1) {
			wantNext("stock", id+2)
		}

		lost[0].start()
		w.within(3*time.Second, "the recovery", func() { w.next("gapless") })
	})
}

// The old leader's timers are long, so it does not know that it has been replaced.
func TestADeposedLeaderDoesNotDenyASequenceOfItsSuccessor(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, func(n *node) {
			if n.name == "n1" {
				n.config.ElectionTimeout = time.Hour
			}
		})
		old := nodes[0]
		w.isolate(old)
		w.must(w.client(observer, nodes[1:]...).Ensure(w.Context(), ids.DefineCounter("orders")))

		for name, call := range map[string]func(context.Context) error{
			"Next": func(ctx context.Context) error {
				_, err := old.stub().Next(ctx, &idraftv1.NextRequest{Sequence: "orders"})
				return err
			},
			"GetSequence": func(ctx context.Context) error {
				_, err := old.admin().GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: "orders"})
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			if err := call(ctx); !errors.Is(err, ids.ErrUnavailable) {
				w.Errorf("%s returned %v, want %q", name, err, ids.ErrUnavailable)
			}
			cancel()
		}
	})
}
