package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// newMarchMachine returns a machine at noon on March 2, with a sequence "a" of createDaily.
func newMarchMachine(t *testing.T, mode ids.Mode) *machine {
	m := newMachine(t)
	m.now = Millis(march2.UTC().Add(12 * time.Hour).UnixMilli())
	m.commit(createDaily("a", mode), &Open{})
	return m
}

func reserveIn(scope string, period ids.Date, count ids.Position) *Reserve {
	return &Reserve{Name: "a", Series: in(scope, period), Count: count}
}

func grantIn(scope string, period ids.Date, key string) *Grant {
	return &Grant{Name: "a", Series: in(scope, period), Key: key, Count: 1}
}

// wantSeriesCounted compares the counts of "a", which is the only sequence with series, with its records.
func (m *machine) wantSeriesCounted() {
	m.t.Helper()
	total, byPeriod := 0, map[ids.Date]int{}
	for key := range m.records() {
		if _, id, _ := parseSeriesKey([]byte(key)); key[0] == tableSeries {
			total++
			byPeriod[id.Period]++
		}
	}
	s := m.sequences()["a"]
	if total != s.SeriesCount() || total != m.Meta().Series {
		m.t.Fatalf("%d series are stored; the sequence counts %d and the cluster %d", total, s.SeriesCount(), m.Meta().Series)
	}
	for period, count := range byPeriod {
		if p := m.Period("a", period); period >= s.Floor() && p.Count != count {
			m.t.Fatalf("period %v has %d series and counts %d", period, count, p.Count)
		}
	}
}

// history draws on the series of "a" at random, and remembers each for ever, as the state does not.
type history struct {
	*archived
	random *rand.Rand
	mode   ids.Mode
	// issued holds the position past all that each series has issued.
	issued map[ids.Series]ids.Position
	// taken counts the values that were issued.
	taken ids.Position
}

func forEachHistory(t *testing.T, test func(*history)) {
	for seed := range *seeds / 2 {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			mode := []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless}[seed%3]
			h := &history{archived: &archived{machine: newMarchMachine(t, mode)}, random: rand.New(rand.NewPCG(seed, 0)), mode: mode, issued: map[ids.Series]ids.Position{}}
			if test(h); h.taken == 0 {
				t.Error("nothing was issued")
			}
		})
	}
}

func (h *history) floor() ids.Date { return h.sequences()["a"].series.floor.period }

// live takes some steps. With an archive, it stores records only if mayStore is set.
func (h *history) live(steps int, mayStore bool) {
	h.t.Helper()
	for range steps {
		passed := time.Duration(h.random.IntN(3)) * time.Hour
		h.now, h.uptime = h.now+Millis(passed.Milliseconds()), h.uptime+passed
		today := ids.DateOf(h.now.Time().UTC())
		id := in(fmt.Sprint(h.random.IntN(3)), ids.Daily.Add(today, h.random.IntN(4)-2))
		if h.Archive().On() && h.mode != ids.Gapless && h.random.IntN(2) == 0 {
			h.commit(&LiftCeiling{Name: "a", Period: id.Period, To: h.Period("a", id.Period).Highest + ids.Position(h.random.IntN(6))})
		}
		if h.Archive().On() && mayStore && h.random.IntN(2) == 0 {
			h.store()
		}
		h.commit(&ClosePeriods{Name: "a", Current: today})
		h.take(id)
	}
}

func (h *history) take(id ids.Series) {
	h.t.Helper()
	var cmd Command = &Reserve{Name: "a", Series: id, Count: 2}
	if h.mode == ids.Gapless {
		cmd = &Grant{Name: "a", Series: id, Key: fmt.Sprint(h.random.Uint64()), Count: 2}
	}
	switch r := h.try(cmd); {
	case id.Period < h.floor() && errors.Is(r.Err, ids.ErrConflict):
	case h.Archive().On() && errors.Is(r.Err, ids.ErrUnavailable), r.Err == nil && r.From == r.To:
	case r.Err != nil || r.From < h.issued[id] || h.mode == ids.Gapless && r.From != h.issued[id]:
		h.t.Fatalf("%v got [%d, %d), %v, after it had come to %d", id, r.From, r.To, r.Err, h.issued[id])
	default:
		h.issued[id], h.taken = r.To, h.taken+r.To-r.From
	}
}

