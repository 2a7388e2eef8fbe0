package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	headroom = time.Hour
	interval = time.Second
	// archiveWait is how long a cluster that has just started waits for a silent store.
	archiveWait = 5 * time.Second
	// noStall is more than any call takes that waits for nothing but the network and the disks.
	noStall = 50 * time.Millisecond
	// smallRange is the max range of the sequence "small", and so its least headroom.
	smallRange = 1000
)

// formWithArchive forms a cluster of three with an archive. Beside a counter of each mode it has
// the sequences "scrambled", "snowflake" and "small".
func (sim *simulation) formWithArchive(adjust ...func(*node)) []*node {
	sim.Helper()
	nodes := sim.form(3, adjust...)
	sim.createSnowflake(nodes)
	small := ids.DefineCounter("small")
	small.MaxRange = smallRange
	for _, def := range []ids.Definition{small, ids.DefineScrambledDigits("scrambled", 12)} {
		must.Succeed(sim, sim.client(observer, nodes...).Ensure(sim.Context(), def))
	}
	sim.enableArchive(nodes, headroom, interval)
	return nodes
}

// withStoreAway runs test for a store that refuses calls, and for one that never answers.
func withStoreAway(t *testing.T, test func(*simulation, storelink.Fault)) {
	t.Parallel()
	for name, fault := range map[string]storelink.Fault{"down": {Down: true}, "hung": {Hung: true}} {
		t.Run(name, func(t *testing.T) { simulate(t, func(sim *simulation) { test(sim, fault) }) })
	}
}

// takeOfEveryKind takes IDs of each kind through new clients, buffered and not. No call may
// fail or stall.
func (sim *simulation) takeOfEveryKind() {
	sim.Helper()
	for _, unbuffered := range []bool{true, false} {
		cfg := sim.config(application, sim.running()...)
		cfg.Unbuffered = unbuffered
		c, err := client.New(cfg)
		must.Succeed(sim, err)
		for _, name := range []string{"gapless", "unique", "ordered", "scrambled", "snowflake"} {
			sim.within(noStall, "an ID of "+name, func() {
				_, err := c.Sequence(name).Next(sim.Context())
				must.Succeed(sim, err)
			})
		}
		must.Succeed(sim, c.Close())
	}
}

func TestCallersDoNotNoticeThatTheStoreIsAway(t *testing.T) {
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes := sim.formWithArchive()
		cfg := sim.config(application, nodes...)
		cfg.Unbuffered = false
		lasting, err := client.New(cfg)
		must.Succeed(sim, err)
		defer lasting.Close()

		repair, stored := sim.breakStore(nodes, fault), sim.records()
		for range 20 {
			sim.takeOfEveryKind()
			sim.within(noStall, "IDs of a client that stays", func() {
				for _, name := range []string{"unique", "scrambled", "snowflake"} {
					_, err := lasting.Sequence(name).NextN(sim.Context(), 1000)
					must.Succeed(sim, err)
				}
			})
			time.Sleep(3 * time.Second)
		}
		if status := nodes[1].archiveStatus(); status.GetProblem() == "" || !slices.Equal(sim.records(), stored) {
			sim.Errorf("the store is away, and the status is %v, with the records %v", status, sim.records())
		}

		repair()
		sim.awaitRecords(nodes)
		if problem := nodes[1].archiveStatus().GetProblem(); problem != "" {
			sim.Errorf("the store is back, and the status says: %s", problem)
		}
		sim.wantNoFalseAlarm()
	})
}

// The bound is that of a cluster without an archive. In the end every node has restarted
// while the store was away.
func TestAFailoverDoesNotWaitForTheStore(t *testing.T) {
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes := sim.formWithArchive()
		repair := sim.breakStore(nodes, fault)
		for range 5 {
			time.Sleep(2 * interval)
			sim.awaitCaughtUp(time.Second, nodes)
			leader, _ := sim.lastLeader()
			leader.kill()
			sim.within(fastFailover, "the failover", func() { sim.next("gapless") })
			sim.takeOfEveryKind()
			leader.start()
		}
		// A member that has only just started could not vouch for the cluster's history.
		time.Sleep(2 * interval)
		restore := sim.leader().cutPower()
		sim.within(timedElection, "the failover from a silent leader", func() { sim.next("gapless") })
		restore()

		repair()
		sim.awaitRecords(nodes)
		sim.wantNoFalseAlarm()
	})
}

