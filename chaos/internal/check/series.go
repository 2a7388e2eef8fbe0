package check

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// counter is the part of a history that concerns one mark: that of a series, or of a whole
// sequence that has none. Its rules see only its own grants and advances.
type counter struct {
	*sequence
	series   ids.Series
	grants   []grant
	advances []*history.Op
}

// counters yields a counter for each series that has a grant.
func (s *sequence) counters() iter.Seq[*counter] {
	advances := map[ids.Series][]*history.Op{}
	for i := range s.ops {
		if op := &s.ops[i]; op.Call == history.Advance {
			advances[op.Series()] = append(advances[op.Series()], op)
		}
	}
	return func(yield func(*counter) bool) {
		type key struct {
			scope  history.Scope
			period ids.Date
		}
		for grants := range groupBy(s.grants, func(g *grant) key { return key{g.op.Scope, g.op.Period} }) {
			series := grants[0].op.Series()
			if !yield(&counter{sequence: s, series: series, grants: grants, advances: advances[series]}) {
				return
			}
		}
	}
}

// rightPeriod checks that a request with a date gets the period of that date. The calls of one
// key may differ in their dates, and any of them may be the one that took effect.
func rightPeriod(s *sequence) {
	for calls := range s.requests() {
		for i := range calls {
			op := &calls[i]
			explains := func(call history.Op) bool {
				return asksForIDs(&call) && call.Start <= op.End && (call.Date == 0 || s.Reset.Period(call.Date) == op.Period)
			}
			if gotIDs(op) && !slices.ContainsFunc(calls, explains) {
				s.violation("right-period", func() string { return fmt.Sprintf("%s when it asked for %v", s.got(op), op.Date) }, op)
			}
		}
	}
}

// staysClosed checks that once a period has been refused as closed, no new request gets that period
// or an earlier one. A unique sequence makes no such promise, since buffers and a deposed leader's
// window outlast the closing.
func staysClosed(s *sequence) {
	// earliest holds the first refusal of each period, between one loss of history and the next. The
	// floor is lost with the rest.
	type closing struct {
		period ids.Date
		era    int
	}
	restores := s.run.Restores()
	era := func(at time.Duration) (n int) {
		for n < len(restores) && restores[n].At <= at {
			n++
		}
		return n
	}
	earliest := map[closing]*history.Op{}
	for i := range s.ops {
		op := &s.ops[i]
		if op.Outcome != history.Closed || inTakeover(s.run, op.Start, op.End) {
			continue
		}
		if c := (closing{s.Reset.Period(op.Date), era(op.Start)}); earliest[c] == nil || op.End < earliest[c].End {
			earliest[c] = op
		}
	}
	refusals := slices.SortedFunc(maps.Values(earliest), func(a, b *history.Op) int { return int(a.Date) - int(b.Date) })
	for _, g := range s.grants {
		from, _ := slices.BinarySearchFunc(refusals, g.op.Period, func(op *history.Op, p ids.Date) int { return int(op.Date) - int(p) })
		for _, refusal := range refusals[from:] {
			if refusal.End < g.start && era(refusal.Start) == era(g.end) && !inTakeover(s.run, g.start, g.end) {
				s.violation("stays-closed", func() string {
					return fmt.Sprintf("%s found %v closed, and in a request that began %v after that, %s",
						s.client(refusal), refusal.Date, g.start-refusal.End, s.got(g.op))
				}, refusal, g.op)
				break
			}
		}
	}
}

// todayStaysOpen checks that the period of the true date is never refused as closed, nor a later one,
// however far ahead the clocks are.
func todayStaysOpen(s *sequence) {
	for i := range s.ops {
		if op := &s.ops[i]; op.Outcome == history.Closed && op.Today != 0 && op.Date >= s.Reset.Period(op.Today) {
			s.violation("today-open", func() string { return fmt.Sprintf("%s found %v closed on %v", s.client(op), op.Date, op.Today) }, op)
		}
	}
}

// inTakeover reports whether a span of time overlaps with a recovery from the archive, during which
// the lost cluster or the recovered one may answer.
func inTakeover(run *history.Run, start, end time.Duration) bool {
	t := run.Takeover
	return t != nil && t.Lost > 0 && end >= t.Lost && (t.Books == 0 || start < t.Books)
}

// periodEnds checks that a buffering client hands out no number of a period that has ended by its
// own clock.
func periodEnds(s *sequence) {
	for _, g := range s.grants {
		if op := g.op; op.Period < s.Reset.Period(op.Today) {
			s.violation("period-ended", func() string { return fmt.Sprintf("%s when its own clock had reached %v", s.got(op), op.Today) }, op)
		}
	}
}

// distinctTexts checks that no two grants have the same finished ID, whatever their series. The
// load's formats all show the whole series.
func distinctTexts(s *sequence) {
	seen := make(map[history.Digest]*history.Op, len(s.grants))
	for _, g := range s.grants {
		if g.op.Text == 0 {
			continue
		}
		if other := seen[g.op.Text]; other != nil {
			s.violation("distinct-text", func() string {
				return fmt.Sprintf("one finished ID was issued twice: %s and %s", s.got(other), s.got(g.op))
			}, other, g.op)
		}
		seen[g.op.Text] = g.op
	}
}

// rightShard checks that an ID taken with a shard key equals that key modulo the shards, and that
// each position of a counter issues one ID.
func rightShard(s *sequence) {
	for i, g := range s.grants {
		if key, ok := g.op.ShardKey.Get(); ok && g.first%s.Shards != key%s.Shards {
			s.violation("shard", func() string { return fmt.Sprintf("%s for shard key %d, with %d shards", s.got(g.op), key, s.Shards) }, g.op)
		}
		if i == 0 || s.Kind != ids.Counter {
			continue
		}
		// Equal IDs are left to noOverlap.
		if below := s.grants[i-1]; below.first != g.first && below.first/s.Shards == g.first/s.Shards {
			s.violation("shard", func() string {
				return fmt.Sprintf("one position issued two IDs: %s and %s", s.got(below.op), s.got(g.op))
			}, below.op, g.op)
		}
	}
}
