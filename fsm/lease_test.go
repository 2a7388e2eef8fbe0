package fsm

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// world is one Snowflake sequence, "a", and its holders in simulated time.
type world struct {
	*machine
	settings ids.SnowflakeSettings
	elapsed  time.Duration
	leases   int
	minted   map[int64]bool
}

func newWorld(t *testing.T, layoutName string, edit func(*ids.SnowflakeSettings)) *world {
	w := &world{machine: newMachine(t), minted: make(map[int64]bool)}
	w.now = 1_800_000_000_000
	layout, err := ids.NewLayout(layoutName, 0, time.Time{})
	w.check(err)
	def := ids.DefineSnowflake("a", layout)
	edit(&def.Snowflake)
	w.check(def.Validate())
	w.commit(&Create{Definition: def})
	w.settings = def.Snowflake
	return w
}

// forEachPolicy gives test a world with a single worker, which all must share.
func forEachPolicy(t *testing.T, test func(*world)) {
	for _, policy := range []ids.ClockPolicy{ids.ClockSteady, ids.ClockWait, ids.ClockBits} {
		t.Run(policy.String(), func(t *testing.T) {
			test(newWorld(t, "time:41,rollback:2,worker:8,sequence:2", func(s *ids.SnowflakeSettings) { s.ClockPolicy, s.LastWorker = policy, 0 }))
		})
	}
}

func (w *world) pass(d time.Duration) {
	w.now += Millis(d.Milliseconds())
	w.elapsed += d
}

func (w *world) acquire() *Acquire {
	w.leases++
	return &Acquire{Name: "a", ID: fmt.Sprint("lease", w.leases), Now: w.now}
}

func (w *world) renew(l ids.Lease) *Renew {
	return &Renew{Name: "a", Worker: l.Worker, ID: l.ID, Now: w.now, Grow: true}
}

// holder is a process whose two clocks lag by lag, and its wall clock by skew more.
type holder struct {
	*ids.Minter
	lag, skew time.Duration
}

func (w *world) start(l ids.Lease, skew time.Duration) *holder {
	h := &holder{skew: skew}
	h.Minter = ids.NewMinter(w.settings, ids.Clock{
		Wall:      func() time.Time { return w.now.Time().Add(-h.lag - h.skew) },
		Monotonic: func() time.Duration { return w.elapsed - h.lag },
	})
	w.check(h.Adopt(l))
	return h
}

func (h *holder) release() *Release {
	l := h.Lease()
	h.Drop()
	return &Release{Name: "a", Worker: l.Worker, ID: l.ID, Last: h.Unused() - 1}
}

// mint takes up to n IDs at this instant, fails on a repeat and returns how many it got.
func (w *world) mint(h *holder, n int) int {
	w.t.Helper()
	for i := range n {
		id, wait, err := h.Mint()
		if wait > 0 || err != nil {
			return i
		}
		if w.minted[id] {
			w.t.Fatalf("%d was minted twice, last under %+v", id, h.Lease())
		}
		w.minted[id] = true
	}
	return n
}

// drain has the holders mint all that they can for a while. The first must get some.
func (w *world) drain(d time.Duration, holders ...*holder) {
	w.t.Helper()
	got := 0
	for range d / time.Millisecond {
		got += w.mint(holders[0], math.MaxInt)
		for _, h := range holders[1:] {
			w.mint(h, math.MaxInt)
		}
		w.pass(time.Millisecond)
	}
	if got == 0 {
		w.t.Fatalf("nothing was minted under %+v", holders[0].Lease())
	}
}

func TestPausedHolderCollidesWithNobody(t *testing.T) {
	for _, lag := range []time.Duration{0, 100 * time.Millisecond, firstLease} {
		forEachPolicy(t, func(w *world) {
			paused := w.start(w.commit(w.acquire()).Lease, 0)
			w.drain(10*time.Millisecond, paused)
			w.pass(firstLease - 10*time.Millisecond)
			next := w.start(w.commit(w.acquire()).Lease, 0)
			paused.lag = lag // its clocks missed that much of the pause
			w.drain(firstLease+time.Second, next, paused)
			if _, _, err := paused.Mint(); !errors.Is(err, ids.ErrNoLease) {
				w.t.Fatalf("past its lease the holder gets %v", err)
			}
			w.wantRefused(w.renew(paused.Lease()), ids.ErrConflict, "has ended")
		})
	}
}