func TestASequenceAtItsCeilingIsUnavailableUntilARecordIsStored(t *testing.T) {
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes := sim.formWithArchive()
		repair := sim.breakStore(nodes, fault)
		described, err := nodes[0].admin().GetSequence(sim.Context(), &idraftv1.GetSequenceRequest{Name: "small"})
		must.Succeed(sim, err)
		ceiling, small := int64(described.GetSequence().GetCeiling()), sim.client(application, nodes...).Sequence("small")
		if ceiling < smallRange {
			sim.Fatalf("the ceiling is %d, want at least the max range", ceiling)
		}
		for left := ceiling; left > 0; left -= smallRange {
			_, err := small.Range(sim.Context(), min(left, smallRange))
			must.Succeed(sim, err)
		}

		ctx, cancel := context.WithTimeout(sim.Context(), 5*time.Second)
		defer cancel()
		_, err = small.Next(ctx)
		sim.wantError(err, ids.ErrUnavailable, "ceiling", "idraft archive status")
		sim.takeOfEveryKind()

		repair()
		sim.within(storeRecovery, "the next ID", func() { sim.wantNext("small", ceiling+1) })
	})
}

func TestChangesThatARestoreMustKnowWaitForARecord(t *testing.T) {
	const far = 1_000_000_000
	changes := map[string]func(context.Context, idraftv1.AdminServiceClient) error{
		"create": func(ctx context.Context, admin idraftv1.AdminServiceClient) error {
			_, err := admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: &idraftv1.Definition{Name: "created"}, IfMissing: true})
			return err
		},
		"import": func(ctx context.Context, admin idraftv1.AdminServiceClient) error {
			counter := &idraftv1.ImportedCounter{Definition: &idraftv1.Definition{Name: "imported"}, Next: far}
			_, err := admin.Import(ctx, &idraftv1.ImportRequest{Counters: []*idraftv1.ImportedCounter{counter}})
			return err
		},
		"advance": func(ctx context.Context, admin idraftv1.AdminServiceClient) error {
			_, err := admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: "small", To: far})
			return err
		},
	}
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes := sim.formWithArchive()
		admin, repair := nodes[1].admin(), sim.breakStore(nodes, fault)
		sim.within(noStall, "an advance below the ceiling", func() {
			_, err := admin.AdvanceSequence(sim.Context(), &idraftv1.AdvanceSequenceRequest{Name: "small", To: smallRange / 2})
			must.Succeed(sim, err)
		})
		for name, change := range changes {
			// The client repeats the call, and no repetition may be taken for a success.
			ctx, cancel := context.WithTimeout(sim.Context(), 20*time.Second)
			if err := change(ctx, admin); !errors.Is(err, ids.ErrUnavailable) {
				sim.Errorf("%s returned %v, want %q", name, err, ids.ErrUnavailable)
			}
			cancel()
		}

		// The site is lost the moment that the last change is reported done.
		repair()
		for _, change := range changes {
			must.Succeed(sim, change(sim.Context(), admin))
		}
		each(nodes, (*node).kill)
		sim.operate("archive restore", sim.start(3), restoreArchive)
		for name, least := range map[string]int64{"created": 1, "imported": far, "small": far} {
			if id := sim.next(name); id < least {
				sim.Errorf("%s goes on with %d, want at least %d", name, id, least)
			}
		}
	})
}

