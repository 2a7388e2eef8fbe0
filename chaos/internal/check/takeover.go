package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// replaced reports whether op went to a site that a standby has replaced, or will.
func replaced(run *history.Run, op *history.Op) bool {
	return run.Takeover != nil && !run.Takeover.InPlace() && !run.Clients[op.Client].Standby
}

// takeoverNoticed checks that the nodes halted once they could read a record that their
// cluster never planned.
func takeoverNoticed(run *history.Run, r *Result) {
	if t := run.Takeover; t != nil && t.Reachable > 0 && t.Halted == 0 && run.Complete {
		r.violation("noticed", "", func() string {
			return fmt.Sprintf("from %v the cluster could read a record that it never planned, and not every node halted", inMillis(t.Reachable))
		})
	}
}

// takeoverExplains reports whether alarm is a right answer to a record in the archive. A
// standby site has no reason to halt.
func takeoverExplains(t *history.Takeover, alarm history.Alarm) bool {
	if t == nil || alarm.Claim != history.Halted || t.Reachable == 0 || alarm.At < t.Reachable {
		return false
	}
	if t.InPlace() {
		return t.Books == 0 || alarm.At < t.Books
	}
	return slices.Contains(t.Replaced, alarm.Node)
}

// archiveHalts checks that a replaced site issues nothing once it has halted, and that a
// cluster whose disks were put back issues nothing at all until it is adopted.
func archiveHalts(s *sequence) {
	t := s.run.Takeover
	if t == nil {
		return
	}
	for i := range s.ops {
		op := &s.ops[i]
		switch {
		case !gotIDs(op) || s.run.Clients[op.Client].Buffered:
		case replaced(s.run, op) && t.Halted > 0 && op.Start > t.Halted:
			s.violation("halted", func() string {
				return fmt.Sprintf("%s in a call that began %v after every node of the old site had halted", s.got(op), op.Start-t.Halted)
			}, op)
		case t.InPlace() && t.Lost > 0 && op.Start > t.Lost && (t.Began == 0 || op.End < t.Began):
			s.violation("halted", func() string {
				return s.got(op) + " from a cluster whose disks were put back, before it was adopted"
			}, op)
		}
	}
}

// heldUntilTheBooks checks that a recovered cluster grants no gapless request before it is
// given the next ID, and that a sequence is held at no other time. It may answer a request
// that is older than the recovery, since the archive may hold that key.
func heldUntilTheBooks(s *sequence) {
	t := s.run.Takeover
	if t == nil {
		t = new(history.Takeover)
	}
	for calls := range s.requests() {
		start := never
		for i := range calls {
			start = min(start, calls[i].Start)
		}
		for i := range calls {
			op := &calls[i]
			recovered := t.Began > 0 && op.End > t.Began && !replaced(s.run, op)
			isNew := t.InPlace() && start > t.Lost || t.Serving > 0 && start > t.Serving
			switch {
			case gotIDs(op) && recovered && isNew && (t.Books == 0 || op.End < t.Books):
				s.violation("held", func() string { return s.got(op) + " from a recovered cluster, before the books were read" }, op)
			case op.Outcome == history.Held && (!recovered || t.Released > 0 && op.Start > t.Released) && !awaitsRelease(s, op):
				s.violation("held", func() string { return s.client(op) + " found the sequence held, and no recovery explains that" }, op)
			}
		}
	}
}

// heldUntilReleased checks that after a restore or a resume, a gapless series grants no new request
// until it is advanced or its sequence released. A takeover is left to heldUntilTheBooks.
func heldUntilReleased(s *sequence) {
	if s.run.Takeover != nil {
		return
	}
	for _, r := range s.run.Restores() {
		freed := never
		for i := range s.ops {
			if op := &s.ops[i]; (op.Call == history.Advance || op.Call == history.Release) && op.End >= r.At {
				freed = min(freed, op.Start)
			}
		}
		for _, g := range s.grants {
			if g.start > r.At && g.end < freed {
				s.violation("held", func() string { return s.got(g.op) + " from a recovered cluster, before the books were read" }, g.op)
			}
		}
	}
}