// wantRecovered checks a state that a recovery has made from one with that floor. It gives a
// gapless sequence its books, and releases it.
func (h *history) wantRecovered(floor ids.Date) {
	h.t.Helper()
	if h.wantSeriesCounted(); h.floor() < floor {
		h.t.Fatalf("the floor fell from %v to %v", floor, h.floor())
	}
	for id, issued := range h.issued {
		switch s, series, err := h.Series("a", id); {
		case id.Period < h.floor():
		case err != nil || series.Held != (h.mode == ids.Gapless) || s.Mark < series.Mark:
			h.t.Fatalf("%v is %+v under the mark %d, %v", id, series, s.Mark, err)
		case series.Held:
			h.commit(&Raise{Name: "a", Series: id, To: s.Value(issued)})
		case series.Mark < issued:
			h.t.Fatalf("%v goes on from %d, and had come to %d", id, series.Mark, issued)
		}
	}
	h.commit(&ReleaseHold{Name: "a"})
}

func TestNoSeriesRepeatsAfterARestoreFromTheArchive(t *testing.T) {
	forEachHistory(t, func(h *history) {
		h.live(5, false)
		h.archived = withArchive(h.machine)
		for range 3 {
			h.live(15, true)
			h.store() // which checks that the records add up to the state
			state, floor := h.recovered(nil), h.floor()
			h.live(15, false) // the old cluster goes on, cut off from the archive
			h.check(h.restore(state))
			h.commit(&Open{})
			h.wantRecovered(floor)
		}
	})
}

func TestNoSeriesRepeatsAfterARestoreWithASkip(t *testing.T) {
	forEachHistory(t, func(h *history) {
		for range 3 {
			h.live(h.random.IntN(10), false)
			backup, floor, before := h.backUp(), h.floor(), maps.Clone(h.issued)
			saved := h.clone()
			h.live(30, false)
			// The least skip that is right is what the busiest series has reserved since.
			var skip ids.Position
			for id, issued := range h.issued {
				if _, series, _ := saved.Series("a", id); issued != before[id] && h.mode != ids.Gapless {
					skip = max(skip, issued-min(series.Mark, issued))
				}
			}
			h.recoverFrom(backup, skip)
			h.wantRecovered(floor)
		}
	})
}

func TestNoSeriesRepeatsAfterAMerge(t *testing.T) {
	forEachHistory(t, func(h *history) {
		for range 2 {
			h.live(5, false)
			other := &history{archived: &archived{machine: h.clone()}, random: h.random, mode: h.mode, issued: maps.Clone(h.issued)}
			other.now, other.uptime = h.now, h.uptime
			h.live(h.random.IntN(40), false)
			other.live(h.random.IntN(40), false)
			floor := max(h.floor(), other.floor())
			for id, issued := range other.issued {
				h.issued[id] = max(h.issued[id], issued)
			}
			h.now, h.uptime = max(h.now, other.now)+1, max(h.uptime, other.uptime)
			h.commit() // so the history with the latest entry may be the one with the lower floor
			h.resume(other.machine)
			h.wantRecovered(floor)
		}
		h.live(10, false)
	})
}

func TestASkipEndsWithTheNextPeriod(t *testing.T) {
	m := newMarchMachine(t, ids.Unique)
	m.commit(reserveIn("x", march2, 5))
	m.recoverFrom(m.backUp(), 100)
	m.wantSpan(reserveIn("x", march2, 1), 105, 106)
	m.wantSpan(reserveIn("y", march2, 1), 100, 101)
	m.wantSpan(reserveIn("x", march1, 1), 100, 101)
	m.wantSpan(reserveIn("x", march3, 1), 100, 101)
	m.wantSpan(reserveIn("x", 2027_03_04, 1), 0, 1)
}

func TestASkipOfSeriesNeverWraps(t *testing.T) {
	m := newMarchMachine(t, ids.Unique)
	m.commit(reserveIn("x", march2, 5))
	for range 3 {
		m.recoverFrom(m.backUp(), math.MaxUint64)
		for _, cmd := range []*Reserve{reserveIn("x", march2, 1), reserveIn("y", march2, 1), reserveIn("x", march3, 1)} {
			m.wantSpan(cmd, math.MaxInt64, math.MaxInt64)
		}
	}
}