func TestARevocationTakesEffectAtOnceAndWaitsForARecord(t *testing.T) {
	const secret = "the-secret-of-an-application"
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		sim.token = "the-secret-of-the-admin"
		nodes := sim.formWithArchive(func(n *node) { n.config.AdminToken = sim.token })
		admin := nodes[0].admin()
		token := &idraftv1.Token{Name: "shop", Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"*"}}
		_, err := admin.CreateToken(sim.Context(), &idraftv1.CreateTokenRequest{Token: token, Secret: secret})
		must.Succeed(sim, err)
		use := func(n *node) error {
			cfg := sim.config(application, n)
			cfg.Token = secret
			c, err := client.New(cfg)
			must.Succeed(sim, err)
			defer c.Close()
			_, err = c.Sequence("unique").Next(sim.Context())
			return err
		}
		revoke := func(timeout time.Duration) error {
			ctx, cancel := context.WithTimeout(sim.Context(), timeout)
			defer cancel()
			_, err := admin.RevokeToken(ctx, &idraftv1.RevokeTokenRequest{Name: token.GetName()})
			return err
		}
		sim.awaitRecords(nodes)
		each(nodes, func(n *node) { must.Succeed(sim, use(n)) })

		repair := sim.breakStore(nodes, fault)
		sim.wantError(revoke(500*time.Millisecond), ids.ErrUnavailable)
		each(nodes, func(n *node) { sim.wantError(use(n), ids.ErrUnauthenticated) })
		sim.wantError(revoke(20*time.Second), ids.ErrUnavailable)

		repair()
		must.Succeed(sim, revoke(storeRecovery))
		each(nodes, (*node).kill)
		restored := sim.start(3, func(n *node) { n.config.AdminToken = sim.token })
		sim.operate("archive restore", restored, restoreArchive)
		sim.wantError(use(restored[0]), ids.ErrUnauthenticated)
	})
}

func TestAClusterThatRestartsWithoutItsStoreServesAfterSomeSeconds(t *testing.T) {
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes := sim.formWithArchive()
		repair := sim.breakStore(nodes, fault)
		each(nodes, (*node).kill)
		each(nodes, (*node).start)
		sim.within(startWait+timedElection+archiveWait, "the start", func() { sim.wantNext("gapless", 1) })
		sim.awaitCaughtUp(time.Second, nodes)
		sim.takeOfEveryKind()

		repair()
		sim.awaitRecords(nodes)
		sim.wantNoFalseAlarm()
	})
}

// The store is slow, so that callers would have time to get IDs before it has answered.
func TestAClusterThatWasPutBackReadsItsArchiveBeforeItServes(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.formWithArchive(), sim.newLedger()
		old := copyDisks(nodes)
		books.take(nodes[0], 5)
		sim.awaitRecords(nodes)
		each(nodes, func(n *node) { n.putBack(old[n]) })
		sim.breakStore(nodes, storelink.Fault{Delay: 500 * time.Millisecond})
		each(nodes, (*node).start)
		books.wantNothing(nodes, startWait+timedElection+archiveWait)
		sim.wantText(sim.awaitHalt(0, nodes), "archive")

		sim.wantError(resume(0)(sim.Context(), sim.config(operator, nodes...)), ids.ErrConflict, "idraft archive adopt")
		sim.awaitHalt(0, nodes)
		must.Succeed(sim, adopt(sim.Context(), sim.config(operator, nodes...)))
		sim.wantHeld(nodes[0], 6)
		books.wantAboveAll(nodes[0])
		books.wantNoRepeats()
	})
}

func TestAResumeWithAnArchiveHoldsGaplessSequences(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.formWithArchive(), sim.newLedger()
		haltByPuttingBack(sim, nodes, books)
		sim.operate("resume", nodes, resume(0))
		sim.wantHeld(nodes[0], 3)
		books.wantAboveAll(nodes[0])
		books.wantNoRepeats()
		sim.awaitRecords(nodes)
	})
}

