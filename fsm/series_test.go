package fsm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	march1 ids.Date = 2027_03_01
	march2 ids.Date = 2027_03_02
	march3 ids.Date = 2027_03_03
)

// createDaily creates a scoped sequence that resets daily and keeps one past day, with its floor at March 1.
func createDaily(name string, mode ids.Mode) *Create {
	cmd := create(name, mode)
	d := &cmd.Definition
	d.Reset, d.Scoped, d.KeepPeriods, d.MaxSeries = ids.Daily, true, 1, 3
	cmd.Definition, cmd.Floor = d.WithDefaults(), march1
	return cmd
}

func in(scope string, period ids.Date) ids.Series { return ids.Series{Scope: scope, Period: period} }

// closeOne lets half a day of uptime pass, and closes the oldest period of a daily sequence.
func (m *machine) closeOne(name string) Sequence {
	m.uptime += 12 * time.Hour
	return m.commit(&ClosePeriods{Name: name, Current: 2100_01_01}).Sequence
}

func TestEachSeriesHasItsOwnMark(t *testing.T) {
	m := newMachine(t)
	m.commit(createDaily("a", ids.Ordered))
	m.wantSpan(&Reserve{Name: "a", Series: in("x", march1), Count: 5}, 0, 5)
	m.wantSpan(&Reserve{Name: "a", Series: in("y", march1), Count: 2}, 0, 2)
	m.wantSpan(&Reserve{Name: "a", Series: in("x", march2), Count: 1}, 0, 1)
	m.wantSpan(&Raise{Name: "a", Series: in("y", march1), To: 101}, 100, 100)
	m.wantSpan(&Reserve{Name: "a", Series: in("y", march1), Count: 1}, 100, 101)
	m.wantSpan(&Reserve{Name: "a", Series: in("x", march1), Count: 1}, 5, 6)

	s, err := m.Sequence("a")
	if m.check(err); s.Mark != 101 || s.SeriesCount() != 3 || s.Rate(m.now.Time()) != 10.0/60 {
		t.Errorf("mark %d, %d series, rate %v", s.Mark, s.SeriesCount(), s.Rate(m.now.Time()))
	}
	s.Max = 100
	m.wantRefused(&Update{Definition: s.Definition}, ids.ErrConflict, "too low")
}

func TestACommandMustNameASeriesOfTheRightShape(t *testing.T) {
	m := newMachine(t)
	monthly := createDaily("monthly", ids.Unique)
	monthly.Definition.Reset = ids.Monthly
	m.commit(createDaily("a", ids.Unique), monthly, create("plain", ids.Unique))
	for name, wrong := range map[string][]ids.Series{
		"a":       {{}, in("x", 0), in("", march1)},
		"monthly": {in("x", march2)},
		"plain":   {in("x", 0), in("", march1)},
	} {
		for _, id := range wrong {
			m.wantRefused(&Reserve{Name: name, Series: id, Count: 1}, ids.ErrConflict, "does not suit")
			m.wantRefused(&Raise{Name: name, Series: id, To: 9}, ids.ErrConflict, "does not suit")
		}
	}
	m.wantRefused(&Import{Definition: ids.DefineCounter("a"), Next: 5}, ids.ErrConflict, "only a plain counter")
}

func TestMaxSeriesBoundsOnePeriod(t *testing.T) {
	m := newMachine(t)
	m.limits.series = 4
	m.commit(createDaily("a", ids.Unique))
	for _, scope := range []string{"x", "y", "z"} {
		m.commit(&Reserve{Name: "a", Series: in(scope, march1), Count: 1})
	}
	m.wantRefused(&Reserve{Name: "a", Series: in("w", march1), Count: 1}, ids.ErrLimit, `limit of 3 scopes, and no room for "w"`)
	m.wantSpan(&Reserve{Name: "a", Series: in("x", march1), Count: 1}, 1, 2)
	m.wantSpan(&Reserve{Name: "a", Series: in("w", march2), Count: 1}, 0, 1)
	m.wantRefused(&Reserve{Name: "a", Series: in("x", march2), Count: 1}, ids.ErrLimit, "the cluster holds its limit of 4 series")
	m.closeOne("a")
	m.wantSpan(&Reserve{Name: "a", Series: in("x", march2), Count: 1}, 0, 1)
}