func TestLateRenewalOrReleaseHarmsNoLaterHolder(t *testing.T) {
	forEachPolicy(t, func(w *world) {
		first := w.start(w.commit(w.acquire()).Lease, 0)
		w.drain(10*time.Millisecond, first)
		renewal, release := w.renew(first.Lease()), first.release()
		w.commit(renewal, renewal, release, release)
		w.wantRefused(renewal, ids.ErrConflict, "has ended")

		w.pass(time.Second)
		second := w.start(w.commit(w.acquire()).Lease, 0)
		before := w.records()
		w.wantRefused(renewal, ids.ErrConflict, "has ended")
		w.commit(release)
		if !maps.Equal(before, w.records()) {
			w.t.Fatal("commands on an old lease changed the state")
		}
		w.wantRefused(w.acquire(), ids.ErrLimit, "are held")
		w.check(second.Adopt(w.commit(w.renew(second.Lease())).Lease))
		w.drain(10*time.Millisecond, second)
	})
}

func TestRestartWithTheClockSetBackRepeatsNothing(t *testing.T) {
	forEachPolicy(t, func(w *world) {
		began := w.now
		for restart := range 4 {
			h := w.start(w.commit(w.acquire()).Lease, w.now.Time().Sub(began.Time()))
			w.drain(100*time.Millisecond, h)
			if restart%2 == 0 {
				w.commit(h.release())
				w.pass(60 * time.Millisecond)
			} else {
				w.pass(firstLease)
			}
		}
		w.now = began // and so is the cluster's
		w.wantRefused(w.acquire(), ids.ErrLimit, "no worker is free")
	})
}

func TestCrashLoopNeverRunsOutOfWorkers(t *testing.T) {
	for _, layout := range []string{"twitter", "js53"} {
		w := newWorld(t, layout, func(*ids.SnowflakeSettings) {})
		for range 30 {
			// A hundred restarts, five a second, share an entry to spare the disk.
			began, commands := w.now, make([]Command, 100)
			for i := range commands {
				commands[i] = w.acquire()
				w.now += 200
			}
			w.now = began
			for _, r := range w.applyLog(w.nextLog(commands...)).Results {
				w.check(r.Err)
				if w.mint(w.start(r.Lease, 0), 3) != 3 {
					t.Fatalf("%s: cannot mint under %+v", layout, r.Lease)
				}
				w.pass(200 * time.Millisecond)
			}
		}
		if used := w.Meta().workers; used > 51 {
			t.Errorf("%s: the loop took %d workers", layout, used)
		}
	}
}

func TestRefusalSaysThatAllWorkersAreHeld(t *testing.T) {
	w := newWorld(t, "twitter", func(s *ids.SnowflakeSettings) { s.FirstWorker, s.LastWorker = 4, 5 })
	first := w.acquire()
	first.Request = "r"
	held := w.commit(w.acquire(), first).Lease
	w.wantRefused(w.acquire(), ids.ErrLimit, `all of sequence "a", 4-5, are held, the first until 2027-01-15T08:00:10Z`)

	retry := w.acquire()
	retry.Request = "r"
	if got := w.commit(retry).Lease; got != held {
		t.Errorf("the retry got %+v, want %+v", got, held)
	}
	w.commit(&Release{Name: "a", Worker: held.Worker, ID: held.ID, Last: held.From})
	w.wantRefused(w.acquire(), ids.ErrUnavailable, "just been released")
}

