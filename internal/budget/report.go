package budget

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/idraft/idraft/internal/throttle"
)

// eviction is a reason for closing a connection.
type eviction struct{ label, message string }

var (
	timedOut   = eviction{"timeout", "closed a connection that showed no valid token in time"}
	replaced   = eviction{"replaced", "closed a connection without a token to make room for another"}
	heldMemory = eviction{"memory", "closed a connection that held too much memory: its client does not read its replies, or sends too far ahead"}
)

// reporter tells operators what the budget refuses.
type reporter struct {
	log         *slog.Logger
	limit       int64
	connections *prometheus.GaugeVec
	evictions   *prometheus.CounterVec
	// The refusals of calls, by what was lacking.
	noMemory, noPlace prometheus.Counter
	// logged limits the lines of the log. The metrics count every event.
	logged throttle.Keys
}

func newReporter(log *slog.Logger, registry prometheus.Registerer, b *Budget) *reporter {
	auto := promauto.With(registry)
	auto.NewGauge(prometheus.GaugeOpts{Name: "idraft_memory_budget_bytes", Help: "The memory that calls in progress may use."}).Set(float64(b.limit))
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "idraft_memory_budget_used_bytes", Help: "The part of the memory budget that is in use.",
	}, func() float64 { return float64(b.used.Load()) })
	refusals := auto.NewCounterVec(prometheus.CounterOpts{
		Name: "idraft_overload_refusals_total", Help: "Calls refused for lack of memory or of a place for their connection.",
	}, []string{"reason"})
	return &reporter{
		log: log, limit: b.limit,
		noMemory: refusals.WithLabelValues("memory"), noPlace: refusals.WithLabelValues("connections"),
		connections: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "idraft_connections", Help: "Open connections of clients, by whose they are.",
		}, []string{"front", "caller"}),
		evictions: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "idraft_connections_evicted_total", Help: "Connections closed to protect other callers.",
		}, []string{"front", "reason"}),
	}
}

// count adds change to the number of connections of c's front and rank.
func (r *reporter) count(c *Conn, change float64) {
	r.connections.WithLabelValues(c.front.name, c.Rank().String()).Add(change)
}

func (r *reporter) evicted(c *Conn, why eviction) {
	r.evictions.WithLabelValues(c.front.name, why.label).Inc()
	r.warn(why.message, "front", c.front.name, "from", c.RemoteAddr())
}

func (r *reporter) refusedForMemory() {
	r.noMemory.Inc()
	r.warn("refusing calls: the memory budget is used up", "budget_bytes", r.limit)
}

func (r *reporter) refusedForConnections(c *Conn) {
	r.noPlace.Inc()
	r.warn("refusing calls: the limit of connections is reached", "front", c.front.name, "limit", c.budget.lobby.places, "from", c.RemoteAddr())
}

func (r *reporter) warn(message string, attributes ...any) {
	if r.logged.Allow(message) {
		r.log.Warn(message, attributes...)
	}
}
