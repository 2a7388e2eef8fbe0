package nemesis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// skewClocks skews the clocks of the targets, and of about half the clients.
func skewClocks(in injection) (string, func() bool) {
	return in.skew(randomSkew(in.random))
}

// jumpDate moves the clocks of a majority or more, and so cluster time, to another period. The first
// such fault jumps ahead by years, which must not close the present.
func jumpDate(in injection) (string, func() bool) {
	count, size, unit := pick(in.random, -1, 1)*(1+in.random.IntN(3)), day, "d"
	if in.random.IntN(2) == 0 || in.firstOfKind {
		size, unit = year, "y"
	}
	if in.firstOfKind {
		count = max(count, -count)
	}
	return in.skew(clock.Skew{Offset: time.Duration(count) * size}, fmt.Sprintf("jump %+d %s", count, unit))
}

func (in injection) skew(skew clock.Skew, detail string) (string, func() bool) {
	skew.Since = time.Now().Round(0)
	var undo []func()
	var acknowledged []func() bool
	for _, n := range in.targets {
		var seen func() bool
		undo = append(undo, in.skews.push(n, skew, func(next clock.Skew) {
			// Only the first call sets this fault's skew. A later one heals it.
			if answer := n.SetClock(next); seen == nil {
				seen = answer
			}
		}))
		acknowledged = append(acknowledged, seen)
	}
	for _, c := range in.load.Clocks() {
		if in.random.IntN(2) == 0 {
			undo = append(undo, in.skews.push(c, skew, c.Set))
		}
	}
	return fmt.Sprintf("%s on %s and %d of the clients", detail, in.describe(in.targets), len(undo)-len(in.targets)), func() bool {
		took := slices.ContainsFunc(acknowledged, func(seen func() bool) bool { return seen() })
		for _, pop := range undo {
			pop()
		}
		return took
	}
}

func randomSkew(random *rand.Rand) (clock.Skew, string) {
	type unit struct {
		size time.Duration
		name string
	}
	u := pick(random, unit{time.Millisecond, "ms"}, unit{time.Second, "s"}, unit{time.Minute, "min"},
		unit{time.Hour, "h"}, unit{day, "d"}, unit{year, "y"})
	count := pick(random, -1, 1) * (1 + random.IntN(50))
	size := time.Duration(count) * u.size
	switch random.IntN(4) {
	case 0:
		period := between(random, time.Millisecond, 100*time.Millisecond)
		return clock.Skew{Strobe: size, Period: period}, fmt.Sprintf("strobe %+d %s every %v", count, u.name, period)
	case 1:
		drift := pick(random, -2, -1, -0.5, -0.01, 0.01, 1, 100)
		return clock.Skew{Drift: drift}, fmt.Sprintf("drift %+g s/s", drift)
	default:
		return clock.Skew{Offset: size}, fmt.Sprintf("jump %+d %s", count, u.name)
	}
}

// skewStacks lets clock faults overlap. Each clock has a stack of skews, and follows
// the latest one that is not yet healed.
type skewStacks struct {
	mu     sync.Mutex
	stacks map[any][]*clock.Skew
}

// push applies skew to the clock of owner by calling set. pop removes it, and calls set
// with the latest skew that remains, if any, or else with true time.
func (s *skewStacks) push(owner any, skew clock.Skew, set func(clock.Skew)) (pop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stacks == nil {
		s.stacks = make(map[any][]*clock.Skew)
	}
	s.stacks[owner] = append(s.stacks[owner], &skew)
	set(skew)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		rest := slices.DeleteFunc(s.stacks[owner], func(other *clock.Skew) bool { return other == &skew })
		s.stacks[owner] = rest
		if len(rest) == 0 {
			set(clock.Skew{})
		} else {
			set(*rest[len(rest)-1])
		}
	}
}
