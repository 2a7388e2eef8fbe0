package gateway_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/idraft/idraft/internal/gateway"
)

// stuckWriter's client reads nothing until the test ends.
type stuckWriter struct {
	*httptest.ResponseRecorder
	t *testing.T
}

func (w stuckWriter) Write([]byte) (int, error) {
	<-w.t.Context().Done()
	return 0, w.t.Context().Err()
}

func TestScrapersThatNeverReadDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "some_metric"}))
		serve := gateway.Metrics(registry)
		for range 20 {
			go serve(stuckWriter{httptest.NewRecorder(), t}, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		}
		synctest.Wait()
		reply := httptest.NewRecorder()
		serve(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if reply.Code != http.StatusOK || !strings.Contains(reply.Body.String(), "some_metric 0") {
			t.Errorf("%d %s", reply.Code, reply.Body)
		}
	})
}
