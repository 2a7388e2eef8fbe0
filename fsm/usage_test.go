package fsm

import (
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// use reserves from "a" at a steady rate for some hours, and returns the sequence.
func (m *machine) use(perSecond ids.Position, hours int) (s Sequence) {
	for range hours {
		s = m.commit(&Reserve{Name: "a", Count: perSecond * 3600}).Sequence
		m.now += 3_600_000
	}
	return s
}

func (m *machine) wantRate(s Sequence, want float64) {
	m.t.Helper()
	if got := s.Rate(m.now.Time()); math.Abs(got-want) > 1e-9 {
		m.t.Errorf("the rate is %v, want %v", got, want)
	}
}

func TestRateFollowsRecentDemand(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Unique))
	m.wantRate(m.use(10, 72), 10)
	m.wantRate(m.use(2, 24), 6)
	m.wantRate(m.use(2, 24), 2)
	m.wantRate(m.commit(&Raise{Name: "a", To: 1 << 50}).Sequence, 2)
}

func TestFirstWindowIsNoFlood(t *testing.T) {
	m := newMachine(t)
	m.wantRate(m.commit(create("a", ids.Unique), &Reserve{Name: "a", Count: 600}).Sequence, 10)
}

func TestRateRecoversFromAClockFarAhead(t *testing.T) {
	m := newMachine(t)
	m.now += 1000 * usagePeriod
	m.commit(create("a", ids.Unique))
	m.now -= 1000 * usagePeriod
	m.wantRate(m.use(3, 2), 3)
}

func TestExhaustTime(t *testing.T) {
	for name, test := range map[string]struct {
		max       int64
		perSecond ids.Position
		used      float64
		in        time.Duration
		ends      bool
	}{
		"steady":     {4 * 3600, 1, 0.25, 3 * time.Hour, true},
		"exhausted":  {3600, 1, 1, 0, true},
		"idle":       {3600, 0, 0, 0, false},
		"after 9999": {3600 << 40, 1, 1.0 / (1 << 40), 0, false},
	} {
		m := newMachine(t)
		cmd := create("a", ids.Unique)
		cmd.Definition.Max = test.max
		m.commit(cmd)
		s := m.use(test.perSecond, 1)
		now := m.now.Time()
		if at, ends := s.ExhaustTime(now); ends != test.ends || ends && at.Sub(now) != test.in || s.Used(now) != test.used {
			t.Errorf("%s: used %v, ends %v in %v", name, s.Used(now), ends, at.Sub(now))
		}
	}
}

func TestTheSuggestedSkipOfAnIdleSequenceCoversALaterBurst(t *testing.T) {
	suggest := func(d ids.Definition) ids.Position {
		s := Sequence{Definition: d}
		return s.SuggestSkip(time.Unix(0, 0), time.Unix(60, 0))
	}
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		for _, c := range []struct {
			max, maxRange int64
			want          ids.Position
		}{
			{math.MaxInt64, 1000, 1_000_000_000},
			{math.MaxInt64, 10_000_000, 1_000_000_000},
			{math.MaxInt64, 1_000_000_000, 100_000_000_000},
			{math.MaxInt64, math.MaxInt64, math.MaxInt64 / 1000},
			{math.MaxInt32, 10_000_000, 2_147_483},
			{999_999, 10_000_000, 2000},
		} {
			d := ids.DefineCounter("s")
			d.Mode, d.Max, d.MaxRange = mode, c.max, c.maxRange
			if got := suggest(d); got != c.want {
				t.Errorf("%v up to %d, in ranges up to %d: got %d, want %d", mode, c.max, c.maxRange, got, c.want)
			}
		}
	}
	if got := suggest(ids.DefineScrambledBits("s", 63)); got != 1_000_000_000 {
		t.Errorf("scrambled: got %d, want a billion", got)
	}
}
