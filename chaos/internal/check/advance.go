package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
)

// advanceHolds: a request that starts after an advance has returned gets at least its ID.
func advanceHolds(s *sequence) {
	var advances []*history.Op
	for i := range s.ops {
		if op := &s.ops[i]; op.Call == history.Advance && op.Outcome == history.OK {
			advances = append(advances, op)
		}
	}
	slices.SortFunc(advances, func(a, b *history.Op) int { return cmp.Compare(b.First, a.First) })

	// Of the advances to above g, earliest is the one that ended first.
	var earliest *history.Op
	for _, g := range slices.Backward(s.grants) {
		for ; len(advances) > 0 && advances[0].First > g.first; advances = advances[1:] {
			if earliest == nil || advances[0].End < earliest.End {
				earliest = advances[0]
			}
		}
		if earliest != nil && earliest.End < g.start {
			s.breach("advance", func() string {
				return fmt.Sprintf("%s advanced the sequence to %d, and in a call that began %v after that returned, %s",
					s.client(earliest), earliest.First, g.op.Start-earliest.End, s.got(g.op))
			}, earliest, g.op)
		}
	}
}
