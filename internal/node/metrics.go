package node

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sort"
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
	sequences, some := &sequenceCollector{state: n.cluster.State(), now: n.cfg.Now}, gateway.Metrics(public)
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		token := auth.Bearer(r.Header.Get("Authorization"))
		switch rights, err := n.rpc.Identify(ctx, token); {
		case err == nil && !rights.Anonymous:
			perSequence := prometheus.NewRegistry()
			perSequence.MustRegister(callersSequences{sequences, rights})
			gateway.Metrics(prometheus.Gatherers{public, perSequence}).ServeHTTP(w, r)
		case token != "" && errors.Is(err, ids.ErrUnauthenticated):
			http.Error(w, err.Error(), http.StatusUnauthorized)
		default:
			some.ServeHTTP(w, r)
		}
	}
}

const (
	// maxLabelled is how many sequences each metric shows under their own names.
	maxLabelled = 100
	// smallTable is the number of sequences up to which every scrape scans them all.
	smallTable = 1000
	// With more sequences, a scan's result is reused for scanReuseFactor times as long as
	// the scan took, so that scrapes use a small share of one core.
	scanReuseFactor = 100
)

// fullest keeps the maxLabelled sequences that have used the largest share of something.
type fullest []usedShare

type usedShare struct {
	fsm.Sequence
	share float64
}

// offer puts s in its place, after those with an equal share, unless it falls off the end.
func (f *fullest) offer(s *fsm.Sequence, share float64) {
	if at := sort.Search(len(*f), func(i int) bool { return (*f)[i].share < share }); at < maxLabelled {
		*f = slices.Insert((*f)[:min(len(*f), maxLabelled-1)], at, usedShare{*s, share})
	}
}

// sequenceCollector exports how near the sequences are to their limits: of values, of series
// and of ledger rows.
type sequenceCollector struct {
	state *fsm.FSM
	now   func() time.Time

	mu                      sync.Mutex
	values, series, ledgers fullest
	live                    int
	validUntil              time.Time
}

// callersSequences is what one caller sees of a sequenceCollector.
type callersSequences struct {
	*sequenceCollector
	caller auth.Rights
}

// sees is true of every sequence for the role allocate, as it was in the first release.
func (c callersSequences) sees(sequence string) bool {
	return c.caller.Role == auth.Allocate || c.caller.Covers(sequence)
}

// Describe describes nothing, which lets the metrics come and go.
func (callersSequences) Describe(chan<- *prometheus.Desc) {}

func (c callersSequences) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start := time.Now(); start.After(c.validUntil) {
		c.scan()
		if c.live > smallTable {
			c.validUntil = start.Add(scanReuseFactor * time.Since(start))
		}
	}
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
	}
	meta := c.state.Meta()
	gauge("idraft_sequences", "Sequences that exist.", float64(c.live))
	gauge("idraft_cluster_series_used_ratio", "Share of the cluster's limit of series that is in use.", float64(meta.Series)/fsm.MaxSeries)
	gauge("idraft_cluster_ledger_used_ratio", "Share of the cluster's limit of bytes that all ledgers hold.", float64(meta.LedgerBytes)/fsm.MaxLedgerBytes)

	bySequence := func(name, help string) func(sequence string, value float64) {
		desc := prometheus.NewDesc(name, help, []string{"sequence"}, nil)
		return func(sequence string, value float64) {
			if c.sees(sequence) {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, sequence)
			}
		}
	}
	used := bySequence("idraft_sequence_used_ratio", "Share of its values that a sequence has used, for the 100 fullest.")
	exhaust := bySequence("idraft_sequence_exhaust_timestamp_seconds", "When one of those will run out at its recent rate.")
	for _, s := range c.values {
		used(s.Name, s.Used(c.now()))
		if at, ok := s.ExhaustTime(c.now()); ok {
			exhaust(s.Name, float64(at.Unix()))
		}
	}
	series := bySequence("idraft_series_used_ratio", "Share of its max series that a scoped sequence has in its fullest open period, for the 100 fullest.")
	for _, s := range c.series {
		series(s.Name, s.share)
	}
	ledger := bySequence("idraft_ledger_used_ratio", "Share of its max rows that a ledger holds, for the 100 fullest.")
	for _, s := range c.ledgers {
		ledger(s.Name, s.share)
	}
}

// scan counts the sequences and finds the fullest. The caller holds c.mu.
func (c *sequenceCollector) scan() {
	now := c.now()
	c.values, c.series, c.ledgers, c.live = nil, nil, nil, 0
	for s := range c.state.All() {
		c.live++
		c.values.offer(&s, s.Used(now))
		if s.Scoped {
			c.series.offer(&s, float64(c.state.MostScopes(&s))/float64(s.MaxSeries))
		}
		if s.Ledger {
			c.ledgers.offer(&s, float64(s.LedgerRows())/float64(s.MaxLedgerRows))
		}
	}
}
