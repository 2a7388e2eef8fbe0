package rpc

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
)

// maxWarnings bounds the result of overlapWarnings.
const maxWarnings = 5

// overlapWarnings warns of other Snowflake sequences that can mint the same IDs as s.
func overlapWarnings(state *fsm.FSM, caller auth.Rights, s fsm.Sequence) (warnings []string) {
	if s.Kind != ids.Snowflake {
		return nil
	}
	own := mintable(s.Snowflake, s.Created.Time())
	for other := range state.All() {
		if other.Kind != ids.Snowflake || other.Name == s.Name {
			continue
		}
		if id, found := own.lowestShared(mintable(other.Snowflake, other.Created.Time())); found {
			other.Name = shownName(caller, other.Name)
			if warnings = append(warnings, overlapWarning(s, other, id)); len(warnings) == maxWarnings {
				break
			}
		}
	}
	return warnings
}

// overlapWarning describes an overlap that begins with id.
func overlapWarning(s, other fsm.Sequence, id int64) string {
	a, b := s.Snowflake, other.Snowflake
	if a.Layout == b.Layout {
		return fmt.Sprintf("sequence %q has the same layout and overlaps in workers %d-%d, so the two can issue the same ID: "+
			"if their IDs must differ, give each its own --workers", other.Name, max(a.FirstWorker, b.FirstWorker), min(a.LastWorker, b.LastWorker))
	}
	var from time.Time // when both have come as far as id
	for _, layout := range []ids.Layout{a.Layout, b.Layout} {
		if parts, _ := layout.Decode(id); layout.Time(parts.Tick).After(from) {
			from = layout.Time(parts.Tick)
		}
	}
	return fmt.Sprintf("sequence %q has another layout, yet from %s on the two can issue the same ID, such as %d: "+
		"if their IDs must differ, give both the same fields below time, and each its own --workers", other.Name, from.Format(time.DateOnly), id)
}

// pattern is the set of the numbers that have the bits of value wherever mask is set. value has
// no other bits, so it is the lowest of them.
type pattern struct{ mask, value int64 }

// and returns the numbers that are in both p and q, if there are any.
func (p pattern) and(q pattern) (both pattern, ok bool) {
	return pattern{p.mask | q.mask, p.value | q.value}, (p.value^q.value)&p.mask&q.mask == 0
}

// patternsOf divides the numbers from first to last, which are not negative, into aligned blocks,
// in rising order. There are at most two for each bit.
func patternsOf(first, last int64) (patterns []pattern) {
	for at := uint64(first); at <= uint64(last); {
		size := uint64(1) << min(bits.TrailingZeros64(at), bits.Len64(uint64(last)-at+1)-1)
		patterns = append(patterns, pattern{mask: ^int64(size - 1), value: int64(at)})
		at += size
	}
	return patterns
}

// idSet is the IDs from first to last that fit one of the patterns.
type idSet struct {
	first, last int64
	patterns    []pattern
}

// mintable returns all the IDs that a sequence can mint from a time until its layout ends. Time
// is the highest field, so it bounds the IDs. Epochs and ticks decide nothing else: a sequence that
// is behind another comes to the other's IDs later.
func mintable(s ids.SnowflakeSettings, from time.Time) idSet {
	l := s.Layout
	set := idSet{
		first: l.Encode(ids.Parts{Tick: min(max(l.TickAt(from), 0), l.Ticks()-1)}),
		last:  l.Encode(ids.Parts{Tick: l.Ticks() - 1, Worker: -1, Sequence: -1, Rollback: -1}),
	}
	rollback := int64(-1) // only one policy ever changes that field from 0
	if s.ClockPolicy == ids.ClockBits {
		rollback = 0
	}
	for _, workers := range patternsOf(int64(s.FirstWorker), int64(s.LastWorker)) {
		set.patterns = append(set.patterns, pattern{
			mask:  l.Encode(ids.Parts{Worker: ids.Worker(workers.mask), Rollback: rollback}),
			value: l.Encode(ids.Parts{Worker: ids.Worker(workers.value)}),
		})
	}
	return set
}

// lowestShared returns the lowest ID that is in both sets.
func (s idSet) lowestShared(other idSet) (id int64, found bool) {
	var shared []pattern
	for _, p := range s.patterns {
		for _, q := range other.patterns {
			if both, ok := p.and(q); ok {
				shared = append(shared, both)
			}
		}
	}
	for _, block := range patternsOf(max(s.first, other.first), min(s.last, other.last)) {
		for _, p := range shared {
			if both, ok := p.and(block); ok && (!found || both.value < id) {
				id, found = both.value, true
			}
		}
		if found {
			break
		}
	}
	return id, found
}
