package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
)

var (
	fullSweep  = flag.Bool("sweep", false, "lose every message of each procedure, and not a sample")
	sweepParts = flag.Int("parts", 1, "divide the messages of -sweep into this many parts")
	sweepPart  = flag.Int("part", 1, "which of those parts to run")
)

const (
	// memberBound is how long a procedure may take, with all catching up, if a
	// message between members is lost.
	memberBound = 6 * time.Second
	// clientBound applies if the message was a client's. Only gRPC's keepalive,
	// after 15 s, replaces a silent connection to a node that the client must use. It
	// also applies to a member's state in a resume: a large one takes long to begin, so
	// only the operator's timeout or TCP's keepalive ends the wait.
	clientBound = 20 * time.Second
	// sweepAttempts bounds the runs in which the sweep tries to lose one message.
	// Goroutines are scheduled differently in each run, so a message may not recur.
	sweepAttempts = 5
)

// A procedure sets up a simulation, and returns run, the part whose messages the sweep
// loses. run returns the members, and the gapless ID that must come next.
type procedure func(*simulation) (run func() (members []*node, next int64))

var procedures = map[string]procedure{
	"forming": func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.start(3)
		return func() ([]*node, int64) {
			sim.init(nodes)
			sim.createCounters(nodes)
			return nodes, 1
		}
	},
	"catching up by snapshot": func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(3, snapshotOften)
		nodes[2].kill()
		last := sim.compactLog()
		return func() ([]*node, int64) {
			nodes[2].start()
			return nodes, last + 1
		}
	},
	"failing over":             failOver(3, (*node).kill),
	"failing over at five":     failOver(5, (*node).kill),
	"failing over from a host": failOver(3, func(n *node) { n.cutPower() }),
	"handing over": func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(3)
		return func() ([]*node, int64) {
			sim.transferTo(nodes[1])
			return nodes, 1
		}
	},
	"handing over to stop": failOver(3, (*node).stop),
	"giving way": func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(3)
		return func() ([]*node, int64) {
			thaw := nodes[0].freeze()
			// With three clients, one lost connection does not hide the cluster's own delay.
			ctx, cancel := context.WithTimeout(sim.Context(), memberBound-time.Second)
			defer cancel()
			var calls sync.WaitGroup
			for _, n := range nodes {
				c := sim.client(application, n)
				calls.Go(func() {
					if _, err := c.Sequence("gapless").RangeWithKey(ctx, "first", 1); err == nil {
						cancel()
					}
				})
			}
			calls.Wait()
			if thaw(); !errors.Is(ctx.Err(), context.Canceled) {
				sim.Error("nothing was committed while the leader's disk was frozen")
			}
			return nodes, 2
		}
	},
	"adding": func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(3, snapshotOften)
		last, fresh := sim.compactLog(), sim.start(1, snapshotOften)[0]
		return func() ([]*node, int64) {
			sim.operate("member add", nodes, add(fresh))
			return sim.all(), last + 1
		}
	},
	"removing a follower": removal(2),
	"removing the leader": removal(0),
	"healing": func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(3)
		old, last := nodes[2].copyDisk(), sim.commit(3)
		time.Sleep(evidenceDelay)
		nodes[2].putBack(old)
		return func() ([]*node, int64) {
			nodes[2].start()
			return nodes, last + 1
		}
	},
	"resuming": func(sim *simulation) func() ([]*node, int64) {
		nodes, books := sim.form(3), sim.newLedger()
		haltByPuttingBack(sim, nodes, books)
		return func() ([]*node, int64) {
			finishResume(sim, nodes, 0)
			return nodes, slices.Max(books.taken[book{mode: ids.Gapless}]) + 1
		}
	},
	"restoring": func(sim *simulation) func() ([]*node, int64) {
		nodes, backup := sim.form(3), filepath.Join(sim.TempDir(), "backup")
		last := sim.commit(3)
		_, err := operate.SaveBackup(sim.Context(), sim.config(observer, nodes...), backup, nil)
		must.Succeed(sim, err)
		each(nodes, (*node).wipe)
		each(nodes, (*node).start)
		return func() ([]*node, int64) {
			sim.operate("snapshot restore", nodes, func(ctx context.Context, cfg client.Config) error {
				cfg.Timeout = 10 * time.Second
				_, err := operate.Restore(ctx, cfg, backup, operate.Skips{All: new(int64(100))})
				return err
			})
			return nodes, last + 100 + 1
		}
	},
}