// awaitsRelease reports whether op met the hold that a restore or a resume, even without an
// archive, puts on a gapless sequence with series.
func awaitsRelease(s *sequence, op *history.Op) bool {
	return s.HasSeries() && slices.ContainsFunc(s.run.Restores(), func(r history.Restore) bool {
		return r.At <= op.End && !slices.ContainsFunc(s.ops, func(release history.Op) bool {
			return release.Call == history.Release && release.Outcome == history.OK && release.Start >= r.At && release.End < op.Start
		})
	})
}

// aheadOfTheBooks reports whether the client of op may rightly be ahead of a gapless sequence
// that goes on from the books. A Go client notes an answer even if its caller has given up, and
// the books then lack that range.
func aheadOfTheBooks(s *sequence, op *history.Op) bool {
	gaveUpBefore := func(loss time.Duration) bool {
		return s.Mode == ids.Gapless && slices.ContainsFunc(s.ops, func(earlier history.Op) bool {
			return earlier.Client == op.Client && earlier.Scope == op.Scope && earlier.Outcome == history.Unknown && earlier.Start < loss
		})
	}
	if t := s.run.Takeover; t != nil {
		return t.InPlace() && t.Books > 0 && op.End >= t.Books && gaveUpBefore(t.Lost)
	}
	return s.HasSeries() && slices.ContainsFunc(s.run.Restores(), func(r history.Restore) bool { return op.End >= r.At && gaveUpBefore(r.At) })
}

// Sources names the ways in which a cluster issues IDs without a hold, each of which rests
// on ceilings in a way of its own.
var Sources = []string{"unique", "ordered", "scrambled", "leased Snowflake", "node-minted Snowflake", "unique series", "ordered series"}

// sourceOf returns the one of Sources from which op got its IDs. It returns "" if op shows
// nothing of the cluster, since its client may have taken the IDs long before.
func sourceOf(run *history.Run, op *history.Op) string {
	switch def, buffered := &run.Sequences[op.Sequence], run.Clients[op.Client].Buffered; {
	case !gotIDs(op):
		return ""
	case def.Kind == ids.Snowflake && buffered:
		return "leased Snowflake"
	case def.Kind == ids.Snowflake:
		return "node-minted Snowflake"
	case buffered:
		return ""
	case def.Kind == ids.Scrambled:
		return "scrambled"
	case def.HasSeries():
		return def.Mode.String() + " series"
	default:
		return def.Mode.String()
	}
}

// Sightings counts the calls that show what a takeover must show.
type Sightings struct {
	// Old counts, by source, the successes on the old site after the standby was restored.
	// Beside counts those on the standby before the old site could know of it.
	Old, Beside map[string]int
	// Held counts the refusals by held sequences, and After the successes once none was held,
	// by source and for "gapless" and "gapless series".
	Held  int
	After map[string]int
}

// Sight returns the sightings in a history that has a takeover.
func Sight(h *history.History) Sightings {
	t, seen := h.Takeover, Sightings{Old: map[string]int{}, Beside: map[string]int{}, After: map[string]int{}}
	for i := range h.Ops {
		op := &h.Ops[i]
		switch source := sourceOf(&h.Run, op); {
		case op.Outcome == history.Held:
			seen.Held++
		case source == "" || op.Start < t.Serving:
		case replaced(&h.Run, op):
			seen.Old[source]++
		case op.End < t.Reachable:
			seen.Beside[source]++
		case op.Start > t.Released:
			seen.After[source]++
		}
	}
	return seen
}

// takeoverShown makes a run inconclusive unless both sites issued IDs at one time, the hold
// was met, and the recovered cluster went on.
func takeoverShown(h *history.History, r *Result) {
	t := h.Takeover
	if t == nil {
		return
	}
	if t.Released == 0 {
		r.inconclusive("the recovery from the archive did not finish")
		return
	}
	seen := Sight(h)
	for _, source := range Sources {
		if !t.InPlace() && (seen.Old[source] == 0 || seen.Beside[source] == 0) {
			r.tooShort("the two sites were not both seen to issue %s IDs", source)
		}
	}
	if seen.Held == 0 {
		r.tooShort("no gapless sequence was seen to be held")
	}
	for _, source := range append([]string{"gapless", "gapless series"}, Sources...) {
		if seen.After[source] == 0 {
			r.tooShort("the recovered cluster was not seen to go on with %s IDs", source)
		}
	}
}