// The old site uses up all that it may, and the standby must begin above that.
func TestAReplacedSiteStopsAtItsCeilingsWhereItsStandbyBegins(t *testing.T) {
	simulate(t, func(sim *simulation) {
		archive := workload.Archive{Headroom: time.Second}
		old := sim.form(3)
		small := ids.DefineCounter("small")
		small.MaxRange = smallRange
		must.Succeed(sim, sim.client(observer, old...).Ensure(sim.Context(), small))
		sim.createSnowflake(old, func(def *ids.Definition) { def.Snowflake.LastWorker = 0 })
		sim.enableArchive(old, archive.Headroom, interval)
		ctx, cancel := context.WithCancel(sim.Context())
		defer cancel()
		oldStub := old[0].stub()
		leased, err := oldStub.AcquireLease(ctx, &idraftv1.AcquireLeaseRequest{Sequence: "snowflake"})
		must.Succeed(sim, err)
		reconnect := sim.breakStore(old, storelink.Fault{Down: true})
		standby := sim.start(3)
		sim.operate("archive restore", standby, restoreArchive)

		// The old holder renews for as long as it may, and the new one waits for the same worker.
		var lastTick ids.Tick
		var holder sync.WaitGroup
		holder.Go(func() {
			renewal := &idraftv1.RenewLeaseRequest{Sequence: "snowflake", LeaseId: leased.GetLease().AsLease().ID}
			for ; ctx.Err() == nil; time.Sleep(horizon / 2) {
				if reply, err := oldStub.RenewLease(ctx, renewal); err == nil {
					lastTick = reply.GetLease().AsLease().Until
				}
			}
		})
		time.Sleep(archive.Cover() + interval)
		second, err := standby[0].stub().AcquireLease(ctx, &idraftv1.AcquireLeaseRequest{Sequence: "snowflake"})
		cancel()
		holder.Wait()
		must.Succeed(sim, err)
		if from := second.GetLease().AsLease().From; lastTick == 0 || from < lastTick {
			sim.Errorf("the old site has leased the worker up to tick %d, and the standby from %d", lastTick, from)
		}

		first, err := sim.client(application, standby...).Sequence("small").Next(sim.Context())
		must.Succeed(sim, err)
		ctx, cancel = context.WithTimeout(sim.Context(), 5*time.Second)
		defer cancel()
		var last int64
		for s := sim.client(application, old...).Sequence("small"); last < first; {
			r, err := s.Range(ctx, smallRange/10)
			if err != nil {
				break
			}
			last = r.First + r.Count - 1
		}
		if last == 0 || last >= first {
			sim.Errorf("the old site has issued IDs up to %d, and the standby from %d", last, first)
		}

		reconnect()
		sim.wantText(sim.awaitHalt(storeRecovery, old), "archive")
		sim.wantHeld(standby[0], 1)
	})
}

// The leader knows cluster time at once, but not that it has moved until it has given up on the
// silent member.
func TestAClusterAtNewAddressesWritesNothingWhileItWaitsForAMember(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.formWithArchive()
		sim.newLedger().takeAndSettle(nodes[0], 5)
		each(nodes, (*node).stop)
		stored := sim.records()
		defer sim.network.Isolate(nodes[2].name)()
		time.Sleep(storeRecovery) // so that a record is due
		moved := sim.clones(nodes[:2], true)
		each(moved, (*node).start)
		sim.awaitReady(moved)
		time.Sleep(2 * time.Second)
		if records := sim.records(); !slices.Equal(records, stored) {
			sim.Errorf("the archive has gone from %v to %v", stored, records)
		}
	})
}

func TestAClusterAtNewAddressesWritesNothingUntilItIsAdopted(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.formWithArchive(), sim.newLedger()
		books.takeAndSettle(nodes[0], 5)
		each(nodes, (*node).stop)
		moved, stored := sim.clones(nodes, true), sim.records()
		each(moved, (*node).start)
		books.wantAboveAll(moved[0])
		for range 2 {
			time.Sleep(storeRecovery)
			sim.wantText(moved[0].archiveStatus().GetProblem(), "idraft archive adopt")
			each(moved, (*node).restart)
			books.wantAboveAll(moved[0])
		}
		if records := sim.records(); !slices.Equal(records, stored) {
			sim.Errorf("the archive has gone from %v to %v", stored, records)
		}

		sim.awaitReady(moved)
		sim.operate("archive adopt", moved, adopt)
		sim.wantHeld(moved[0], 9)
		sim.awaitRecords(moved)
		books.wantAboveAll(moved[0])
		books.wantNoRepeats()
	})
}

