package bench

import (
	"cmp"
	"slices"

	"github.com/idraft/idraft/ids"
)

// maxSpans bounds the ledgers of all callers together, at 48 MB.
const maxSpans = 1 << 21

// span is the IDs from first to last of the sequence numbered space.
type span struct {
	space       int
	first, last int64
}

// hash decides whether a span is in the sample. It ignores the low six bits of first, so
// that two overlapping spans that start a few IDs apart are usually kept or dropped together.
func (s span) hash() uint64 {
	const golden = 0x9e3779b97f4a7c15
	h := (uint64(s.first>>6) + uint64(s.space)<<40 + 1) * golden
	return (h ^ h>>32) * golden >> 24
}

// ledger holds the IDs that one caller received, in bounded memory. Each time it
// fills, it halves the sample of spans that it keeps. The sample is chosen by a hash
// of the IDs and not by time, so all callers sample the same IDs, and a duplicate
// between two callers can still be found.
type ledger struct {
	spans   []span
	mask    uint64 // a span is kept if its hash has none of these bits
	repeats int64  // duplicates that have been counted and no longer show in spans
}

func newLedger(capacity int) ledger {
	return ledger{spans: make([]span, 0, max(capacity, 1))}
}

func (l *ledger) add(space int, r ids.Range) {
	if r.Increment == 1 && r.Count > 0 {
		l.keep(span{space, r.First, r.Last()})
		return
	}
	for i := range r.Count {
		l.keep(span{space, r.At(i), r.At(i)})
	}
}

func (l *ledger) keep(s span) {
	if n := len(l.spans); n > 0 {
		if last := &l.spans[n-1]; last.space == s.space && last.last == s.first-1 {
			last.last = s.last
			return
		}
	}
	for s.hash()&l.mask == 0 {
		if len(l.spans) < cap(l.spans) {
			l.spans = append(l.spans, s)
			return
		}
		l.shrink()
	}
}

// shrink makes room in a full ledger. It counts and merges the caller's own duplicates
// before it halves the sample: if a source is stuck on one ID, all spans have the same
// hash, and sampling could drop every one of them.
func (l *ledger) shrink() {
	var repeats int64
	l.spans, repeats = union(l.spans)
	l.repeats += repeats
	if len(l.spans) > cap(l.spans)/2 {
		l.mask = l.mask<<1 | 1
		l.spans = slices.DeleteFunc(l.spans, func(s span) bool { return s.hash()&l.mask != 0 })
	}
}

// duplicates counts each receipt of an ID after its first.
func duplicates(ledgers []*ledger) (count int64) {
	var all []span
	for _, l := range ledgers {
		all = append(all, l.spans...)
		count += l.repeats
	}
	_, repeats := union(all)
	return count + repeats
}

// union joins overlapping spans in place, and counts the IDs that this removes.
func union(spans []span) (joined []span, repeats int64) {
	slices.SortFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.space, b.space), cmp.Compare(a.first, b.first))
	})
	joined = spans[:0]
	for _, s := range spans {
		n := len(joined)
		if n == 0 || joined[n-1].space != s.space || joined[n-1].last < s.first {
			joined = append(joined, s)
			continue
		}
		last := &joined[n-1]
		repeats += min(s.last, last.last) - s.first + 1
		last.last = max(last.last, s.last)
	}
	return joined, repeats
}
