package alloc

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
)

var seeds = flag.Uint64("seeds", 200, "how many seeds the property test tries")

// checker takes random steps on a fixture, and checks each answer against what has been
// reserved for its window.
type checker struct {
	*fixture
	waiting []*waiter
	// floor is above every position that was handed out, skipped by a raise or lost in a
	// failover.
	floor ids.Position
	// foreign are the spans that were reserved for another window.
	foreign [][2]ids.Position
}

func (a *checker) collect() {
	a.waiting = slices.DeleteFunc(a.waiting, func(wait *waiter) bool {
		if len(wait.result) == 0 {
			return wait.abandoned.Load()
		}
		a.check(wait.request, <-wait.result)
		return true
	})
	if len(a.waiting) > 0 && a.proposed == nil {
		a.t.Fatalf("%d requests wait for no extension", len(a.waiting))
	}
}

func (a *checker) check(req Request, got Result) {
	if got.Err != nil {
		if !errors.Is(got.Err, ids.ErrExhausted) || !req.Refill && a.state.Capacity()-a.state.Mark >= ids.Position(req.Count) {
			a.t.Fatalf("%+v was refused at mark %d: %v", req, a.state.Mark, got.Err)
		}
		return
	}
	from, count := ids.Position(got.Range.First), got.Range.Count
	to := from + ids.Position(count)
	if from < a.floor || to > a.state.Mark || slices.ContainsFunc(a.foreign, func(s [2]ids.Position) bool { return from < s[1] && s[0] < to }) {
		a.t.Fatalf("handed out [%d, %d), but owns only [%d, %d) less %v", from, to, a.floor, a.state.Mark, a.foreign)
	}
	if count < 1 || count > req.Count || count < req.Count && !req.Refill {
		a.t.Fatalf("%+v got %d values", req, count)
	}
	a.floor = to
}

func (a *checker) step(random *rand.Rand) {
	amount := func() int64 { return 1 + random.Int64N(1<<random.IntN(13)) }
	switch n, left := random.IntN(100), a.state.Capacity()-a.state.Mark; {
	case n < 55:
		a.waiting = append(a.waiting, a.ask(Request{Count: amount(), Seen: a.floor, Refill: n < 10}))
	case n < 80 && a.proposed != nil:
		a.commit()
	case n < 80:
	case n < 86 && len(a.waiting) > 0:
		a.waiting[random.IntN(len(a.waiting))].abandoned.Store(true)
	case n < 92:
		floor := min(a.floor+ids.Position(amount()), a.state.Capacity()-1)
		a.floor = max(a.floor, floor)
		a.commitRaise(floor)
	case n < 95:
		from := a.state.Mark
		a.state.Mark += min(left, ids.Position(amount()))
		if a.state.Mark > from {
			a.foreign = append(a.foreign, [2]ids.Position{from, a.state.Mark})
		}
	case n < 98 && a.state.Max < large:
		a.commitMax(int64(a.state.Mark) + amount()<<random.IntN(20))
	default:
		a.failOver()
		a.waiting, a.floor = nil, a.state.Mark
	}
}

func TestWindowHandsOutOnlyItsOwnAndOnlyOnce(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			a := checker{fixture: newFixture(t, []int64{small, 1 << 26, large, large}[seed%4])}
			if seed%4 == 3 {
				a.commitRaise(large - 30_000)
			}
			// Virtual time stands still here, so the size of each extension is the same in
			// every run.
			synctest.Test(t, func(t *testing.T) {
				a.t = t
				for range 400 {
					a.step(random)
					a.collect()
				}
				for commits := 0; len(a.waiting) > 0; commits++ {
					if commits == 3 {
						t.Fatalf("%d requests still wait", len(a.waiting))
					}
					a.commit()
					a.collect()
				}
			})
		})
	}
}
