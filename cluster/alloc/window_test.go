package alloc

import (
	"cmp"
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// fixture is a window over a fake log, which commits only when the test says so.
type fixture struct {
	*window
	t     *testing.T
	state fsm.Sequence
	// proposed is the extension in flight, and applied takes its result.
	proposed *fsm.Reserve
	applied  func(fsm.Result)
	onFail   func(error)
	// limit is the ceiling, unless it is 0, and wanted is where the window has asked to have it.
	// record ends when the archive has stored the next record.
	limit, wanted ids.Position
	record        context.Context
}

// newFixture opens a window on the values 0 to last, so that each equals its position.
func newFixture(t *testing.T, last int64) *fixture {
	r := &fixture{t: t, state: fsm.Sequence{Definition: ids.DefineCounter("s")}, onFail: func(err error) { t.Fatal(err) }}
	r.state.Start, r.state.Max, r.state.RangeSize = 0, last, 10
	r.failOver()
	return r
}

const (
	// small is a sequence too short for anything to be reserved ahead.
	small = 999
	large = math.MaxInt64
)

// failOver replaces the window, as a new leader would. An extension in flight is
// committed, but the old window never gets its result.
func (r *fixture) failOver() {
	if r.proposed != nil {
		r.applied = func(fsm.Result) {}
		r.commit()
	}
	reserve := func(cmd *fsm.Reserve, applied func(fsm.Result)) {
		if r.proposed != nil {
			r.t.Fatal("two extensions are in flight")
		}
		r.proposed, r.applied = cmd, applied
	}
	var err error
	r.window, err = newWindow(&r.state, &host{reserve: reserve, archive: r, failNode: func(err error) { r.onFail(err) }, began: time.Now()})
	must.Succeed(r.t, err)
}

func (r *fixture) Ceiling(string, ids.Date) ids.Position { return cmp.Or(r.limit, math.MaxUint64) }

func (r *fixture) Lift(_ string, _ ids.Date, to ids.Position) context.Context {
	r.wanted = to
	return r.record
}

// commit applies the extension in flight.
func (r *fixture) commit() {
	r.t.Helper()
	if r.proposed == nil {
		r.t.Fatal("no extension is in flight")
	}
	from := r.state.Mark
	r.state.Mark += min(r.proposed.Count, r.state.Capacity()-from)
	if r.state.Mark > r.Ceiling("", 0) {
		r.t.Fatalf("the window has asked for values up to %d, past the ceiling", r.state.Mark)
	}
	r.proposed = nil
	r.applied(fsm.Result{From: from, To: r.state.Mark})
}

func (r *fixture) commitRaise(floor ids.Position) {
	r.state.Mark = max(r.state.Mark, floor)
	r.raise(floor)
}

func (r *fixture) commitMax(last int64) {
	r.state.Max = last
	r.redefine(new(r.state.Definition))
}

// ask returns a waiter even for a request that is answered at once.
func (r *fixture) ask(req Request) *waiter {
	result, wait := r.take(req)
	if wait == nil {
		wait = &waiter{request: req, result: make(chan Result, 1)}
		wait.result <- result
	}
	return wait
}

// serve asks, and commits for as long as the request waits.
func (r *fixture) serve(req Request) *waiter {
	r.t.Helper()
	wait := r.ask(req)
	for len(wait.result) == 0 {
		r.commit()
	}
	return wait
}

func (r *fixture) answer(wait *waiter) Result {
	r.t.Helper()
	if len(wait.result) == 0 {
		r.t.Fatalf("%+v is still waiting", wait.request)
	}
	return <-wait.result
}

func (r *fixture) wantRange(wait *waiter, first, count int64) {
	r.t.Helper()
	want := Result{Range: ids.Range{First: first, Count: count, Increment: 1}, Seen: ids.Position(first) + ids.Position(count)}
	if got := r.answer(wait); got != want {
		r.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func (r *fixture) wantRefused(wait *waiter, reason ids.Reason) {
	r.t.Helper()
	if got := r.answer(wait); !errors.Is(got.Err, reason) {
		r.t.Fatalf("got %+v, want %q", got, reason)
	}
}

func (r *fixture) wantWaiting(wait *waiter) {
	r.t.Helper()
	if len(wait.result) > 0 {
		r.t.Fatalf("%+v got %+v", wait.request, <-wait.result)
	}
}

func TestColdWindowWaitsAndThenServesFromMemory(t *testing.T) {
	r := newFixture(t, large)
	first := r.ask(Request{Count: 1})
	r.wantWaiting(first)
	r.commit()
	r.wantRange(first, 0, 1)
	r.wantRange(r.ask(Request{}), 1, 10)
	if r.proposed != nil {
		t.Errorf("a nearly full window proposed %+v", r.proposed)
	}
}

func TestWindowIsExtendedBeforeItRunsOut(t *testing.T) {
	r := newFixture(t, large)
	r.serve(Request{Count: 1})
	r.wantRange(r.ask(Request{Count: 600}), 1, 600)
	r.wantRange(r.ask(Request{Count: 1}), 601, 1)
	r.commit()
	r.wantRange(r.ask(Request{Count: 1000}), 602, 1000)
}

func TestWaitersShareAnExtension(t *testing.T) {
	r := newFixture(t, small)
	var line []*waiter
	for range 1000 {
		line = append(line, r.ask(Request{Count: 1}))
	}
	r.commit() // proposed for the first alone
	r.commit()
	for i, wait := range line {
		r.wantRange(wait, int64(i), 1)
	}
}

func TestLargeRequestIsExactAndNotOvertaken(t *testing.T) {
	r := newFixture(t, large)
	r.serve(Request{Count: 1})
	big, little := r.ask(Request{Count: 5_000_000}), r.ask(Request{Count: 1})
	r.wantWaiting(little)
	r.commit()
	r.wantRange(big, 1, 5_000_000)
	r.wantRange(little, 5_000_001, 1)
}

func TestRaise(t *testing.T) {
	for floor, next := range map[ids.Position]int64{0: 5, 5: 5, 6: 6, 300: 300, 1005: 1005, 50_000: 50_000} {
		r := newFixture(t, large)
		r.serve(Request{Count: 5}) // leaves [5, 1005)
		r.commitRaise(floor)
		r.wantRange(r.serve(Request{Count: 1}), next, 1)
	}
}

func TestRaiseWithAnExtensionInFlight(t *testing.T) {
	for _, floor := range []int64{700, 1500, 50_000} {
		for _, raiseFirst := range []bool{true, false} {
			r := newFixture(t, large)
			r.serve(Request{Count: 1})
			r.ask(Request{Count: 600})
			if !raiseFirst {
				r.commit()
			}
			r.commitRaise(ids.Position(floor))
			wait := r.ask(Request{Count: 2})
			if r.proposed != nil {
				r.commit()
			}
			r.wantRange(wait, floor, 2)
		}
	}
}

func TestRemainderThatDoesNotAdjoinIsDropped(t *testing.T) {
	r := newFixture(t, large)
	r.serve(Request{Count: 1})
	wait := r.ask(Request{Count: 2000})
	r.state.Mark = 9000 // reserved for another window
	r.commit()
	r.wantRange(r.serve(Request{Count: 1}), 11_000, 1)
	r.wantRange(wait, 9000, 2000)
}

func TestAbandonedWaitersTakeNothing(t *testing.T) {
	r := newFixture(t, small)
	line := []*waiter{r.ask(Request{Count: 1}), r.ask(Request{Count: 2}), r.ask(Request{Count: 500}), r.ask(Request{Count: 3})}
	line[0].abandoned.Store(true)
	line[2].abandoned.Store(true)
	r.commit()
	r.commit()
	r.wantRange(line[1], 0, 2)
	r.wantRange(line[3], 2, 3)
	if r.state.Mark != 5 {
		t.Errorf("reserved %d values for requests of 5", r.state.Mark)
	}
}

// The first waiter may be abandoned after update has found that it does not fit, and
// before extendIfLow counts it. An extension must still follow, since nothing else wakes
// the waiters behind it.
func TestWaitersAreServedThoughTheFirstIsAbandonedAtTheLastMoment(t *testing.T) {
	r := newFixture(t, small)
	r.state.Mark, r.end = 5, 5
	head := &waiter{request: Request{Count: 6}}
	head.abandoned.Store(true)
	r.ensurePending().waiters = []*waiter{head}
	r.extendIfLow()
	r.wantRange(r.serve(Request{Count: 1}), 0, 1)
}

func TestLastIDIsIssuedAndThenNoMore(t *testing.T) {
	for _, last := range []int64{small, large} {
		r := newFixture(t, last)
		r.commitRaise(ids.Position(last - 2))
		two, tooMany, one := r.ask(Request{Count: 2}), r.ask(Request{Count: 2}), r.serve(Request{Count: 1})
		r.wantRange(two, last-2, 2)
		r.wantRefused(tooMany, ids.ErrExhausted)
		r.wantRange(one, last, 1)
		r.wantRefused(r.ask(Request{Count: 1}), ids.ErrExhausted)
		r.wantRefused(r.ask(Request{Refill: true}), ids.ErrExhausted)
		if r.proposed != nil {
			t.Errorf("an exhausted window proposed %+v", r.proposed)
		}
	}
}

func TestChangedMaxReachesWaiters(t *testing.T) {
	r := newFixture(t, small)
	wait := r.ask(Request{Count: 100})
	r.commitMax(49)
	r.wantRefused(wait, ids.ErrExhausted)
	r.commitMax(small)
	r.wantRange(r.serve(Request{Count: 100}), 0, 100)

	replaced := r.state.Definition
	replaced.Max = 49
	r.redefine(&replaced)
	r.wantRange(r.serve(Request{Count: 1}), 100, 1)
}

func TestMaxCanBeLoweredToTheEndOfTheWindow(t *testing.T) {
	r := newFixture(t, small)
	r.serve(Request{Count: 10})
	r.commitMax(9)
	r.wantRefused(r.ask(Request{Count: 1}), ids.ErrExhausted)
}

func TestClosedWindowRefusesEveryone(t *testing.T) {
	for _, end := range []func(*fixture){
		func(r *fixture) { r.close(fsm.ErrDeleted("s")); r.commit() },
		func(r *fixture) { r.proposed = nil; r.applied(fsm.Result{Err: fsm.ErrDeleted("s")}) },
	} {
		r := newFixture(t, large)
		r.serve(Request{Count: 1})
		wait := r.ask(Request{Count: 5000})
		end(r)
		r.wantRefused(wait, ids.ErrNotFound)
		r.wantRefused(r.ask(Request{Count: 1}), ids.ErrNotFound)
		if r.proposed != nil {
			t.Errorf("a closed window proposed %+v", r.proposed)
		}
	}
}

func TestBadCountTakesNothing(t *testing.T) {
	r := newFixture(t, large)
	for _, req := range []Request{{Count: -1}, {Count: math.MinInt64}, {Count: r.state.MaxRange + 1}, {Count: -1, Refill: true}} {
		r.wantRefused(r.serve(req), ids.ErrInvalid)
	}
	r.wantRange(r.serve(Request{Count: 1}), 0, 1)
}

func TestRefillIsShortened(t *testing.T) {
	for name, test := range map[string]struct{ last, ask, want int64 }{
		"not at all":        {large, 50_000, 50_000},
		"to the max range":  {large, math.MaxInt64, 10_000_000},
		"to a share":        {math.MaxInt32, 1_000_000, 1 << 15},
		"to one range":      {small, 500, 10},
		"to the last value": {0, 500, 1},
		"and never widened": {small, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, test.last)
			r.wantRange(r.serve(Request{Count: test.ask, Refill: true}), 0, test.want)
		})
	}
}

func TestClientAheadOfTheWindowIsRefused(t *testing.T) {
	r := newFixture(t, large)
	r.serve(Request{Count: 5})
	r.wantRefused(r.ask(Request{Count: 1, Seen: 6}), ids.ErrBackwards)
	r.wantRange(r.ask(Request{Count: 1, Seen: 5}), 5, 1)
}

func TestAMarkThatFellServesNothingAndStopsTheNode(t *testing.T) {
	r := newFixture(t, small)
	_, first := r.take(Request{Count: 10})
	r.commit()
	if got := <-first.result; got.Range.First != 0 || got.Err != nil {
		t.Fatalf("got %+v", got)
	}

	var cause error
	r.state.Mark, r.onFail = 0, func(err error) { cause = err }
	_, second := r.take(Request{Count: 10})
	r.commit()
	if got := <-second.result; !errors.Is(got.Err, ids.ErrUnavailable) || cause == nil {
		t.Errorf("got %+v, and the node was told %v", got, cause)
	}
}

func TestAMarkThatFellOnlyIntoTheUnusedPartStopsTheNode(t *testing.T) {
	r := newFixture(t, large)
	r.serve(Request{Count: 1})
	var cause error
	r.state.Mark, r.onFail = r.state.Mark-1, func(err error) { cause = err }
	r.wantRefused(r.serve(Request{Count: 5000}), ids.ErrUnavailable)
	if cause == nil {
		t.Error("the node was not told")
	}
}

func TestPlanFollowsDemand(t *testing.T) {
	for name, test := range map[string]struct {
		taken      ids.Position
		over       time.Duration
		rangeSize  int64
		left, want ids.Position
	}{
		"steady":       {10_000, time.Second, 1, large, 30_000},
		"burst":        {10_000, 0, 1, large, 160_000},
		"quiet":        {10_000, time.Hour, 1, large, 1000},
		"large ranges": {0, time.Second, 5000, large, 5000},
		"32 bits":      {1 << 30, time.Second, 1, 1 << 31, 1 << 15},
		"nearly spent": {10_000, time.Second, 1, 60_000, 0},
		"extremes":     {1 << 63, 0, large, 1 << 63, 1 << 47},
	} {
		d := demand{taken: test.taken, since: time.Minute}
		got := d.plan(d.since+test.over, ids.Definition{RangeSize: test.rangeSize}, test.left, math.MaxUint64)
		if got > test.want || got+1 < test.want || d.taken != 0 {
			t.Errorf("%s: planned %d, want %d; %d are still counted", name, got, test.want, d.taken)
		}
	}
}

func TestThousandFailoversSpareA32BitSequence(t *testing.T) {
	r := newFixture(t, math.MaxInt32)
	var issued ids.Position
	for range 1000 {
		// Each leader dies at the worst moment, just as it has asked for more.
		for served := 0; served < 100 || r.proposed == nil; served++ {
			if r.proposed != nil {
				r.commit()
			}
			issued += ids.Position(r.answer(r.serve(Request{Count: 1000})).Range.Count)
		}
		r.failOver()
	}
	if lost := float64(r.state.Mark-issued) / math.MaxInt32; lost > 0.03 {
		t.Errorf("the failovers cost %.1f%% of the sequence", 100*lost)
	}
}
