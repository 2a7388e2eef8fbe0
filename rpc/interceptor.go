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
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// interceptor surrounds every call from a client with the steps that all methods share.
// Handlers return the errors of package ids, and leave it to the interceptor to make a
// gRPC status of them.
type interceptor struct {
	log        *slog.Logger
	authorizer *authorizer
	budget     *budget.Budget
	audit      *auditor
	alarm      *alarmRaiser
	metrics    *metrics
}

// unary intercepts a unary call. idService.Stream also passes each of its messages
// through it, so that each is limited, authorised and counted like a call.
func (i *interceptor) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	defer func(start time.Time) { i.metrics.observe(info.FullMethod, start, err) }(time.Now())
	defer recoverAndMapError(i.log, info.FullMethod, &err)
	claim := budget.ClaimOf(ctx)
	if claim == nil { // a call that Redis connections share
		claim = i.budget.NewClaim(nil)
		defer claim.Release()
	}
	policy := policies[info.FullMethod]
	// The budget comes before the rate, so that a call which finds no room spends none.
	rights, err := i.admit(ctx, policy.access, claim, costOf(i.authorizer.node, req))
	if err == nil {
		err = i.authorizer.authorizeRequest(rights, policy.access, req)
	}
	handler, err = answerRefused(handler, err)
	if err == nil {
		if policy.access.administrative() {
			if ctx = withLimits(ctx, rights); rights.Name == auth.Anyone {
				ctx = markUnchecked(ctx)
			}
		}
		resp, err = handler(withOwner(ctx, rights, req), req)
		i.alarm.observe(rights, req, resp, err)
	}
	if policy.audit {
		i.audit.record(ctx, rights, info.FullMethod, req, err, auditedResult(req, resp)...)
	}
	return resp, err
}

// stream intercepts the opening of a stream, when there is no request to look at yet.
func (i *interceptor) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer recoverAndMapError(i.log, info.FullMethod, &err)
	policy := policies[info.FullMethod]
	rights, err := i.admit(stream.Context(), policy.access, budget.ClaimOf(stream.Context()), 0)
	if err == nil {
		if policy.access.administrative() && rights.Name == auth.Anyone {
			stream = uncheckedStream{stream, i.authorizer}
		}
		err = handler(server, stream)
	}
	if policy.audit {
		i.audit.record(stream.Context(), rights, info.FullMethod, nil, err)
	}
	return err
}

// forwardedInterceptor intercepts the calls that another member forwards. That member
// authorises, audits and counts them, so little is left but to claim their memory.
func forwardedInterceptor(node *cluster.Node, memory *budget.Budget, log *slog.Logger) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		defer recoverAndMapError(log, info.FullMethod, &err)
		if err := refuseUnchecked(ctx, node, info.FullMethod); err != nil {
			return nil, err
		}
		if policies[info.FullMethod].access.administrative() {
			ctx = withForwardedLimits(ctx)
		}
		claim := memory.NewClaim(nil)
		defer claim.Release()
		if err := coverForwarded(ctx, claim, costOf(node, req), info.FullMethod, req); err != nil {
			return nil, err
		}
		return handler(withForwardedOwner(ctx), req)
	}
}

// recoverAndMapError turns *err into a gRPC status. It must be deferred, because it also
// recovers a panic. A request that crashed a node would be retried on each of the others
// in turn, and crash them all.
func recoverAndMapError(log *slog.Logger, method string, err *error) {
	if cause := recover(); cause != nil {
		log.Error("panic in a handler", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = errors.New("internal error: see the node's log")
	}
	if _, isStatus := status.FromError(*err); !isStatus {
		*err = idraftv1.NewError(*err).AsStatus().Err()
	}
}

// shortName returns the name of a method without that of its service.
func shortName(fullMethod string) string {
	return fullMethod[strings.LastIndexByte(fullMethod, '/')+1:]
}

// maxAuditedRequest is how many bytes of a request an audit record keeps.
const maxAuditedRequest = 2048

// auditor writes the audit log.
type auditor struct {
	log *slog.Logger
	// refusals limits the rate of records about callers who are not admins, so that they
	// cannot fill the disk. What a token with the role manage was allowed to do is exempt.
	refusals *rate.Limiter
}

func newAuditor(log *slog.Logger) *auditor {
	return &auditor{log: log, refusals: rate.NewLimiter(10, 100)}
}

// record logs who called a method, with which request, and how the call ended. result holds
// further attributes.
func (a *auditor) record(ctx context.Context, rights auth.Rights, method string, req any, err error, result ...any) {
	exempt := rights.Role == auth.Admin || rights.Role == auth.Manage && !errors.Is(err, ids.ErrDenied)
	if !exempt && !a.refusals.Allow() {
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
	call := []any{"action", shortName(method), "token", rights.Name, "from", from, "request", formatForAudit(req), "outcome", outcome}
	a.log.Info("audit", append(call, result...)...)
}

// auditedResult returns the attributes for what a call did that its request does not tell.
func auditedResult(req, resp any) []any {
	trim, _ := req.(*idraftv1.TrimLedgerRequest)
	if trimmed, _ := resp.(*idraftv1.TrimLedgerResponse); trimmed != nil && !trim.GetDryRun() {
		return []any{"dropped_rows", trimmed.GetRows()}
	}
	return nil
}

func formatForAudit(req any) string {
	if create, ok := req.(*idraftv1.CreateTokenRequest); ok {
		req = create.GetToken() // leaves the secret out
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
	// successes caches, by a method's full name, the methodMetrics for its successful
	// calls. That saves each such call two lookups by label.
	successes sync.Map
}

type methodMetrics struct {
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
	var s methodMetrics
	if known, ok := m.successes.Load(fullMethod); ok && err == nil {
		s = known.(methodMetrics)
	} else {
		method := shortName(fullMethod)
		s = methodMetrics{m.requests.WithLabelValues(method, status.Code(err).String()), m.seconds.WithLabelValues(method)}
		if err == nil {
			m.successes.Store(fullMethod, s)
		}
	}
	s.requests.Inc()
	s.seconds.Observe(time.Since(start).Seconds())
}
