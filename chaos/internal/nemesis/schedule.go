package nemesis

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	minLength = 500 * time.Millisecond
	maxLength = 3 * time.Second
	// minLeaderLength is the shortest fault on a leader. It gives the other nodes, even
	// the one with long timers, time to elect a new one.
	minLeaderLength = 1500 * time.Millisecond
)

// plannedFault is one entry of a schedule. Its targets are chosen only when it starts,
// since they depend on which node leads by then.
type plannedFault struct {
	// at leaves out the time that solo faults take. Their length is 0.
	at, length time.Duration
	kind       string
	scope      scope
	// firstOfKind is set on the first fault of each kind, which avoids the variants
	// that may have no visible effect.
	firstOfKind bool
	// seed decides every other random choice of the fault.
	seed uint64
}

// schedule plans the faults of the named kinds, in order of time. It is a pure function
// of its arguments.
func schedule(seed uint64, duration time.Duration, names []string) []plannedFault {
	selected := slices.DeleteFunc(kinds(), func(k kind) bool { return !slices.Contains(names, k.name) })
	if len(selected) == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(seed, 0))
	plan, at := firstRound(random, duration, selected)

	// After the first round, bursts of two to four overlapping faults alternate with
	// calm periods in which the cluster can serve. Kinds are dealt from a shuffled
	// deck, so that none is left out for long.
	var deck []kind
	for {
		calm := at
		for range 2 + random.IntN(3) {
			if at+minLength > duration {
				return plan
			}
			if len(deck) == 0 {
				deck = shuffledDeck(random, selected)
			}
			s := plannedFault{at: at, kind: deck[0].name, scope: pick(random, deck[0].scopes...), seed: random.Uint64()}
			shortest := minLength
			if s.scope == leader {
				shortest = minLeaderLength
			}
			s.length = min(between(random, shortest, maxLength), duration-at)
			if deck[0].solo {
				s.length = 0
			}
			plan, deck = append(plan, s), deck[1:]
			calm = max(calm, at+s.length)
			at += between(random, 50*time.Millisecond, time.Second)
		}
		at = max(at, calm+between(random, 1500*time.Millisecond, 3*time.Second))
	}
}

// firstRound plans one fault of each kind, however short the run. Each fault that is
// not mild has a time slot to itself, so that it finds a live target and can be seen to
// take effect.
func firstRound(random *rand.Rand, duration time.Duration, selected []kind) (plan []plannedFault, end time.Duration) {
	slots := 0
	for _, k := range selected {
		if !k.mild && !k.solo {
			slots++
		}
	}
	at := min(duration/20, time.Second)
	slot := min((duration-2*at)/time.Duration(max(slots, 1)), maxLength)
	for _, k := range selected {
		s := plannedFault{at: at, length: slot, kind: k.name, scope: k.scopes[0], firstOfKind: true, seed: random.Uint64()}
		if k.solo {
			s.length, end = 0, max(end, at)
			plan = append(plan, s)
			continue
		}
		end = at + slot
		// A fault that is not mild lasts half its slot. A mild one shares the slot of
		// the next fault, and lasts all of it.
		if !k.mild {
			s.length, at = slot/2, end
		}
		plan = append(plan, s)
	}
	return plan, end
}

func shuffledDeck(random *rand.Rand, selected []kind) (deck []kind) {
	for _, k := range selected {
		deck = append(deck, slices.Repeat([]kind{k}, k.weight)...)
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return (low + time.Duration(random.Int64N(int64(high-low)))).Truncate(time.Millisecond)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
