package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/store"
)

// fullStore refuses to create objects while full is set.
type fullStore struct {
	store.Store
	full atomic.Bool
}

func (s *fullStore) Create(ctx context.Context, name string, content *io.SectionReader) error {
	if s.full.Load() {
		return errors.New("the store is full")
	}
	return s.Store.Create(ctx, name, content)
}

// keptSite is a testSite with a running Keeper.
type keptSite struct {
	*testSite
	keeper *Keeper
}

func newKeptSite(t *testing.T, name string, s store.Store) keptSite {
	site := newTestSite(t, name, s)
	keeper := NewKeeper(t.Context(), Config{
		Log: site, State: site.FSM, OpenStore: func(string) (store.Store, error) { return s, nil }, Origin: site.origin, NewSpool: newTestSpool,
		Now: time.Now, ClusterTime: func(context.Context) (time.Time, error) { return time.Now(), nil },
		MayWrite: func(context.Context) error { return nil }, ProbeMembers: func(_, _ string) error { return nil },
		Halt: func(cause string) { t.Errorf("halted: %s", cause) }, Logger: slog.New(slog.DiscardHandler),
	})
	site.observe = keeper.Observe
	var running sync.WaitGroup
	running.Go(keeper.Run)
	t.Cleanup(running.Wait)
	return keptSite{site, keeper}
}

// withArchive runs test in virtual time, on a cluster that has enabled an archive.
func withArchive(t *testing.T, settings fsm.ArchiveSettings, test func(*testing.T, keptSite, *fullStore)) {
	synctest.Test(t, func(t *testing.T) {
		s := &fullStore{Store: store.NewMemory(time.Now)}
		site := newKeptSite(t, "a", s)
		must.Succeed(t, site.keeper.Enable(t.Context(), settings))
		test(t, site, s)
	})
}

// use reserves values of a sequence each second, and returns for how long the ceiling allowed it.
func (s keptSite) use(name string, perSecond ids.Position, limit time.Duration) time.Duration {
	began := time.Now()
	for time.Since(began) < limit {
		if r := s.do(&fsm.Reserve{Name: name, Count: perSecond}); r.To-r.From < perSecond {
			break
		}
		time.Sleep(time.Second)
	}
	return time.Since(began)
}

func TestARecordIsStoredEachInterval(t *testing.T) {
	withArchive(t, fsm.ArchiveSettings{URL: testURL}, func(t *testing.T, site keptSite, _ *fullStore) {
		// Enabling takes two records if the first was planned before Enable began to wait.
		synctest.Wait()
		enabled := site.Archive().Stored.Number
		time.Sleep(10*time.Minute + time.Second)
		if a := site.Archive(); enabled > 2 || a.Stored.Number != enabled+10 || a.ArchiveSettings != testSettings {
			t.Errorf("ten minutes after record %d the cluster has %+v", enabled, a)
		}
	})
}

func TestOldRecordsArePruned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// By the store's clock, records are ten minutes apart.
		began := time.Now()
		site := newKeptSite(t, "a", store.NewMemory(func() time.Time { return began.Add(600 * time.Since(began)) }))
		must.Succeed(t, site.keeper.Enable(t.Context(), fsm.ArchiveSettings{URL: testURL, Interval: time.Second, Keep: day}))
		time.Sleep((2*maxChangeRecords + 5) * time.Second) // past the third full record
		if kept := site.numbers(); kept[0] != maxChangeRecords+2 {
			t.Errorf("records %d to %d are kept", kept[0], kept[len(kept)-1])
		}
	})
}

