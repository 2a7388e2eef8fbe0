package fsm

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func (m *machine) recovery(skip ids.Position) Recovery {
	return Recovery{Time: m.now.Time(), Skip: func(Sequence) ids.Position { return skip }}
}

// recoverFrom replaces the state with that of a cluster restored now.
func (m *machine) recoverFrom(backup []byte, skip ids.Position) {
	m.t.Helper()
	var state bytes.Buffer
	m.check(Recover(bytes.NewReader(backup), &state, m.recovery(skip)))
	m.check(CheckRecovered(bytes.NewReader(state.Bytes())))
	m.check(m.restore(state.Bytes()))
}

func upTo(maximum int64) ids.Definition {
	def := ids.DefineCounter("a")
	def.Start, def.Max = 1, maximum
	return def
}

func TestRecoverRaisesEveryMark(t *testing.T) {
	m := newMachine(t)
	m.commit(create("live", ids.Unique), &Reserve{Name: "live", Count: 5},
		create("deleted", ids.Ordered), &Reserve{Name: "deleted", Count: 7}, &Delete{Name: "deleted"},
		&Create{Definition: ids.DefineScrambledBits("scrambled", 31)}, &Reserve{Name: "scrambled", Count: 3},
		create("gapless", ids.Gapless), grant("gapless", "old"))
	m.recoverFrom(m.backUp(), 100)
	if meta := m.Meta(); meta.Open || meta.Index != 0 || !meta.Guarded {
		t.Fatalf("the restored cluster begins with %+v", meta)
	}
	m.wantSpan(&Reserve{Name: "live", Count: 1}, 105, 106)
	m.wantSpan(&Reserve{Name: "scrambled", Count: 1}, 103, 104)
	m.commit(create("deleted", ids.Ordered))
	m.wantSpan(&Reserve{Name: "deleted", Count: 1}, 107, 108)
	m.wantSpan(grant("gapless", "old"), 0, 1)
	m.wantSpan(grant("gapless", "new"), 101, 102)
}

func TestRecoverNeverWraps(t *testing.T) {
	m := newMachine(t)
	m.commit(&Create{Definition: upTo(10)}, &Reserve{Name: "a", Count: 4})
	for range 3 {
		m.recoverFrom(m.backUp(), math.MaxUint64)
		m.wantSpan(&Reserve{Name: "a", Count: 1}, 10, 10)
	}
	m.commit(&Update{Definition: upTo(math.MaxInt64)})
	m.wantSpan(&Reserve{Name: "a", Count: 1}, math.MaxInt64, math.MaxInt64)
}

func TestSkipPastTheMaxIsPaidWhenTheMaxRises(t *testing.T) {
	m := newMachine(t)
	m.commit(&Create{Definition: upTo(10)}, &Reserve{Name: "a", Count: 4})
	m.recoverFrom(m.backUp(), 100)
	m.commit(&Update{Definition: upTo(50)})
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 50, 50)
	m.commit(&Delete{Name: "a"}, &Create{Definition: upTo(200)})
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 104, 105)
	m.commit(&Update{Definition: upTo(300)})
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 105, 106)
}

func TestSkipsPastTheMaxAddUp(t *testing.T) {
	m := newMachine(t)
	m.commit(&Create{Definition: upTo(10)}, &Reserve{Name: "a", Count: 4})
	m.recoverFrom(m.backUp(), 100)
	m.recoverFrom(m.backUp(), 20)
	m.commit(&Update{Definition: upTo(200)})
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 124, 125)
}

