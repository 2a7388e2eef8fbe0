package rpc

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/cluster"
)

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	// successes maps a method's full name to its series, which spares each call two look-ups by label.
	successes sync.Map
}

type series struct {
	requests prometheus.Counter
	seconds  prometheus.Observer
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
	var s series
	if known, ok := m.successes.Load(fullMethod); ok && err == nil {
		s = known.(series)
	} else {
		method := fullMethod[strings.LastIndexByte(fullMethod, '/')+1:]
		s = series{m.requests.WithLabelValues(method, status.Code(err).String()), m.seconds.WithLabelValues(method)}
		if err == nil {
			m.successes.Store(fullMethod, s)
		}
	}
	s.requests.Inc()
	s.seconds.Observe(time.Since(start).Seconds())
}
