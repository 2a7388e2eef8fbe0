package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/rpc/auth"
)

// routes returns the HTTP routes that a node serves in addition to the gateway's: probes
// and metrics.
func (n *Node) routes(metrics prometheus.Gatherer) map[string]http.Handler {
	return map[string]http.Handler{
		"GET /livez":   gateway.Probe(n.cluster.Err),
		"GET /readyz":  gateway.Probe(n.rpc.Ready),
		"GET /metrics": n.metricsHandler(metrics),
	}
}

// metricsHandler serves the metrics. Those that name sequences are shown only to a caller
// with a valid token, or to everyone if authorization is off. The others need no token,
// because a token may be impossible to check while there is no leader, which is when
// alerts matter most.
func (n *Node) metricsHandler(public prometheus.Gatherer) http.HandlerFunc {
	perSequence := prometheus.NewRegistry()
	perSequence.MustRegister(newSequenceCollector(n.cluster.State(), n.cfg.Now))
	some, all := gateway.Metrics(public), gateway.Metrics(prometheus.Gatherers{public, perSequence})
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		token := auth.Bearer(r.Header.Get("Authorization"))
		switch rights, err := n.rpc.Identify(ctx, token); {
		case err == nil && !rights.Anonymous:
			all.ServeHTTP(w, r)
		case token != "" && errors.Is(err, ids.ErrUnauthenticated):
			http.Error(w, err.Error(), http.StatusUnauthorized)
		default:
			some.ServeHTTP(w, r)
		}
	}
}

const (
	// maxLabelled is how many sequences get metrics under their own names.
	maxLabelled = 100
	// smallTable is the number of sequences up to which every scrape scans them all.
	smallTable = 1000
	// With more sequences, a scan's result is reused for scanReuseFactor times as long as
	// the scan took, so that scrapes use a small share of one core.
	scanReuseFactor = 100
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
			c.validUntil = start.Add(scanReuseFactor * time.Since(start))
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

// scan counts the sequences and finds the maxLabelled fullest. The caller holds c.mu.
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
