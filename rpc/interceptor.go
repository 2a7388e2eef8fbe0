package rpc

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// edge is what happens around every call of a client. Handlers return the errors
// of package ids, and never a status.
type edge struct {
	log     *slog.Logger
	gate    *gate
	audit   *auditor
	metrics *metrics
}

// unary also serves each message of the batching stream.
func (e *edge) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	defer func(start time.Time) { e.metrics.observe(info.FullMethod, start, err) }(time.Now())
	defer finish(e.log, info.FullMethod, &err)
	if err := e.gate.enter(); err != nil {
		return nil, err
	}
	defer e.gate.leave()
	rights, err := e.gate.admit(ctx, info.FullMethod, req)
	if err == nil {
		resp, err = handler(ctx, req)
	}
	e.audit.record(ctx, rights, info.FullMethod, req, err)
	return resp, err
}

func (e *edge) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer finish(e.log, info.FullMethod, &err)
	rights, err := e.gate.admit(stream.Context(), info.FullMethod, nil)
	if err == nil {
		err = handler(server, stream)
	}
	e.audit.record(stream.Context(), rights, info.FullMethod, nil, err)
	return err
}

// forwardedEdge is for calls that another member has admitted and counted.
func forwardedEdge(log *slog.Logger) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		defer finish(log, info.FullMethod, &err)
		return handler(ctx, req)
	}
}

// finish turns an error into a status, and recovers a panic: a request that
// caused one would otherwise be retried on each node in turn, and stop them all.
func finish(log *slog.Logger, method string, err *error) {
	if cause := recover(); cause != nil {
		log.Error("panic in a handler", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = errors.New("internal error: see the node's log")
	}
	if _, isStatus := status.FromError(*err); !isStatus {
		*err = idraftv1.NewError(*err).AsStatus().Err()
	}
}

const maxAuditedRequest = 2048

// auditor records admin actions and attempts at them.
type auditor struct {
	log *slog.Logger
	// refusals keeps callers without rights from filling the disk.
	refusals *rate.Limiter
}

func newAuditor(log *slog.Logger) *auditor {
	return &auditor{log: log, refusals: rate.NewLimiter(10, 100)}
}

func (a *auditor) record(ctx context.Context, rights auth.Rights, method string, req any, err error) {
	action, isAdmin := strings.CutPrefix(method, adminMethods)
	switch {
	case !isAdmin, action == "Status", action == "GetSequence", action == "ListSequences", action == "ListTokens":
		return
	case !rights.Admin && !a.refusals.Allow():
		return
	}
	outcome := "ok"
	if errors.Is(err, ids.ErrUnavailable) {
		outcome = "unknown: " + err.Error()
	} else if err != nil {
		outcome = "refused: " + err.Error()
	}
	var from string
	if p, ok := peer.FromContext(ctx); ok {
		from = p.Addr.String()
	}
	a.log.Info("audit", "action", action, "token", rights.Name, "from", from, "request", describe(req), "outcome", outcome)
}

func describe(req any) string {
	if create, ok := req.(*idraftv1.CreateTokenRequest); ok {
		req = create.GetToken() // without the secret
	}
	message, ok := req.(proto.Message)
	if !ok {
		return ""
	}
	text, _ := protojson.Marshal(message)
	return string(text[:min(len(text), maxAuditedRequest)])
}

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
