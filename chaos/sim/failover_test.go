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
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// fastFailover is far less than any election timeout, so a failover within it cannot
	// have waited for one.
	fastFailover = 100 * time.Millisecond
	// timedElection bounds an election that Raft's timers start. No seed fixes those, so
	// now and then a vote is split, which costs up to a second. This allows for several in a row.
	timedElection = 5 * time.Second
	// startWait is how long a starting node waits for a member that is away, before it votes.
	startWait = 1500 * time.Millisecond
)

func TestACrashedLeaderIsReplacedInOneElectionWithoutATimeout(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size)
		for id := range int64(5) {
			leader, before := sim.lastLeader()
			leader.kill()
			sim.within(fastFailover, "the failover", func() { sim.wantNext("gapless", id+1) })
			if _, term := sim.lastLeader(); term != before+1 {
				sim.Errorf("the term went from %d to %d", before, term)
			}
			leader.start()
			sim.awaitCaughtUp(time.Second, nodes)
		}
	})
}

func TestASilentVoterDoesNotHoldUpTheFastElection(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(5, onlyN1Campaigns)
		defer nodes[1].pause()()
		nodes[0].kill()
		sim.within(3*fastFailover, "the failover", func() {
			_, err := sim.client(application, nodes[2:]...).Sequence("gapless").Next(sim.Context())
			must.Succeed(sim, err)
		})
	})
}

// n1 has the longest log, but its tail is uncommitted and from old terms, so it would
// get no vote. The fast election must choose the other follower.
func TestTheFastElectionComparesTermsBeforeIndexes(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3, onlyN1Campaigns)
		stop := sim.appendUncommitted(nodes, 5)
		nodes[0].kill()
		stop()
		last := sim.commit(1)

		// The leader dies just after n1 has heard of it, and before any entry has reached n1.
		leader, lose, heard := sim.leader(), loseEntriesTo(nodes[0]), make(chan struct{}, 1)
		stop = sim.intercept(func(m message) simnet.Fate {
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
		sim.within(fastFailover, "the failover", func() { sim.wantNext("gapless", last+1) })
	})
}

// No follower would campaign by itself, so only a handover can give the cluster its
// next leader.
func TestAStoppingLeaderHandsOver(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size, onlyN1Campaigns)
		nodes[0].stop()
		sim.wantText(nodes[0].logged(), "new leader leader=n1", "term=3")
		sim.within(fastFailover, "the next commit", func() { sim.wantNext("gapless", 1) })
	})
}

// The Raft library's own leadership transfer can stay in progress for ever, and the
// node then commits nothing in any later term. idraft's transfer must not.
func TestANodeLeadsAgainAfterHandoversThatFailed(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3, onlyN1Campaigns, func(n *node) {
			n.config.ElectionTimeout = cmp.Or(n.config.ElectionTimeout, 100*time.Millisecond)
		})
		for id := range int64(6) {
			stop := sim.intercept(loseEntriesTo(nodes[1]))
			ctx, cancel := context.WithTimeout(sim.Context(), 400*time.Millisecond)
			_, err := operate.TransferLeader(ctx, sim.config(operator, nodes[0]), "n2")
			cancel()
			sim.wantError(err, ids.ErrUnavailable)
			stop()

			heal := sim.isolate(nodes[0])
			time.Sleep(3 * time.Second)
			heal()
			sim.within(2*time.Second, "a commit", func() { sim.wantNext("gapless", id+1) })
			sim.awaitCaughtUp(catchUpBound, nodes)
		}
	})
}

// A leads again without a restart, and must not serve from the windows of its first
// term.
func TestLeadershipGoingFromAToBAndBack(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size)
		highest := map[ids.Mode]int64{}
		for _, leader := range []*node{nodes[0], nodes[1], nodes[0]} {
			sim.transferTo(leader)
			for _, mode := range modes {
				id := sim.next(mode.String())
				if id <= highest[mode] {
					sim.Errorf("%s gave %d of %v after %d", leader.name, id, mode, highest[mode])
				}
				highest[mode] = id
			}
		}
	})
}