func TestTheHeadroomLastsAsLongAsIsReported(t *testing.T) {
	const headroom, rate = 10 * time.Minute, 1e6
	withArchive(t, fsm.ArchiveSettings{URL: testURL, Headroom: headroom}, func(t *testing.T, site keptSite, s *fullStore) {
		if lasted := site.use("orders", rate, headroom); lasted < headroom {
			t.Fatalf("with a working store the sequence reached its ceiling after %v", lasted)
		}
		s.full.Store(true)
		reported := site.keeper.Health()
		lasted := site.use("orders", rate, 2*headroom)
		if lasted < headroom || lasted > headroom*13/10 || reported.Tightest != "orders" || (reported.Headroom-lasted).Abs() > headroom/20 {
			t.Errorf("the headroom lasted %v, after a report of %+v", lasted, reported)
		}
		time.Sleep(2 * retryPause)
		if health := site.keeper.Health(); health.Headroom != 0 || !strings.Contains(health.Problem, "full") {
			t.Errorf("at the ceiling the health is %+v", health)
		}

		s.full.Store(false)
		time.Sleep(2 * retryPause)
		if lasted, health := site.use("orders", rate, time.Minute), site.keeper.Health(); lasted < time.Minute || health.Problem != "" {
			t.Errorf("after the store was back the sequence went on for %v, with %+v", lasted, health)
		}
	})
}

func TestACeilingStaysWithinASmallShare(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, _ *fullStore) {
		def := ids.DefineCounter("short")
		def.Max = 1_000_000
		site.do(&fsm.Create{Definition: def})
		must.Succeed(t, site.keeper.AwaitRecord(t.Context(), ""))
		if lasted := site.use("short", 1000, 2*time.Minute); lasted < 2*time.Minute {
			t.Errorf("the sequence reached its ceiling after %v", lasted)
		}
		if ahead := site.ceiling("short") - 120_000; ahead > 880_000/50 {
			t.Errorf("a restore would skip %d of 880,000 values", ahead)
		}
	})
}

func TestWorkersAreCoveredAheadOfDemand(t *testing.T) {
	const headroom = 10 * time.Minute
	withArchive(t, fsm.ArchiveSettings{URL: testURL, Headroom: headroom}, func(t *testing.T, site keptSite, s *fullStore) {
		site.do(&fsm.Create{Definition: ids.DefineSnowflake("events", testLayout(t))})
		must.Succeed(t, site.keeper.AwaitRecord(t.Context(), ""))
		acquire := func(i int) error {
			return site.Commit(&fsm.Acquire{Name: "events", ID: fmt.Sprint(i), Now: fsm.Millis(time.Now().UnixMilli())})
		}
		for i := range 100 {
			must.Succeed(t, acquire(i))
			synctest.Wait()
		}
		if records := site.Archive().Stored.Number; records > 12 {
			t.Errorf("100 leases took %d records", records)
		}

		s.full.Store(true)
		time.Sleep(headroom + ids.DefineSnowflake("", testLayout(t)).Snowflake.Horizon)
		must.Succeed(t, acquire(100))
		time.Sleep(headroom / 4)
		if err := acquire(101); !errors.Is(err, ids.ErrUnavailable) {
			t.Errorf("past the ceilings a lease gives %v", err)
		}
	})
}

func TestAWaitEndsOnlyWithARecordThatWasPlannedAfterIt(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, s *fullStore) {
		s.full.Store(true)
		time.Sleep(2 * DefaultInterval) // a plan is now pending
		site.do(&fsm.Create{Definition: ids.DefineCounter("new")})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := site.keeper.AwaitRecord(ctx, "it is created")
		if wantMessage(t, err, "it is created", "the store is full"); !errors.Is(err, ids.ErrUnavailable) {
			t.Errorf("%v is not unavailable", err)
		}

		record := site.keeper.nextRecord()
		s.full.Store(false)
		if <-record.Done(); site.ceiling("new") == 0 {
			t.Error("the wait has ended, and the new sequence cannot issue")
		}
	})
}