// With the store away, no record tells of the new members until all the old ones have gone.
func TestReplacingEveryMemberInTurnNeedsNoAdoption(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]storelink.Fault{"with the store": {}, "with the store down": {Down: true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				old, books := sim.formWithArchive(), sim.newLedger()
				books.take(old[0], 1)
				fresh := sim.start(3)
				repair := sim.breakStore(sim.all(), fault)
				for i := range old {
					sim.operate("replace", slices.Concat(fresh[:i], old[i:]), replace(old[i], fresh[i]))
					old[i].kill()
				}
				repair()
				sim.awaitRecords(fresh)
				each(fresh, (*node).kill)
				each(fresh, (*node).start)
				books.wantAboveAll(fresh[0])
				sim.awaitRecords(fresh)
				sim.wantNoFalseAlarm()
			})
		})
	}
}

func TestOfTwoRestoresAtOnceOneGoesOnIssuing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		simulateSeed(t, seed, func(sim *simulation) {
			old, books, random := sim.formWithArchive(), sim.newLedger(), sim.random(0)
			books.take(old[0], 3)
			each(old, (*node).kill)
			sites := [][]*node{sim.start(3), sim.start(3)}
			stop := books.keepAsking([]*node{sites[0][0], sites[1][0]})
			var operators sync.WaitGroup
			for _, site := range sites {
				sim.breakStore(site, storelink.Fault{Delay: between(random, time.Millisecond, 20*time.Millisecond)})
				after := between(random, 0, time.Millisecond<<(seed+3))
				operators.Go(func() {
					time.Sleep(after)
					ctx, cancel := context.WithTimeout(sim.Context(), recoveryBound)
					defer cancel()
					sim.trace.add("the restore on %v ends with: %v", names(site), restoreArchive(ctx, sim.config(operator, site...)))
				})
			}
			operators.Wait()
			time.Sleep(3 * interval)
			stop()

			var issuing []string
			for _, site := range sites {
				if _, err := books.try(site[0], ids.Unique, time.Second); err == nil {
					issuing = append(issuing, fmt.Sprint(names(site)))
				}
			}
			if len(issuing) != 1 {
				sim.Errorf("the sites that issue IDs are %v, want one", issuing)
			}
			books.wantNoRepeats()
		})
	}
}

// The members' logs end at a later time than the archive's records, if they have elected a
// leader since or if the clocks were behind, and yet the archive knows more.
func TestAnAdoptionKeepsWhatOnlyTheArchiveKnows(t *testing.T) {
	t.Parallel()
	for name, skew := range map[string]time.Duration{"true clocks": 0, "clocks that were behind": -time.Minute} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes := sim.formWithArchive()
				keyed := func() (ids.Range, error) {
					return sim.client(application, nodes...).Sequence("gapless").RangeWithKey(sim.Context(), "order 17", 2)
				}
				old := copyDisks(nodes)
				each(nodes, func(n *node) { n.clock.Set(clock.Skew{Offset: skew}) })
				time.Sleep(clockWait)
				first, err := keyed()
				must.Succeed(sim, err)
				_, err = nodes[0].admin().DeleteSequence(sim.Context(), &idraftv1.DeleteSequenceRequest{Name: "small"})
				must.Succeed(sim, err)
				sim.awaitRecords(nodes)
				each(nodes, func(n *node) {
					n.putBack(old[n])
					n.clock.Set(clock.Skew{})
				})
				each(nodes, (*node).start)
				sim.awaitHalt(startWait+timedElection, nodes)
				sim.operate("archive adopt", nodes, adopt)

				if again, err := keyed(); err != nil || again != first {
					sim.Errorf("the key gives %v, %v, want %v", again, err, first)
				}
				_, err = sim.client(application, nodes...).Sequence("small").Next(sim.Context())
				sim.wantError(err, ids.ErrNotFound)
			})
		})
	}
}
