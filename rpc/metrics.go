package rpc

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/cluster"
)

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	auto := promauto.With(registry)
	return &metrics{
		requests: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "idraft_requests_total", Help: "Calls from clients, and messages on their streams.",
		}, []string{"method", "code"}),
		seconds: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "idraft_request_duration_seconds", Help: "Time to answer a call or a message.", Buckets: cluster.LatencyBuckets(),
		}, []string{"method"}),
	}
}

func (m *metrics) observe(fullMethod string, start time.Time, err error) {
	method := fullMethod[strings.LastIndexByte(fullMethod, '/')+1:]
	m.requests.WithLabelValues(method, status.Code(err).String()).Inc()
	m.seconds.WithLabelValues(method).Observe(time.Since(start).Seconds())
}
