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

// audit checks each answer of a rig against what has been reserved for its window.
type audit struct {
	*rig
	line []*waiter
	// floor is past every position that was handed out, raised over or lost.
	floor ids.Position
	// foreign are the spans that were reserved for another window.
	foreign [][2]ids.Position
}

func (a *audit) collect() {
	a.line = slices.DeleteFunc(a.line, func(wait *waiter) bool {
		if len(wait.result) == 0 {
			return wait.gone.Load()
		}
		a.check(wait.request, <-wait.result)
		return true
	})
	if len(a.line) > 0 && a.proposed == nil {
		a.t.Fatalf("%d requests wait for no extension", len(a.line))
	}
}

func (a *audit) check(req Request, got Result) {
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

func (a *audit) step(random *rand.Rand) {
	amount := func() int64 { return 1 + random.Int64N(1<<random.IntN(13)) }
	switch n, left := random.IntN(100), a.state.Capacity()-a.state.Mark; {
	case n < 55:
		a.line = append(a.line, a.ask(Request{Count: amount(), Seen: a.floor, Refill: n < 10}))
	case n < 80 && a.proposed != nil:
		a.commit()
	case n < 80:
	case n < 86 && len(a.line) > 0:
		a.line[random.IntN(len(a.line))].gone.Store(true)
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
		a.line, a.floor = nil, a.state.Mark
	}
}

func TestWindowHandsOutOnlyItsOwnAndOnlyOnce(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			a := audit{rig: newRig(t, []int64{small, 1 << 26, large, large}[seed%4])}
			if seed%4 == 3 {
				a.commitRaise(large - 30_000)
			}
			// The bubble's clock stands still, which fixes the size of each extension.
			synctest.Test(t, func(t *testing.T) {
				a.t = t
				for range 400 {
					a.step(random)
					a.collect()
				}
				for commits := 0; len(a.line) > 0; commits++ {
					if commits == 3 {
						t.Fatalf("%d requests still wait", len(a.line))
					}
					a.commit()
					a.collect()
				}
			})
		})
	}
}
