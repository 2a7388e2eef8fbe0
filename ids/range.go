package ids

import "iter"

// Range is Count IDs, from First upwards in steps of Increment.
type Range struct {
	First     int64
	Count     int64
	Increment int64
}

// At returns ID number i of the range, for 0 <= i < Count.
func (r Range) At(i int64) int64 { return r.First + i*r.Increment }

// Last returns the highest ID of the range.
func (r Range) Last() int64 { return r.At(r.Count - 1) }

// All yields the IDs in rising order.
func (r Range) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i := range r.Count {
			if !yield(r.At(i)) {
				return
			}
		}
	}
}