func failOver(size int, end func(*node)) procedure {
	return func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(size)
		last := sim.commit(3)
		return func() ([]*node, int64) {
			end(nodes[0])
			return nodes[1:], last + 1
		}
	}
}

func removal(i int) procedure {
	return func(sim *simulation) func() ([]*node, int64) {
		nodes := sim.form(3)
		return func() ([]*node, int64) {
			sim.operate("member remove", nodes, remove(nodes[i]))
			return sim.except(nodes[i]), 1
		}
	}
}

// occurrence is the nth message of a class, counted from 1.
type occurrence struct {
	class string
	nth   int
}

// sweepOnce runs p and gives fate to one message. It returns the messages sent, in
// order, and whether that one was among them.
func sweepOnce(t *testing.T, seed uint64, p procedure, target occurrence, fate simnet.Fate) (sent []occurrence, hit bool) {
	simulateSeed(t, seed, func(sim *simulation) {
		run := p(sim)
		var mu sync.Mutex
		counts, bound, began := map[string]int{}, memberBound, time.Now()
		stop := sim.intercept(func(m message) simnet.Fate {
			mu.Lock()
			defer mu.Unlock()
			counts[m.class()]++
			this := occurrence{m.class(), counts[m.class()]}
			if sent = append(sent, this); this != target {
				return simnet.Fate{}
			}
			if hit = true; !isNode(m.from) || !isNode(m.to) || m.kind == stateKind {
				bound = clientBound
			}
			return fate
		})
		members, next := run()
		// No call comes before this, since new entries could hide a member that is stuck.
		sim.awaitCaughtUp(clientBound, members)
		id, err := sim.client(application, members...).Sequence("gapless").Next(sim.Context())
		if err != nil || id != next {
			sim.Fatalf("the next ID is %d (%v), want %d", id, err, next)
		}
		sim.awaitCaughtUp(clientBound, members)
		stop()
		mu.Lock()
		defer mu.Unlock()
		if took := time.Since(began); took > bound {
			sim.Errorf("it took %v, want at most %v", took, bound)
		}
	})
	return sent, hit
}

// TestSweep runs each procedure once to list its messages, and again for each message
// with that one lost. The cluster must recover without a restart of any node.
func TestSweep(t *testing.T) {
	t.Parallel()
	if *sweepPart < 1 || *sweepPart > *sweepParts {
		t.Fatalf("there is no part %d of %d", *sweepPart, *sweepParts)
	}
	for name, p := range procedures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sent, _ := sweepOnce(t, 1, p, occurrence{}, simnet.Fate{})
			var planned, lost atomic.Int64
			for i, target := range sent {
				for _, loss := range lossesFor(i, target) {
					fate := simnet.Fate{Loss: loss}
					t.Run(fmt.Sprintf("%s %d %s", target.class, target.nth, describeFate(fate)), func(t *testing.T) {
						planned.Add(1)
						for seed := uint64(1); seed <= sweepAttempts && !t.Failed(); seed++ {
							if _, hit := sweepOnce(t, seed, p, target, fate); hit {
								lost.Add(1)
								return
							}
						}
					})
				}
			}
			t.Logf("%d messages; %d of %d planned losses took place", len(sent), lost.Load(), planned.Load())
			if *fullSweep && 3*lost.Load() < 2*planned.Load() || lost.Load() == 0 && planned.Load() > 0 {
				t.Error("too few of the messages came again")
			}
		})
	}
}

// lossesFor returns the ways in which to lose the ith message of a procedure.
func lossesFor(i int, target occurrence) []simnet.Loss {
	const sampleEvery = 75
	losses := []simnet.Loss{simnet.Silence, simnet.Reset, simnet.Truncation}
	switch {
	case *fullSweep && i%*sweepParts+1 != *sweepPart:
		return nil
	case *fullSweep && target.nth == 1:
		return losses
	case *fullSweep:
		return losses[:2] // Truncating a later message of a class would test the same reader again.
	case i%sampleEvery == 0:
		return losses[i/sampleEvery%len(losses):][:1]
	}
	return nil
}
