package report

import (
	"math"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// The series of the charts.
const (
	buffered = iota
	unique
	ordered
	gapless
	unanswered
	seriesCount
)

const (
	maxBuckets = 360
	// minBucket keeps a short run from turning into noise.
	minBucket = 100 * time.Millisecond
	// Latencies are binned from 1ns to 1000s, each within 5%.
	binsPerDecade = 24
	bins          = 12 * binsPerDecade
)

// bucket holds the calls of one series that ended in one stretch of time.
type bucket struct {
	calls   int
	latency [bins]uint32
}

func (b *bucket) add(latency time.Duration) {
	b.calls++
	b.latency[min(int(math.Log10(float64(max(latency, 1)))*binsPerDecade), bins-1)]++
}

// quantile is in nanoseconds, and 0 for an empty bucket.
func (b *bucket) quantile(q float64) float64 {
	rank := int(math.Ceil(q * float64(b.calls)))
	for bin, n := range b.latency {
		if rank -= int(n); n > 0 && rank <= 0 {
			return math.Pow(10, (float64(bin)+0.5)/binsPerDecade)
		}
	}
	return 0
}

type measures struct {
	// span is the length of the time axis, and width that of a bucket.
	span, width time.Duration
	// series is nil where there was no call.
	series  [seriesCount][]bucket
	service *service
}

func measure(h *history.History) *measures {
	span := h.Duration
	for _, f := range h.Faults {
		span = max(span, f.End)
	}
	for i := range h.Ops {
		span = max(span, h.Ops[i].End)
	}
	if span <= 0 {
		span = time.Second
	}
	n := min(max(span/minBucket, 1), maxBuckets)
	m := &measures{span: span, width: span/n + 1, service: newService(span, h.Duration)}
	for _, op := range h.Ops {
		if op.Call != history.Take && op.Call != history.Next {
			continue
		}
		s, end := seriesOf(h, op), max(op.End, 0)
		if s == ordered || s == gapless {
			m.service.add(end, op.Outcome == history.OK)
		}
		if op.Outcome != history.OK {
			s = unanswered
		}
		if m.series[s] == nil {
			m.series[s] = make([]bucket, n)
		}
		m.series[s][end/m.width].add(op.End - op.Start)
	}
	return m
}

func seriesOf(h *history.History, op history.Op) int {
	switch mode := h.Sequences[op.Sequence].Mode; {
	case mode == ids.Ordered:
		return ordered
	case mode == ids.Gapless:
		return gapless
	case op.Call == history.Next && h.Clients[op.Client].Buffered:
		return buffered
	default:
		return unique
	}
}
