package proxy

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/internal/throttle"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// probeEvery is the pause between two probes of the cluster.
	probeEvery = 5 * time.Second
	// probeSequence need not exist. Any answer about it shows that there is a leader.
	probeSequence = "idraft-agent-probe"
)

// Monitor is a Proxy that counts its calls, and logs outages and runways that run dry. A
// runway hides an outage from the callers, so without it the first sign would be their errors.
type Monitor struct {
	*Proxy
	log         *slog.Logger
	dryWarnings throttle.Keys
	down        atomic.Bool

	requests     *prometheus.CounterVec
	outages, dry prometheus.Counter
}

// NewMonitor returns a Monitor of p. It notices outages only while Watch runs.
func NewMonitor(p *Proxy, log *slog.Logger, registry prometheus.Registerer) *Monitor {
	metrics := promauto.With(registry)
	m := &Monitor{
		Proxy: p,
		log:   log,
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "idraft_agent_requests_total", Help: "Calls that the agent's fronts have made, by method and result.",
		}, []string{"method", "result"}),
		outages: metrics.NewCounter(prometheus.CounterOpts{
			Name: "idraft_agent_outages_total", Help: "Outages of the cluster that the agent has seen begin.",
		}),
		dry: metrics.NewCounter(prometheus.CounterOpts{
			Name: "idraft_agent_dry_requests_total", Help: "Requests that failed because a runway or a lease had run out and the cluster gave no more.",
		}),
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "idraft_agent_outage", Help: "Whether the agent cannot reach a leader of the cluster.",
	}, func() float64 {
		if m.down.Load() {
			return 1
		}
		return 0
	})
	return m
}

// Watch probes the cluster until ctx ends, and logs when an outage begins and ends.
func (m *Monitor) Watch(ctx context.Context) {
	var began time.Time
	for {
		asked := time.Now()
		switch err := m.probe(ctx); {
		case ctx.Err() != nil:
			return
		case err != nil && !m.down.Swap(true):
			began = asked
			m.outages.Inc()
			m.log.Warn("the cluster is unavailable; serving from runways and leases while they last", "err", err)
		case err == nil && m.down.Swap(false):
			m.log.Info("the cluster is available again", "after", time.Since(began).Round(time.Second))
		}
		select {
		case <-ctx.Done():
		case <-time.After(probeEvery):
		}
	}
}

// probe returns an error if no leader answers for as long as a caller would wait. An
// ordinary election is therefore no outage.
func (m *Monitor) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, backend.Timeout)
	defer cancel()
	// A node answers this by itself, so many agents put no load on the leader.
	health, err := healthpb.NewHealthClient(m.agent.Conn()).Check(ctx, new(healthpb.HealthCheckRequest))
	if isOutage(err) {
		return err
	}
	if health.GetStatus() == healthpb.HealthCheckResponse_SERVING {
		return nil
	}
	// That node may be alone in its trouble. This call moves on to the others.
	_, err = idraftv1.NewIDServiceClient(m.agent.Conn()).Describe(ctx, &idraftv1.DescribeRequest{Sequence: probeSequence})
	switch {
	case isOutage(err):
		return err
	case errors.Is(err, ids.ErrUnauthenticated): // a node says that without a leader, too
		return ids.ErrUnavailable.Errorf("the node that answers is not ready, and refuses the agent: %v", err)
	}
	return nil
}

// Invoke answers a call as [Proxy.Invoke] does.
func (m *Monitor) Invoke(ctx context.Context, method string, req, reply any, options ...grpc.CallOption) error {
	err := m.Proxy.Invoke(ctx, method, req, reply, options...)
	m.requests.WithLabelValues(path.Base(method), resultOf(err)).Inc()
	switch req := req.(type) {
	case *idraftv1.NextRequest:
		if isOutage(err) {
			m.reportIfDry(ctx, req.GetSequence(), err)
		}
	case *idraftv1.BatchRequest:
		for i, result := range reply.(*idraftv1.BatchResponse).GetResults() {
			one, failure := req.GetRequests()[i], result.GetError()
			if failure.GetReason() == idraftv1.Reason_REASON_UNAVAILABLE && one.GetCount() <= backend.MaxRunwayRange {
				m.reportIfDry(ctx, one.GetSequence(), failure.AsError())
			}
		}
	}
	return err
}

// resultOf returns "ok", or the reason of err in the words of the HTTP front.
func resultOf(err error) string {
	if err == nil {
		return "ok"
	}
	return strings.ToLower(strings.TrimPrefix(idraftv1.NewError(err).GetReason().String(), "REASON_"))
}

// reportIfDry is given a request that failed as unavailable. That means an empty runway if the
// agent serves this sequence to this caller by itself.
func (m *Monitor) reportIfDry(ctx context.Context, name string, cause error) {
	// With a context that has ended, only what the agent already knows can answer.
	known, cancel := context.WithCancel(ctx)
	cancel()
	m.tokens.mu.RLock()
	_, checked := m.tokens.known[tokenOf(ctx)]
	m.tokens.mu.RUnlock()
	if def, err := m.agent.Sequence(name).Definition(known); !checked || err != nil || def.Mode != ids.Unique {
		return
	}
	m.dry.Inc()
	if m.dryWarnings.Allow(name) {
		m.log.Error("a runway or a lease has run dry, so its callers are refused", "sequence", name, "err", cause)
	}
}
