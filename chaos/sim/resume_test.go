package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAMemberThatMissedAResumeAndKnowsNoMoreJustCatchesUp(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(5), sim.newLedger()
		old := copyDisks(nodes[2:])
		books.takeAndSettle(nodes[0], 5)
		for _, n := range nodes[2:] {
			n.putBack(old[n])
		}
		each(nodes[2:], (*node).start)
		sim.awaitHalt(time.Second, nodes)
		nodes[1].kill()
		sim.operate("resume", nodes, resume(0))
		books.wantAboveAll(nodes[0])

		nodes[1].start()
		sim.awaitCaughtUp(time.Second, nodes)
	})
}

// n2 and n3 go back to a time when n1 was a member, and have never heard of n4.
func TestAResumeKeepsTheNewestMembers(t *testing.T) {
	for name, leave := range map[string]func(*node){"is gone": (*node).kill, "still runs": func(*node) {}} {
		t.Run("the old one "+name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes, books := sim.form(3), sim.newLedger()
				sim.awaitCaughtUp(time.Second, nodes)
				old := copyDisks(nodes[1:])
				n4 := sim.start(1)[0]
				sim.operate("replace", nodes[1:], replace(nodes[0], n4))
				leave(nodes[0])
				books.takeAndSettle(n4, 5)
				for n, disk := range old {
					n.putBack(disk)
				}
				each(nodes[1:], (*node).start)
				members := sim.except(nodes[0])
				sim.awaitHalt(startBound, members)

				sim.operate("resume", nodes[1:2], resume(0))
				sim.wantAddresses(members)
				sim.transferTo(n4)
				books.wantAboveAll(n4)
				sim.awaitCaughtUp(time.Second, members)
			})
		})
	}
}

// n3 has heard from n1 what is committed, and never gets it. Nobody knows that n2 had it.
func TestAResumeEndsTheWaitForEntriesThatAreGone(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(3), sim.newLedger()
		n1, n2, n3 := nodes[0], nodes[1], nodes[2]
		n3.stop()
		old := n2.copyDisk()
		books.takeAndSettle(n1, 5)
		n2.putBack(old)
		time.Sleep(startBound)
		n3.start()
		time.Sleep(fastFailover)
		n1.wipe()
		n2.start()
		books.wantNothing(nodes[1:], 2*startBound)
		_, problem := n3.get("/readyz")
		sim.wantText(problem, "lacks log entry", "idraft cluster resume")
		sim.operate("resume", nodes[1:], resume(1_000_000))
		books.wantAboveAll(n3)
	})
}

func TestNoResumeGoesByAListOfMembersThatIsKnownToBeOutdated(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, _ := growAndPutBack(sim)
		nodes[2].stop()
		nodes[0].start()
		time.Sleep(startBound)
		sim.isolate(nodes[0])
		nodes[2].start()
		sim.wantError(resume(0)(sim.Context(), sim.config(operator, nodes[0])), ids.ErrUnavailable, "before n2 became a member")
	})
}

func TestResumeRefuses(t *testing.T) {
	simulate(t, func(sim *simulation) {
		run := func(nodes ...*node) error { return resume(0)(sim.Context(), sim.config(operator, nodes...)) }
		nodes := sim.form(3)
		sim.wantError(run(nodes...), ids.ErrConflict, "not halted")
		sim.wantNext("gapless", 1)

		haltByPuttingBack(sim, nodes, sim.newLedger())
		each(nodes[1:], (*node).kill)
		sim.wantError(run(nodes[0]), ids.ErrUnavailable, "needs a majority", "n2, n3")

		// n3 returns between the merge and the resume.
		nodes[1].start()
		skip := int64(0)
		_, err := operate.Resume(sim.Context(), sim.config(operator, nodes[0]), operate.Skips{All: &skip}, func(plan operate.ResumePlan) error {
			sim.wantText(fmt.Sprint(plan.Merged, plan.Missing), "[n1 n2] [n3]")
			nodes[2].start()
			return nil
		})
		sim.wantError(err, ids.ErrUnavailable, "have changed")
		sim.awaitHalt(0, nodes)
	})
}

// haltByPuttingBack puts back all but the first of three nodes, and waits for the halt.
func haltByPuttingBack(sim *simulation, nodes []*node, books *ledger) {
	old := copyDisks(nodes[1:])
	books.takeAndSettle(nodes[0], 2)
	for _, n := range nodes[1:] {
		n.putBack(old[n])
	}
	each(nodes[1:], (*node).start)
	sim.awaitHalt(time.Second, nodes)
}

func TestResumesOnSeveralNodesAtOnceLeaveOneState(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		simulateSeed(t, seed, func(sim *simulation) {
			nodes, books := sim.form(3), sim.newLedger()
			haltByPuttingBack(sim, nodes, books)
			stop := books.keepAsking(nodes)
			var operators sync.WaitGroup
			for i, n := range nodes {
				operators.Go(func() {
					ctx, cancel := context.WithTimeout(sim.Context(), startBound)
					defer cancel()
					_ = resume(int64(i))(ctx, sim.config(operator, n)) // all but one may fail
				})
			}
			operators.Wait()
			finishResume(sim, nodes, 0)
			stop()
			books.wantAboveAll(nodes[0])
			books.wantNoRepeats()
			sim.awaitCaughtUp(time.Second, nodes)
		})
	}
}

// finishResume resumes the cluster until it serves, unless it does so already.
func finishResume(sim *simulation, nodes []*node, skip int64) {
	sim.Helper()
	sim.operate("resume, if need be", nodes, func(ctx context.Context, cfg client.Config) error {
		if err := resume(skip)(ctx, cfg); !errors.Is(err, ids.ErrConflict) {
			return err
		}
		return nil
	})
}

func TestAResumeSurvivesTheLossOfItsNodeAtAnyMoment(t *testing.T) {
	t.Parallel()
	for after := time.Duration(0); after < 40*time.Millisecond; after += 2 * time.Millisecond {
		simulateSeed(t, 1, func(sim *simulation) {
			nodes, books := sim.form(3), sim.newLedger()
			haltByPuttingBack(sim, nodes, books)
			skip := int64(0)
			ctx, cancel := context.WithTimeout(sim.Context(), time.Second)
			defer cancel()
			_, _ = operate.Resume(ctx, sim.config(operator, nodes[1]), operate.Skips{All: &skip}, func(operate.ResumePlan) error {
				time.AfterFunc(after, nodes[1].kill)
				return nil
			})
			time.Sleep(startBound)
			finishResume(sim, sim.running(), 0)
			books.wantAboveAll(nodes[0])

			nodes[1].start()
			time.Sleep(time.Second)
			finishResume(sim, nodes, 0)
			books.wantAboveAll(nodes[1])
			books.wantNoRepeats()
			sim.awaitCaughtUp(time.Second, nodes)
		})
	}
}

func TestAfterAResumeNoLeaseIsGrantedUntilAllEarlierOnesHaveEnded(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		const horizon = time.Minute
		sim.createSnowflake(nodes, func(def *ids.Definition) { def.Snowflake.Horizon = horizon })
		haltByPuttingBack(sim, nodes, sim.newLedger())
		sim.operate("resume", nodes, resume(0))
		acquire := func() error {
			_, err := nodes[0].stub().AcquireLease(sim.Context(), &idraftv1.AcquireLeaseRequest{Sequence: "snowflake"})
			return err
		}
		sim.wantError(acquire(), ids.ErrConflict, "grants no lease until")
		time.Sleep(horizon)
		must.Succeed(sim, acquire())
	})
}
