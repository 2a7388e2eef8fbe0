package node

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/rpc/auth"
)

// routes is what a node serves beside the fronts.
func (n *Node) routes(metrics prometheus.Gatherer) map[string]http.Handler {
	return map[string]http.Handler{
		"GET /livez":   gateway.Probe(n.cluster.Err),
		"GET /readyz":  gateway.Probe(n.cluster.Ready),
		"GET /metrics": n.metricsHandler(metrics),
	}
}

// metricsHandler keeps the names of sequences from callers without a token. The
// rest needs none, since a token cannot be checked just when alerts matter most:
// while there is no leader.
func (n *Node) metricsHandler(unnamed prometheus.Gatherer) http.HandlerFunc {
	named := prometheus.NewRegistry()
	named.MustRegister(newSequenceCollector(n.cluster.State(), n.cfg.Now))
	options := promhttp.HandlerOpts{MaxRequestsInFlight: 8}
	some, all := promhttp.HandlerFor(unnamed, options), promhttp.HandlerFor(prometheus.Gatherers{unnamed, named}, options)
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
