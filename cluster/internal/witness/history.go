package witness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// maxSpans is how many terms a History keeps.
const maxSpans = 64

// Span is what is known of one term.
type Span struct {
	Term uint64 `json:"term"`
	// Leader names the process that led the term, or is empty if that is unknown. A member
	// that is put back may lead the same term again, but as another process.
	Leader string `json:"leader,omitempty"`
	// The entries from First to Last, both included, are committed and belong to this term.
	// The term may have more. Both are 0 if none is known.
	First uint64 `json:"first,omitempty"`
	Last  uint64 `json:"last,omitempty"`
}

// History is what is known of the latest terms, in order. One leader writes one log, so
// two logs that agree on their spans agree on their entries. Unlike a hash of the log, a
// History can be compared with one of any other length, long after the log was compacted.
type History []Span

// Merge returns all that h and other know. If they cannot both be true, the error says why.
func (h History) Merge(other History) (History, error) {
	all := slices.Concat(h, other)
	slices.SortStableFunc(all, func(a, b Span) int { return cmp.Compare(a.Term, b.Term) })
	var merged History
	for _, s := range all {
		if len(merged) == 0 || merged[len(merged)-1].Term != s.Term {
			merged = append(merged, s)
			continue
		}
		known := &merged[len(merged)-1]
		if !known.mayShareLeader(s) {
			return nil, fmt.Errorf("term %d had two leaders, %s and %s", s.Term, known.Leader, s.Leader)
		}
		known.Leader = cmp.Or(known.Leader, s.Leader)
		known.First, known.Last = min(cmp.Or(known.First, s.First), cmp.Or(s.First, known.First)), max(known.Last, s.Last)
	}
	// Terms never fall along a log.
	var earlier Span
	for _, s := range merged {
		if s.Last == 0 {
			continue
		}
		if s.First <= earlier.Last {
			return nil, fmt.Errorf("term %d committed log entry %d, although term %d had committed up to entry %d", s.Term, s.First, earlier.Term, earlier.Last)
		}
		earlier = s
	}
	return merged.newest(), nil
}

func (s Span) mayShareLeader(other Span) bool {
	return s.Leader == "" || other.Leader == "" || s.Leader == other.Leader
}

func (h History) newest() History { return h[max(0, len(h)-maxSpans):] }

// End returns the last entry that is known to be committed.
func (h History) End() disk.Position {
	for _, s := range slices.Backward(h) {
		if s.Last != 0 {
			return disk.Position{Term: s.Term, Index: s.Last}
		}
	}
	return disk.Position{}
}

// upTo returns the committed spans of a log that ends with the committed entry end.
func (h History) upTo(end disk.Position) (spans []Span) {
	last := Span{Term: end.Term, First: end.Index, Last: end.Index}
	for _, s := range h {
		if s.Term < end.Term && s.Last != 0 {
			spans = append(spans, s)
		} else if s.Term == end.Term {
			last.Leader = s.Leader
		}
	}
	return append(spans, last)
}