func TestRecoverDropsLeasesAndSetsTheFloor(t *testing.T) {
	forEachPolicy(t, func(w *world) {
		old := w.commit(w.acquire())
		shorter, later := old.Sequence.Definition, old.Sequence.Definition
		shorter.Snowflake.Horizon /= 2 // the floor goes by the longest there has been
		later.Name = "later"
		w.commit(&Update{Definition: shorter})
		backup := w.backUp()
		w.pass(time.Hour)
		w.recoverFrom(backup, 0)

		w.wantRefused(w.renew(old.Lease), ids.ErrConflict, "has ended")
		w.pass(w.settings.Horizon - time.Millisecond)
		w.commit(&Create{Definition: later})
		for _, name := range []string{"a", "later"} {
			w.wantRefused(&Acquire{Name: name, ID: "early", Now: w.now}, ids.ErrConflict, "grants no lease until")
			lease := w.commit(&Acquire{Name: name, ID: "new", Now: w.now + 1}).Lease
			if floor := w.settings.Layout.TickAt((w.now + 1).Time()); lease.From < floor {
				w.t.Errorf("%s: %+v begins below the floor, %d", name, lease, floor)
			}
		}
	})
}

func TestLeaseFloorFollowsALengthenedHorizon(t *testing.T) {
	w := newWorld(t, "twitter", func(*ids.SnowflakeSettings) {})
	longer := w.commit(w.acquire()).Sequence.Definition
	longer.Snowflake.Horizon *= 2
	w.commit(&Update{Definition: longer})
	w.recoverFrom(w.backUp(), 0)
	w.pass(longer.Snowflake.Horizon - time.Millisecond)
	w.wantRefused(w.acquire(), ids.ErrConflict, "grants no lease until")
}

func TestRestoreWithTheClockSetBackKeepsTheLeaseFloor(t *testing.T) {
	w := newWorld(t, "twitter", func(*ids.SnowflakeSettings) {})
	w.recoverFrom(w.backUp(), 0)
	w.pass(-time.Hour)
	w.recoverFrom(w.backUp(), 0)
	w.pass(time.Hour + w.settings.Horizon - time.Millisecond)
	w.wantRefused(w.acquire(), ids.ErrConflict, "grants no lease until")
}

func TestRestoreWithTheClockSetBackLeasesNoTickTwice(t *testing.T) {
	w := newWorld(t, "twitter", func(s *ids.SnowflakeSettings) { s.LastWorker = 0 })
	w.commit(w.acquire())
	backup, leased := w.backUp(), w.now
	w.pass(-w.settings.Horizon)
	w.recoverFrom(backup, 0)

	w.now = leased // the lease floor has passed, and the old lease has not
	w.wantRefused(w.acquire(), ids.ErrLimit, "no worker is free")
	w.pass(firstLease)
	w.commit(w.acquire())
}

func TestGuardHoldsNewSequencesUntilLifted(t *testing.T) {
	m := newMachine(t)
	m.commit(create("known", ids.Unique))
	m.recoverFrom(m.backUp(), 1)
	scrambled := ids.DefineCounter("scrambled")
	scrambled.Kind, scrambled.ScrambleBits = ids.Scrambled, 32
	held := map[string]*Create{
		"explicit --start":      create("plain", ids.Unique),
		"created automatically": {Definition: ids.DefineCounter("automatic"), IfMissing: true, StartStated: true},
		"cannot avoid":          {Definition: scrambled, StartStated: true},
	}
	for text, cmd := range held {
		m.wantRefused(cmd, ids.ErrConflict, text)
	}
	m.commit(&Create{Definition: ids.DefineCounter("known"), IfMissing: true}, &Create{Definition: ids.DefineCounter("stated"), StartStated: true})

	m.commit(&LiftGuard{})
	for _, cmd := range held {
		m.commit(cmd)
	}
}

func TestBackupCannotBeUsedWithoutRecover(t *testing.T) {
	if err := CheckRecovered(bytes.NewReader(newMachine(t).backUp())); !errors.Is(err, ids.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestBackupOfARestoredClusterCannotBeUsedWithoutRecover(t *testing.T) {
	m := newMachine(t)
	m.recoverFrom(m.backUp(), 1)
	m.commit(&Open{})
	if err := CheckRecovered(bytes.NewReader(m.backUp())); !errors.Is(err, ids.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