func TestLeaseGrowsToTheHorizonAndNoFurther(t *testing.T) {
	w := newWorld(t, "twitter", func(*ids.SnowflakeSettings) {})
	l := w.commit(w.acquire()).Lease
	for want, i := firstLease, 0; i < 70; want, i = min(2*want, w.settings.Horizon), i+1 {
		if got := w.settings.Layout.Time(l.Until).Sub(w.now.Time()); got != want {
			t.Fatalf("after %d renewals the lease lasts %v, want %v", i, got, want)
		}
		w.pass(time.Second)
		l = w.commit(w.renew(l)).Lease
	}
}

func TestLeasesOnAWorkerNeverOverlap(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator) {
		w := newWorld(t, "js53", func(s *ids.SnowflakeSettings) { s.LastWorker, s.Horizon = 2, 30*time.Second })
		// spans has, for every lease ever granted, the ticks that its holder may have used.
		spans := make(map[string]ids.Lease)
		var granted []ids.Lease
		for step := range 200 {
			w.now += oneOf[Millis](g, 0, 1, 10, 700, 3000, 10_000, -4000)
			acquire := w.acquire()
			acquire.Request = g.request()
			cmd := Command(acquire)
			if len(granted) > 0 {
				old := spans[granted[max(0, len(granted)-1-g.IntN(6))].ID]
				switch g.IntN(4) {
				case 0:
					cmd = w.renew(old)
				case 1:
					old.Until = old.From + ids.Tick(g.Int64N(int64(old.Until-old.From)+1))
					spans[old.ID] = old
					cmd = &Release{Name: "a", Worker: old.Worker, ID: old.ID, Last: old.Until - 1}
				}
			}
			l := w.try(cmd).Lease
			if l.ID == "" {
				continue
			}
			if l.From >= l.Until || l.Until > spans[l.ID].Until && w.settings.Layout.Time(l.Until).After(l.Now.Add(w.settings.Horizon)) {
				t.Fatalf("step %d: %+v is empty or ends past the horizon", step, l)
			}
			spans[l.ID], granted = l, append(granted, l)
			for _, other := range spans {
				if other.ID != l.ID && other.Worker == l.Worker && max(other.From, l.From) < min(other.Until, l.Until) {
					t.Fatalf("step %d: %+v overlaps %+v", step, l, other)
				}
			}
		}
	})
}

func TestRevivedSnowflakeKeepsItsLeases(t *testing.T) {
	w := newWorld(t, "twitter", func(s *ids.SnowflakeSettings) { s.LastWorker = 0 })
	def := w.commit(w.acquire()).Sequence.Definition
	w.commit(&Delete{Name: "a"}, &Create{Definition: def})
	w.wantRefused(w.acquire(), ids.ErrLimit, "are held")
}

func TestScrambledSequenceKeepsItsKey(t *testing.T) {
	m := newMachine(t)
	def, key := ids.DefineScrambledBits("a", 31), strings.Repeat("k", ids.ScrambleKeyBytes)
	m.commit(&Create{Definition: def, ScrambleKey: key}, &Reserve{Name: "a", Count: 5}, &Update{Definition: def}, &Delete{Name: "a"})
	m.check(m.restore(m.save()))
	m.wantRefused(&Create{Definition: ids.DefineScrambledBits("a", 53)}, ids.ErrConflict, "scrambled bits")
	if s := m.commit(&Create{Definition: def, ScrambleKey: strings.ToUpper(key)}).Sequence; s.ScrambleKey != key || s.Mark != 5 {
		t.Errorf("revived with the key %q at %d", s.ScrambleKey, s.Mark)
	}
	m.wantRefused(&Raise{Name: "a", To: 9}, ids.ErrConflict, "only a counter")
}

func TestReleasedWorkerCannotBeRenewedWithAnEmptyID(t *testing.T) {
	w := newWorld(t, "twitter", func(*ids.SnowflakeSettings) {})
	l := w.commit(w.acquire()).Lease
	w.commit(&Release{Name: "a", Worker: l.Worker, ID: l.ID, Last: l.From})
	w.wantRefused(w.renew(ids.Lease{Worker: l.Worker}), ids.ErrConflict, "has ended")
}
