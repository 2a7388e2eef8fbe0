package node

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/idraft/idraft/fsm"
)

const (
	// maxLabelled bounds the sequences that get series of their own.
	maxLabelled = 100
	// smallTable is scanned at every scrape.
	smallTable = 1000
	// scanRest is how many times the length of a scan its result is reused, so
	// that scrapes of a large table take a small share of one core.
	scanRest = 100
)

// sequenceCollector exports the sequences that have used the largest share of
// their values.
type sequenceCollector struct {
	state                *fsm.FSM
	now                  func() time.Time
	count, used, exhaust *prometheus.Desc

	mu         sync.Mutex
	fullest    []fsm.Sequence
	live       int
	validUntil time.Time
}

func newSequenceCollector(state *fsm.FSM, now func() time.Time) *sequenceCollector {
	label := []string{"sequence"}
	return &sequenceCollector{
		state:   state,
		now:     now,
		count:   prometheus.NewDesc("idraft_sequences", "Sequences that exist.", nil, nil),
		used:    prometheus.NewDesc("idraft_sequence_used_ratio", "Share of its values that a sequence has used, for the 100 fullest.", label, nil),
		exhaust: prometheus.NewDesc("idraft_sequence_exhaust_timestamp_seconds", "When one of those will run out at its recent rate.", label, nil),
	}
}

func (c *sequenceCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.count
	out <- c.used
	out <- c.exhaust
}

func (c *sequenceCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start := time.Now(); start.After(c.validUntil) {
		c.scan()
		if c.live > smallTable {
			c.validUntil = start.Add(scanRest * time.Since(start))
		}
	}
	out <- prometheus.MustNewConstMetric(c.count, prometheus.GaugeValue, float64(c.live))
	for _, s := range c.fullest {
		out <- prometheus.MustNewConstMetric(c.used, prometheus.GaugeValue, s.Used(c.now()), s.Name)
		if at, ok := s.ExhaustTime(c.now()); ok {
			out <- prometheus.MustNewConstMetric(c.exhaust, prometheus.GaugeValue, float64(at.Unix()), s.Name)
		}
	}
}

func (c *sequenceCollector) scan() {
	now := c.now()
	trim := func() {
		slices.SortStableFunc(c.fullest, func(a, b fsm.Sequence) int { return cmp.Compare(b.Used(now), a.Used(now)) })
		c.fullest = c.fullest[:min(len(c.fullest), maxLabelled)]
	}
	c.fullest, c.live = nil, 0
	for s := range c.state.All() {
		c.live++
		if len(c.fullest) >= maxLabelled && s.Used(now) <= c.fullest[maxLabelled-1].Used(now) {
			continue
		}
		if c.fullest = append(c.fullest, s); len(c.fullest)%maxLabelled == 0 {
			trim()
		}
	}
	trim()
}
