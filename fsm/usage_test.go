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

func TestUsedIsHowFullTheColumnIs(t *testing.T) {
	counter := func(start, increment, last int64) ids.Definition {
		d := ids.DefineCounter("s")
		d.Start, d.Increment, d.Max = start, increment, last
		return d
	}
	for name, test := range map[string]struct {
		def  ids.Definition
		mark ids.Position
		want float64
	}{
		"new":                     {counter(1, 1, 1000), 0, 0},
		"from zero":               {counter(0, 1, 999), 500, 0.5},
		"started high":            {counter(2_100_000_000, 1, math.MaxInt32), 0, 0.9779},
		"advanced or imported":    {counter(1, 1, math.MaxInt32), 2_099_999_999, 0.9779},
		"with an increment":       {counter(2_100_000_003, 10, math.MaxInt32), 0, 0.9779},
		"an offset":               {counter(7, 10, 1000), 0, 0},
		"a power of ten in int32": {counter(1_000_000_000, 1, math.MaxInt32), 0, 0.4657},
		"high in 64 bits":         {counter(1<<62, 1, math.MaxInt64), 0, 0.5},
		"all of 64 bits":          {counter(0, 1, math.MaxInt64), 1 << 63, 1},
		"six digits":              {counter(100_000, 1, 999_999), 0, 0},
		"half of six digits":      {counter(100_000, 1, 999_999), 450_000, 0.5},
		"high in six digits":      {counter(990_000, 1, 999_999), 0, 0.99},
		"a year's numbers":        {counter(20_290_000, 1, 20_299_999), 0, 0},
		"a year's numbers from 1": {counter(20_290_001, 1, 20_299_999), 0, 0},
		"late in a year":          {counter(20_278_001, 1, 20_279_999), 0, 0.8},
		"one value":               {counter(math.MaxInt64, 1, math.MaxInt64), 0, 1},
		"only zero":               {counter(0, 1, 0), 0, 0},
		"scrambled digits":        {ids.DefineScrambledDigits("s", 3), 90, 0.1},
		"18 scrambled digits":     {ids.DefineScrambledDigits("s", 18), 0, 0},
		"scrambled bits":          {ids.DefineScrambledBits("s", 4), 3, 0.2},
	} {
		s := Sequence{Definition: test.def, Mark: test.mark}
		if got := s.Used(time.Time{}); math.Abs(got-test.want) > 0.0001 {
			t.Errorf("%s: %v is used, want %v", name, got, test.want)
		}
	}
}
