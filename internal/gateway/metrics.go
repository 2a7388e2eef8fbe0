package gateway

import (
	"bytes"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics returns a handler that serves metrics. It renders one scrape at a time, and sends
// each afterwards, so that a scraper that does not read delays no other.
func Metrics(metrics prometheus.Gatherer) http.HandlerFunc {
	render, rendering := promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}), make(chan struct{}, 1)
	buffer := func(w http.ResponseWriter, r *http.Request) []byte {
		rendering <- struct{}{}
		defer func() { <-rendering }()
		reply := &bufferingWriter{ResponseWriter: w}
		render.ServeHTTP(reply, r)
		return reply.body.Bytes()
	}
	return func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(buffer(w, r)) }
}

type bufferingWriter struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (w *bufferingWriter) Write(data []byte) (int, error) { return w.body.Write(data) }