func TestAMaxCannotFallBelowSeriesThatASkipHasMovedPastIt(t *testing.T) {
	m := newMarchMachine(t, ids.Unique)
	withMax := func(limit int64) *Update {
		def := m.sequences()["a"].Definition
		def.Max = limit
		return &Update{Definition: def}
	}
	m.commit(withMax(1000))
	m.recoverFrom(m.backUp(), 5000)
	m.commit(withMax(5010))
	if r := m.try(withMax(2000)); !errors.Is(r.Err, ids.ErrConflict) {
		t.Errorf("lowering the max gave %v", r.Err)
	}
	m.wantSpan(reserveIn("x", march2, 1), 5000, 5001)
}

func TestAHoldCoversEverySeriesUntilItIsReleased(t *testing.T) {
	m := newMarchMachine(t, ids.Gapless)
	m.commit(grantIn("x", march2, "old"), grantIn("y", march2, "old"))
	m.recoverFrom(m.backUp(), 0)
	m.closeOne("a")
	m.wantSpan(grantIn("x", march3, "old"), 0, 1)
	for _, id := range []ids.Series{in("x", march2), in("new", march2), in("x", 2099_01_01)} {
		m.wantRefused(grantIn(id.Scope, id.Period, "k"), ids.ErrConflict, "sequence release")
	}

	m.wantRefused(&Raise{Name: "a", Series: in("x", march2), To: 1}, ids.ErrConflict, "check the books again")
	m.commit(&Raise{Name: "a", Series: in("x", march2), To: 4})
	m.wantSpan(grantIn("x", march2, "k"), 3, 4)
	m.wantRefused(grantIn("y", march2, "k"), ids.ErrConflict, "is held")

	m.recoverFrom(m.backUp(), 0)
	m.wantRefused(grantIn("x", march2, "after the second"), ids.ErrConflict, "is held")
	m.commit(&ReleaseHold{Name: "a"}, &ReleaseHold{Name: "a"})
	m.wantSpan(grantIn("y", march2, "k"), 1, 2)
	m.wantSpan(grantIn("new", march2, "k"), 0, 1)
}

func TestBooksFreeSeriesThatTheBackupLacks(t *testing.T) {
	m := newMarchMachine(t, ids.Gapless)
	s := m.commit(grantIn("x", march2, "k"), grantIn("y", march2, "k")).Sequence
	backup := m.backUp()
	check := func(next map[ids.Series]ids.Position) (books Books, refused string) {
		for id, position := range next {
			books.Add(&s, id, position)
		}
		m.check(books.Check(bytes.NewReader(backup), m.now.Time(), func(_ string, _ ids.Series, why error) { refused += why.Error() }))
		return books, refused
	}
	for want, next := range map[string]map[ids.Series]ids.Position{
		"up to 1 as issued": {in("x", march2): 0},
		"closed for good":   {in("x", 2027_02_28): 1},
		"has not begun":     {in("x", 2027_03_04): 1},
		"limit of 3 scopes": {in("v", march2): 1, in("w", march2): 1},
	} {
		if _, refused := check(next); !strings.Contains(refused, want) {
			t.Errorf("%v gives %q, want %q", next, refused, want)
		}
	}

	next := map[ids.Series]ids.Position{in("x", march2): 7, in("z", march2): 8, in("x", march3): 9}
	r, refused := m.recovery(0), ""
	if r.Books, refused = check(next); refused != "" || r.Books.Unborn() != 2 {
		t.Fatalf("%d series are new, and the books are refused with %q", r.Books.Unborn(), refused)
	}
	var state bytes.Buffer
	m.check(Recover(bytes.NewReader(backup), &state, r))
	m.check(m.restore(state.Bytes()))
	m.wantSeriesCounted()
	for id, position := range next {
		m.wantSpan(grantIn(id.Scope, id.Period, fmt.Sprint(id)), position, position+1)
	}
	m.wantRefused(grantIn("y", march2, "new"), ids.ErrConflict, "is held")
	m.wantRefused(grantIn("y", march3, "new"), ids.ErrConflict, "is held")
}