func TestAKeyBelongsToItsScopeAndToNoPeriod(t *testing.T) {
	m := newMachine(t)
	m.commit(createDaily("a", ids.Gapless))
	m.wantSpan(&Grant{Name: "a", Series: in("x", march1), Key: "other", Count: 1}, 0, 1)
	m.wantSpan(&Grant{Name: "a", Series: in("x", march1), Key: "k", Count: 1}, 1, 2)
	m.wantSpan(&Grant{Name: "a", Series: in("y", march1), Key: "k", Count: 1}, 0, 1)
	for range 2 { // the second time, March 1 is closed
		if r := m.commit(&Grant{Name: "a", Series: in("x", march2), Key: "k", Count: 1}); r.Series != in("x", march1) || r.From != 1 {
			t.Errorf("the retry got %v of %v", r.From, r.Series)
		}
		if r, period, err := m.Lookup("a", "x", "k"); err != nil || r.First != 2 || period != march1 {
			t.Errorf("the key has %v of %v, %v", r, period, err)
		}
		m.closeOne("a")
	}

	m.uptime += 2 * time.Hour
	if s := m.commit(&ExpireKeys{Name: "a"}).Sequence; s.keys != 0 || m.Meta().keys != 0 {
		t.Errorf("%d keys are left", s.keys)
	}
	m.wantSpan(&Grant{Name: "a", Series: in("x", march3), Key: "k", Count: 1}, 0, 1)
}

func TestAClosedPeriodIsDroppedAndRefusedForGood(t *testing.T) {
	m := newMachine(t)
	cmd := createDaily("a", ids.Unique)
	cmd.Definition.MaxSeries = 2 * dropPerClose
	m.commit(cmd, &Reserve{Name: "a", Series: in("x", march2), Count: 1})
	before := len(m.records())
	var reserves []Command
	for i := range dropPerClose + 1 {
		reserves = append(reserves, &Reserve{Name: "a", Series: in(fmt.Sprint(i), march1), Count: 7})
	}
	m.commit(append(reserves, &Delete{Name: "a"})...)

	if drops := m.Drops(&ClosePeriods{Name: "a"}, m.uptime); drops != dropPerClose {
		t.Errorf("closing would drop %d series, want %d", drops, dropPerClose)
	}
	s := m.closeOne("a")
	if s.Floor() != march2 || s.Mark != 1 || s.SeriesCount() != 2 || !m.HasClosedRecords(&s) {
		t.Errorf("floor %v, mark %d, %d series", s.Floor(), s.Mark, s.SeriesCount())
	}
	s = m.commit(&ClosePeriods{Name: "a"}).Sequence
	if m.HasClosedRecords(&s) || len(m.records()) != before || m.Meta().Series != 1 {
		t.Errorf("%d records of %d series are left, want %d of 1", len(m.records()), m.Meta().Series, before)
	}

	cmd.Definition.KeepPeriods = 100
	m.commit(cmd) // revives it, with a floor that is lower than its own
	m.wantRefused(&Reserve{Name: "a", Series: in("0", march1), Count: 1}, ids.ErrConflict, "2027-03-01 of sequence \"a\" is closed")
	m.wantRefused(&Raise{Name: "a", Series: in("0", march1), To: 9}, ids.ErrConflict, "closed")
	m.wantSpan(&Reserve{Name: "a", Series: in("x", march2), Count: 1}, 1, 2)
}

func TestTheFloorMovesAtMostTwiceAsFastAsUptime(t *testing.T) {
	m := newMachine(t)
	m.commit(createDaily("a", ids.Unique))
	for _, step := range []struct {
		uptime        time.Duration
		current, want ids.Date
	}{
		{12*time.Hour - 1, 2100_01_01, march1},
		{100 * 24 * time.Hour, march2, march1}, // March 1 is the one past day that it keeps
		{0, 2100_01_01, march2},
		{0, 2100_01_01, march2}, // the hundred days were not saved up
		{12 * time.Hour, 1990_01_01, march2},
		{0, 2027_03_04, march3},
	} {
		m.uptime += step.uptime
		if s := m.commit(&ClosePeriods{Name: "a", Current: step.current}).Sequence; s.Floor() != step.want {
			t.Fatalf("after %+v the floor is %v", step, s.Floor())
		}
	}
}

