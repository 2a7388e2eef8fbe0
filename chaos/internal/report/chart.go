package report

import (
	"fmt"
	"math"
	"strings"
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
	unsuccessful
	seriesCount
)

const (
	maxBuckets = 360
	// minBucket is the shortest bucket. Shorter ones would make a short run's curves
	// noisy.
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

// quantile returns the latency at quantile q in nanoseconds, or 0 for an empty bucket.
func (b *bucket) quantile(q float64) float64 {
	rank := int(math.Ceil(q * float64(b.calls)))
	for bin, n := range b.latency {
		if rank -= int(n); n > 0 && rank <= 0 {
			return math.Pow(10, (float64(bin)+0.5)/binsPerDecade)
		}
	}
	return 0
}

// measurements is what the charts and the outages need to know about the operations.
type measurements struct {
	// span is the length of the time axis, and width that of a bucket.
	span, width time.Duration
	// series has the buckets of each series, or nil for a series without a call.
	series    [seriesCount][]bucket
	successes *successLog
}

func measure(h *history.History) *measurements {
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
	m := &measurements{span: span, width: span/n + 1, successes: newSuccessLog(span, h.Duration)}
	for _, op := range h.Ops {
		// The load asks for closed periods and void keys on purpose, and their refusal is no outage.
		if op.Call != history.Take && op.Call != history.Next || op.Outcome == history.Closed || op.Outcome == history.Voided {
			continue
		}
		s, end := seriesOf(h, op), max(op.End, 0)
		if s == ordered || s == gapless {
			m.successes.add(end, op.Outcome == history.OK)
		}
		if op.Outcome != history.OK {
			s = unsuccessful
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

type chart struct {
	Title string
	Ticks []tick
	Lines []line
}

type line struct{ Name, Color, Path string }

func (m *measurements) charts() (legend []line, charts []chart) {
	styles := [seriesCount]line{
		buffered:     {Name: "buffered", Color: "#7c3aed"},
		unique:       {Name: "unique", Color: "#1668c7"},
		ordered:      {Name: "ordered", Color: "#0b8a5f"},
		gapless:      {Name: "gapless", Color: "#c2570c"},
		unsuccessful: {Name: "failed or unknown", Color: "#222222"},
	}
	var rates, p50, p99 []curve
	for s, buckets := range m.series {
		if buckets == nil {
			continue
		}
		legend = append(legend, styles[s])
		over := func(value func(*bucket) float64) curve {
			c := curve{line: styles[s]}
			for i := range buckets {
				c.values = append(c.values, value(&buckets[i]))
			}
			return c
		}
		rates = append(rates, over(func(b *bucket) float64 { return float64(b.calls) / m.width.Seconds() }))
		if s != unsuccessful {
			p50 = append(p50, over(func(b *bucket) float64 { return b.quantile(0.5) }))
			p99 = append(p99, over(func(b *bucket) float64 { return b.quantile(0.99) }))
		}
	}
	if len(rates) > 0 {
		charts = append(charts, plot("Throughput, operations per second", rates, true, func(v float64) string {
			if v < 1 {
				return fmt.Sprintf("%.1g", v)
			}
			return formatNumber(int64(v))
		}))
	}
	if len(p50) > 0 {
		label := func(ns float64) string { return formatDuration(time.Duration(ns)) }
		charts = append(charts, plot("Latency of successes, p50", p50, false, label), plot("Latency of successes, p99", p99, false, label))
	}
	return legend, charts
}

// curve has a value for each bucket: 0 where there was no call.
type curve struct {
	line
	values []float64
}

// plot draws curves on a logarithmic scale, since the series lie orders of magnitude
// apart. Such a scale has no 0. If floor is set, 0 is drawn on an extra line below the
// lowest decade; otherwise it leaves a gap in the curve.
func plot(title string, curves []curve, floor bool, label func(float64) string) chart {
	low, high := math.Inf(1), math.Inf(-1)
	for _, c := range curves {
		for _, v := range c.values {
			if v > 0 {
				low, high = min(low, math.Floor(math.Log10(v))), max(high, math.Floor(math.Log10(v))+1)
			}
		}
	}
	out, bottom := chart{Title: title}, low
	if floor {
		bottom -= 0.5
		out.Ticks = append(out.Ticks, tick{chartHeight, "0"})
	}
	y := func(exponent float64) float64 {
		return math.Round(10*chartHeight*(high-max(exponent, bottom))/(high-bottom)) / 10
	}
	for e := low; e <= high; e++ {
		out.Ticks = append(out.Ticks, tick{y(e), label(math.Pow10(int(e)))})
	}
	for _, c := range curves {
		var path strings.Builder
		for i, v := range c.values {
			x := plotWidth * (float64(i) + 0.5) / float64(len(c.values))
			switch {
			case v == 0 && !floor:
			case i == 0 || c.values[i-1] == 0 && !floor:
				// The empty stroke shows a lone value as a dot.
				fmt.Fprintf(&path, "M%.1f %gh0", x, y(math.Log10(v)))
			default:
				fmt.Fprintf(&path, "L%.1f %g", x, y(math.Log10(v)))
			}
		}
		c.Path = path.String()
		out.Lines = append(out.Lines, c.line)
	}
	return out
}