func TestAMemberLeadsWithTheMarksAndKeysOfAnInstalledSnapshot(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size, snapshotOften)
		late := nodes[size-1]
		late.kill()
		keyed := func() ids.Range {
			r, err := sim.client(application, sim.running()...).Sequence("gapless").RangeWithKey(sim.Context(), "order 17", 2)
			must.Succeed(sim, err)
			return r
		}
		first, unique := keyed(), sim.next("unique")
		last := sim.compactLog()

		late.start()
		sim.transferTo(late)
		if again, id := keyed(), sim.next("unique"); sim.snapshotsSent(late) != 1 || again != first || id <= unique {
			sim.Errorf("after %d snapshots, the key gives %v for %v, and %d follows %d", sim.snapshotsSent(late), again, first, id, unique)
		}
		sim.wantNext("gapless", last+1)
	})
}

// The old leader's timers are long, so it does not know that it has been replaced.
func TestADeposedLeaderAnswersNothingThatNeedsTheLead(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size, func(n *node) {
			if n.name == "n1" {
				n.config.ElectionTimeout = time.Hour
			}
		})
		stub := nodes[0].stub()
		send := func(sequences ...string) error {
			ctx, cancel := context.WithTimeout(sim.Context(), time.Second)
			defer cancel()
			batch := new(idraftv1.BatchRequest)
			for _, name := range sequences {
				batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: name, Count: new(int64(1))})
			}
			_, err := stub.Batch(ctx, batch)
			return err
		}
		must.Succeed(sim, send("unique", "ordered")) // opens both windows
		sim.isolate(nodes[0])
		_, err := sim.client(application, nodes[1:]...).Sequence("ordered").Next(sim.Context())
		must.Succeed(sim, err)

		must.Succeed(sim, send("unique"))
		for _, batch := range [][]string{{"ordered"}, {"ordered", "unique"}, {"unique", "ordered"}, {"unique", "missing"}} {
			if send(batch...) == nil {
				sim.Errorf("it answered %v", batch)
			}
		}
	})
}

func TestWithoutAQuorum(t *testing.T) {
	const buffered = 10_000
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size)
		cfg := sim.config(application, nodes...)
		cfg.Unbuffered, cfg.Timeout = false, 3*time.Second
		c, err := client.New(cfg)
		must.Succeed(sim, err)
		defer c.Close()
		def := ids.DefineCounter("buffered")
		def.RangeSize = buffered
		must.Succeed(sim, c.Ensure(sim.Context(), def))
		wantNext := func(sequence string, want int64) {
			if id, err := c.Sequence(sequence).Next(sim.Context()); err != nil || id != want {
				sim.Fatalf("%s gave %d, %v, want %d", sequence, id, err, want)
			}
		}
		for _, name := range []string{"buffered", "ordered", "gapless"} {
			wantNext(name, 1)
		}

		lost := nodes[size/2:]
		each(lost, (*node).kill)
		for _, name := range []string{"ordered", "gapless"} {
			_, err := c.Sequence(name).Next(sim.Context())
			sim.wantError(err, ids.ErrUnavailable, "no leader")
		}
		for path, want := range map[string]int{"/readyz": http.StatusServiceUnavailable, "/livez": http.StatusOK} {
			if code, _ := nodes[0].get(path); code != want {
				sim.Errorf("%s says %d, want %d", path, code, want)
			}
		}
		for id := range int64(buffered - 1) {
			wantNext("buffered", id+2)
		}

		lost[0].start()
		sim.within(startWait+timedElection, "the recovery", func() { sim.next("gapless") })
	})
}

// The old leader's timers are long, so it does not know that it has been replaced.
func TestADeposedLeaderDoesNotDenyASequenceOfItsSuccessor(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3, func(n *node) {
			if n.name == "n1" {
				n.config.ElectionTimeout = time.Hour
			}
		})
		old := nodes[0]
		sim.isolate(old)
		must.Succeed(sim, sim.client(observer, nodes[1:]...).Ensure(sim.Context(), ids.DefineCounter("orders")))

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
			ctx, cancel := context.WithTimeout(sim.Context(), time.Second)
			if err := call(ctx); !errors.Is(err, ids.ErrUnavailable) {
				sim.Errorf("%s returned %v, want %q", name, err, ids.ErrUnavailable)
			}
			cancel()
		}
	})
}
