package bench

import (
	"math"
	"math/bits"
	"time"
)

// stepBits divides each power of two into 64 buckets.
const stepBits = 6

// histogram counts durations in buckets of bounded relative width.
type histogram struct {
	total   int64
	max     time.Duration
	buckets [(64 - stepBits) << stepBits]int64
}

func (h *histogram) add(d time.Duration) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-stepBits-1, 0)
	h.buckets[shift<<stepBits+int(d>>shift)]++
	h.total++
	h.max = max(h.max, d)
}

func (h *histogram) merge(other *histogram) {
	for i := range h.buckets {
		h.buckets[i] += other.buckets[i]
	}
	h.total += other.total
	h.max = max(h.max, other.max)
}

// quantile answers with the top of a bucket, so that it never flatters.
func (h *histogram) quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.total)))
	for i := range h.buckets {
		if rank -= h.buckets[i]; rank <= 0 {
			shift := max(i>>stepBits-1, 0)
			return min(time.Duration(i-shift<<stepBits+1)<<shift-1, h.max)
		}
	}
	return h.max
}