func TestALocationBelongsToOneCluster(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, s *fullStore) {
		ctx, other := t.Context(), newKeptSite(t, "b", s)
		wantMessage(t, other.keeper.Enable(ctx, testSettings), `another cluster, "a"`, "archive restore")
		wantMessage(t, site.keeper.Enable(ctx, fsm.ArchiveSettings{URL: "file:///elsewhere"}), testURL, "archive disable")

		if url, err := site.keeper.Disable(ctx, false); url != testURL || err != nil || site.Archive().On() {
			t.Fatalf("Disable gave %q, %v", url, err)
		}
		wantMessage(t, other.keeper.Enable(ctx, testSettings), `another cluster, "a"`)
		site.do(&fsm.Reserve{Name: "orders", Count: 1e12})
		must.Succeed(t, site.keeper.Enable(ctx, testSettings))
		if state, marks, err := site.read(Request{}); err != nil || state.NeedsSkip != "" || marks["orders"] <= 1e12 {
			t.Errorf("the reopened archive gives %v with %+v, %v", marks, state, err)
		}

		_, err := site.keeper.Disable(ctx, true)
		must.Succeed(t, err)
		wantMessage(t, site.keeper.Enable(ctx, testSettings), "without closing", "empty location")
	})
}

func TestTheLoserOfARaceForALocationLeavesIt(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, _ keptSite, s *fullStore) {
		late := newKeptSite(t, "b", s)
		late.do(&fsm.EnableArchive{Settings: testSettings, ID: "found the location empty"})
		if <-late.keeper.nextRecord().Done(); late.Archive().On() {
			t.Errorf("the second cluster has %+v", late.Archive())
		}
	})
}

func TestSettingsThatAreNotGivenKeepTheirValues(t *testing.T) {
	withArchive(t, fsm.ArchiveSettings{URL: testURL, Headroom: time.Hour}, func(t *testing.T, site keptSite, _ *fullStore) {
		must.Succeed(t, site.keeper.Enable(t.Context(), fsm.ArchiveSettings{URL: testURL + "/", Interval: time.Second}))
		if got, want := site.Archive().ArchiveSettings, (fsm.ArchiveSettings{URL: testURL, Headroom: time.Hour, Interval: time.Second, Keep: DefaultKeep}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		for _, bad := range []fsm.ArchiveSettings{{Headroom: time.Millisecond}, {Headroom: 400 * day}, {Interval: -1}, {Interval: 2 * day}, {Keep: -1}} {
			bad.URL = testURL
			if err := site.keeper.Enable(t.Context(), bad); !errors.Is(err, ids.ErrInvalid) {
				t.Errorf("%+v gives %v", bad, err)
			}
		}
	})
}

// silentStore never answers a Prepare.
type silentStore struct{ store.Store }

func (silentStore) Prepare(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestOnlyTheProbesOwnTimeoutIsAFinalRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := newKeptSite(t, "a", silentStore{})
		for timeout, want := range map[time.Duration]ids.Reason{ProbeTimeout / 2: ids.ErrUnavailable, 2 * ProbeTimeout: ids.ErrConflict} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			if err := site.keeper.Enable(ctx, testSettings); !errors.Is(err, want) {
				t.Errorf("with a timeout of %v: got %v, want %q", timeout, err, want)
			}
			cancel()
		}
	})
}

func TestDamageInAnOlderRecordIsFoundAndHealed(t *testing.T) {
	withArchive(t, fsm.ArchiveSettings{URL: testURL, Interval: time.Second}, func(t *testing.T, site keptSite, _ *fullStore) {
		time.Sleep(5 * time.Second)
		synctest.Wait()
		site.damage(1, -1)
		time.Sleep(verifyIntervals * time.Second)
		if _, _, err := site.read(Request{}); err != nil {
			t.Error(err)
		}
	})
}

func TestAReplacedClusterHaltsRatherThanLoseItsCeilings(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, _ *fullStore) {
		synctest.Wait()
		halts := 0
		site.keeper.cfg.Halt = func(string) { halts++ }
		_, _, err := site.read(Request{Claim: &Claim{Origin: Origin{Cluster: "b"}, Nonce: "n"}})
		must.Succeed(t, err)
		if _, err := site.keeper.Disable(t.Context(), true); !errors.Is(err, ids.ErrConflict) || halts != 1 || !site.Archive().On() {
			t.Errorf("got %v and %d halts, and the cluster has %+v", err, halts, site.Archive())
		}
	})
}
