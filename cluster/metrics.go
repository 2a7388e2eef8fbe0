package cluster

import (
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// LatencyBuckets are the bounds of every latency histogram: 50 µs to 6.5 s.
func LatencyBuckets() []float64 { return prometheus.ExponentialBuckets(50e-6, 2, 18) }

type metrics struct {
	leaderChanges  prometheus.Counter
	stalledSeconds prometheus.Counter
	rewinds        prometheus.Counter
	clockOffset    prometheus.Gauge
	commitSeconds  prometheus.Histogram
	syncSeconds    prometheus.Histogram
}

func newMetrics(n *Node) *metrics {
	auto := promauto.With(n.cfg.Metrics)
	gauge := func(name, help string, value func() float64) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	boolGauge := func(name, help string, holds func() bool) {
		gauge(name, help, func() float64 {
			if holds() {
				return 1
			}
			return 0
		})
	}
	boolGauge("idraft_is_leader", "1 if this node leads.", func() bool { return n.View().Leader.ID == n.self.ID })
	boolGauge("idraft_has_leader", "1 if this node knows a leader.", func() bool { return n.View().Leader.ID != "" })
	boolGauge("idraft_ready", "1 if this node is caught up and able to serve.", func() bool { return n.Ready() == nil })
	boolGauge("idraft_halted", "1 if the cluster is halted, because it has lost history.", func() bool { return n.Halted() != nil })
	boolGauge("idraft_alarm", "1 from a client's claim to be ahead of the cluster until an admin clears it.", func() bool { return n.Alarm() != nil })
	boolGauge("idraft_rewound", "1 if this node's disk was put back, and it has not caught up yet.", func() bool { return n.watch.Standing().Rewind != nil })
	gauge("idraft_term", "The Raft term.", func() float64 {
		if r := n.raft.Load(); r != nil {
			return float64(r.CurrentTerm())
		}
		return 0
	})
	gauge("idraft_spare_voters", "How many more voters can fail, on the leader; NaN elsewhere.", func() float64 {
		if l := n.leadership.Load(); l != nil && l.hasPolled() {
			if _, fresh := l.clock.now(); fresh { // one poll sets the clock and the count, so both are fresh
				return float64(l.spareVoters.Load())
			}
		}
		return math.NaN()
	})
	gauge("idraft_applied_index", "The index of the last log entry applied.", func() float64 { return float64(n.state.Meta().Index) })
	n.cfg.Metrics.MustRegister(archiveCollector{n})

	return &metrics{
		leaderChanges: auto.NewCounter(prometheus.CounterOpts{
			Name: "idraft_leader_changes_total", Help: "New leaders that this node has seen.",
		}),
		stalledSeconds: auto.NewCounter(prometheus.CounterOpts{
			Name: "idraft_stalled_seconds_total", Help: "Time in which this node made no progress: a write did not finish, or the leader's entries did not arrive.",
		}),
		rewinds: auto.NewCounter(prometheus.CounterOpts{
			Name: "idraft_rewinds_total", Help: "Times that this node has found its disk to have been put back.",
		}),
		clockOffset: auto.NewGauge(prometheus.GaugeOpts{
			Name: "idraft_clock_offset_seconds", Help: "How far this node's clock is ahead of cluster time; NaN without a leader.",
		}),
		commitSeconds: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "idraft_commit_duration_seconds", Help: "Time from proposing a log entry to applying it, on the leader.", Buckets: LatencyBuckets(),
		}),
		syncSeconds: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "idraft_sync_duration_seconds", Help: "Time of one synced write to the log.", Buckets: LatencyBuckets(),
		}),
	}
}

func (m *metrics) observeSync(d time.Duration) { m.syncSeconds.Observe(d.Seconds()) }

// archiveCollector exports the health of the archive, and nothing if the cluster has none.
type archiveCollector struct{ node *Node }

// Describe describes nothing, which lets the metrics come and go.
func (archiveCollector) Describe(chan<- *prometheus.Desc) {}

func (c archiveCollector) Collect(out chan<- prometheus.Metric) {
	a := c.node.state.Archive()
	if !a.On() {
		return
	}
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
	}
	gauge("idraft_archive_interval_seconds", "The archive's setting interval.", a.Interval.Seconds())
	gauge("idraft_archive_wanted_headroom_seconds", "The archive's setting headroom.", a.Headroom.Seconds())
	if a.Stored.Number != 0 {
		at := a.Stored.Time.Time()
		gauge("idraft_archive_record_timestamp_seconds", "When the newest record in the archive was made.", float64(at.UnixMilli())/1000)
		gauge("idraft_archive_record_age_seconds", "The age of the newest record in the archive.", max(c.node.cfg.Now().Sub(at), 0).Seconds())
	}
	health, problem := c.node.archiveHealth()
	usable := 1.0
	if problem != "" {
		usable = 0
	}
	gauge("idraft_archive_usable", "1 unless this node has a problem with the archive.", usable)
	if health != nil {
		headroom := math.Inf(1)
		if health.Tightest != "" {
			headroom = health.Headroom.Seconds()
		}
		gauge("idraft_archive_headroom_seconds", "The least time until a sequence reaches its ceiling, on the leader.", headroom)
		gauge("idraft_archive_held_sequences", "Gapless sequences that wait for their next ID, on the leader.", float64(health.Held))
	}
}