func TestASequenceThatHadASeriesKeepsItsName(t *testing.T) {
	m := newMachine(t)
	replace := create("a", ids.Unique)
	replace.Replace = true
	m.commit(createDaily("a", ids.Unique), &Delete{Name: "a"}, replace)
	if resetting := slices.Collect(m.Resetting()); resetting != nil || len(m.records()) != 1 {
		t.Errorf("the unused sequence has left %v in %d records", resetting, len(m.records()))
	}

	replace.Definition.Name = "b"
	m.commit(createDaily("b", ids.Unique), &Reserve{Name: "b", Series: in("x", march1), Count: 1}, &Delete{Name: "b"})
	m.closeOne("b")
	m.wantRefused(replace, ids.ErrConflict, "can never change")
}

func TestSeriesAreListedInPages(t *testing.T) {
	m := newMachine(t)
	m.commit(createDaily("a", ids.Unique), createDaily("ab", ids.Unique), &Reserve{Name: "ab", Series: in("x", march1), Count: 1})
	all := []ids.Series{in("x", march1), in("xy", march1), in("xy", march2), in("w", march3), in("x", march3)}
	for _, id := range all {
		m.commit(&Reserve{Name: "a", Series: id, Count: 1})
	}
	for filter, want := range map[ids.Series][]ids.Series{
		{}:              all,
		in("x", 0):      {all[0], all[4]},
		in("", march3):  all[3:],
		in("x", march2): nil,
	} {
		var got []ids.Series
		for after := (ids.Series{}); ; {
			page, err := m.ListSeries("a", SeriesFilter{Series: filter, After: after}, 2)
			if m.check(err); len(page) == 0 {
				break
			}
			for _, s := range page {
				got, after = append(got, s.Series), s.Series
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v lists %v, want %v", filter, got, want)
		}
	}
}

// The test remembers every series for ever, as the state does not.
func TestNoSeriesRepeatsAPosition(t *testing.T) {
	for seed := range *seeds {
		random, m := rand.New(rand.NewPCG(seed, 0)), newSmallMachine(t)
		m.limits.keys, m.limits.keysPerSequence = 100, 100
		mode := []ids.Mode{ids.Unique, ids.Gapless}[seed%2]
		floor := m.commit(createDaily("a", mode)).Sequence.series.floor.period
		next := map[ids.Series]ids.Position{}
		for step := range 150 {
			id := in(fmt.Sprint(random.IntN(4)), ids.Daily.Add(floor, random.IntN(6)-2))
			var take Command = &Reserve{Name: "a", Series: id, Count: 2}
			if mode == ids.Gapless {
				take = &Grant{Name: "a", Series: id, Key: fmt.Sprint(step), Count: 2}
			}
			m.uptime += time.Duration(random.IntN(4)) * time.Hour
			r := m.try([]Command{
				take, take, take, take,
				&ClosePeriods{Name: "a", Current: ids.Daily.Add(floor, random.IntN(9)-4)},
				&Delete{Name: "a"}, createDaily("a", mode), createDaily("a", mode),
			}[random.IntN(8)])
			if r.Err != nil {
				if !errors.As(r.Err, new(ids.Reason)) {
					t.Fatalf("seed %d, step %d: %v", seed, step, r.Err)
				}
				continue
			}
			if r.Sequence.Floor() < floor || r.From != r.To && (r.Series != id || r.From != next[id]) {
				t.Fatalf("seed %d, step %d: got %+v with the floor at %v and %v at %d", seed, step, r, floor, id, next[id])
			}
			floor, next[id] = r.Sequence.Floor(), max(next[id], r.To)
			stored := 0
			for key := range m.records() {
				if key[0] == tableSeries {
					stored++
				}
			}
			if stored != m.Meta().Series || stored != r.Sequence.SeriesCount() {
				t.Fatalf("seed %d, step %d: %d series are stored and %d counted", seed, step, stored, m.Meta().Series)
			}
		}
	}
}