func TestMergeAdoptsTheSeriesOfASequenceThatOneHistoryLacks(t *testing.T) {
	a, b := fork(t)
	b.commit(createDaily("a", ids.Unique), reserveIn("x", march1, 1), reserveIn("x", march2, 2), reserveIn("y", march2, 3))
	b.closeOne("a")
	m, _ := merge(a, b)
	m.wantSeriesCounted()
	m.wantRefused(reserveIn("x", march1, 1), ids.ErrConflict, "closed for good")
	m.wantSpan(reserveIn("y", march2, 1), 3, 4)
	for range m.Resetting() {
		return
	}
	t.Error("the leader would never close the sequence's periods")
}

func TestMergeGoesOnAboveEveryShardAndSeriesOfAnotherDefinition(t *testing.T) {
	a, b := fork(t)
	a.commit(create("c", ids.Unique), createDaily("a", ids.Unique))
	sharded := b.commit(createWith("c", func(d *ids.Definition) { d.Shards = 8 }), &Reserve{Name: "c", Count: 3}).Sequence
	b.commit(create("a", ids.Unique), &Reserve{Name: "a", Count: 50})
	m, notes := merge(a, b)
	if r := m.commit(&Reserve{Name: "c", Count: 1}); r.Sequence.Value(r.From) != sharded.Value(2)+8 {
		t.Errorf("the counter goes on with %d, after the 8 shards from %d", r.Sequence.Value(r.From), sharded.Value(2))
	}
	m.wantSpan(reserveIn("x", march1, 1), 50, 51)
	if !strings.Contains(notes, "check that its IDs cannot equal") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestMergeClosesWhatAnotherDefinitionHasClosed(t *testing.T) {
	a, b := fork(t)
	a.commit(createDaily("a", ids.Unique))
	later := createDaily("a", ids.Ordered)
	later.Floor = march2
	b.commit(later, reserveIn("x", march2, 5))
	m, _ := merge(a, b)
	if r := m.try(reserveIn("x", march1, 1)); !errors.Is(r.Err, ids.ErrConflict) {
		t.Errorf("a closed period gave [%d, %d), %v", r.From, r.To, r.Err)
	}
	m.wantSpan(reserveIn("x", march2, 1), 5, 6)
}

func TestALedgerExplainsWhatARecoveryHasSkippedInASeries(t *testing.T) {
	cmd := createDaily("a", ids.Gapless)
	cmd.Definition.Ledger = true
	cmd.Definition = cmd.Definition.WithDefaults()
	a := newArchived(t, cmd)
	a.commit(grantIn("x", march1, "trimmed"))
	a.store()
	l, err := a.Ledger("a")
	a.check(err)
	a.commit(new(l.Trim(Always.To)), grantIn("x", march1, "kept"))
	a.store()
	a.commit(grantIn("x", march1, "lost"), grantIn("x", march1, "lost too"))

	a.restoreFromRecords()
	a.store()
	a.commit(&Raise{Name: "a", Series: in("x", march1), To: 5}, grantIn("x", march1, "new"))
	scan, err := a.ScanLedger(l, Always)
	a.check(err)
	rows, err := scan.Rows("", 10)
	a.check(err)
	var got []string
	for _, row := range rows {
		got = append(got, fmt.Sprintf("%d %q %d", row.Number, row.Key, row.Skipped))
	}
	if want := `[2 "kept" 0 3 "" 2 5 "new" 0]`; fmt.Sprint(got) != want {
		t.Errorf("the rows are %v, want %v", got, want)
	}
}

func TestTheSkipSuggestedForSeriesIsThatOfOneSeriesInOnePeriod(t *testing.T) {
	m := newMarchMachine(t, ids.Unique)
	small := createDaily("a", ids.Unique).Definition
	small.Max, small.RangeSize, small.MaxRange = 999_999, 1, 100
	s := m.commit(&Update{Definition: small}).Sequence
	for range 10 {
		s = m.commit(reserveIn("x", march2, 100), reserveIn("y", march2, 100), reserveIn("z", march2, 100), reserveIn("x", march2, 0)).Sequence
		m.now += Millis(time.Hour.Milliseconds())
	}
	// Each series takes 2,400 a day, and the suggestion allows for ten times that.
	backup := m.now.Time()
	if skip := s.SuggestSkip(backup, backup.AddDate(0, 1, 0)); skip < 24_000 || skip > 25_000 {
		t.Errorf("a month after the backup the skip is %d", skip)
	}
}
