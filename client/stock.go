package client

import (
	"slices"

	"github.com/idraft/idraft/ids"
)

// stock is a queue of rising ranges.
type stock struct {
	ranges []ids.Range
	count  int64
}

// push appends r, which lies above every ID held.
func (s *stock) push(r ids.Range) {
	s.count += r.Count
	if n := len(s.ranges); n > 0 && r.First-s.ranges[n-1].Last() == r.Increment {
		s.ranges[n-1].Count += r.Count
		return
	}
	s.ranges = append(s.ranges, r)
}

// peek returns the lowest IDs: up to limit, from one range. The stock must not be empty.
func (s *stock) peek(limit int64) ids.Range {
	r := s.ranges[0]
	r.Count = min(r.Count, limit)
	return r
}

// drop removes the lowest n IDs, which must lie in one range.
func (s *stock) drop(n int64) {
	s.count -= n
	if head := &s.ranges[0]; n < head.Count {
		head.First, head.Count = head.At(n), head.Count-n
		return
	}
	s.ranges = slices.Delete(s.ranges, 0, 1)
}

// pop moves the lowest len(out) IDs, which must be held, to out.
func (s *stock) pop(out []int64) {
	for len(out) > 0 {
		r := s.peek(int64(len(out)))
		list(out[:r.Count], r)
		s.drop(r.Count)
		out = out[r.Count:]
	}
}

// dropBelow drops the IDs that are lower than floor.
func (s *stock) dropBelow(floor int64) {
	for s.count > 0 && s.ranges[0].First < floor {
		head := s.ranges[0]
		s.drop(min(head.Count, (floor-head.First-1)/head.Increment+1))
	}
}
