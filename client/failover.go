package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// failoverConn is a gRPC connection to the cluster as a whole. [Client.Conn]
// returns it, and the client makes its own unary calls through it. Requests for
// ranges go through the batcher instead, which fails over by the same rules.
type failoverConn struct{ router *router }

// Invoke sends a unary call to the current node, and after each failure to the
// next, until one gives a reply or a refusal, ctx ends or the client closes.
func (c *failoverConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := withDefaultTimeout(ctx, c.router.config.Timeout)
	defer cancel()
	err := c.invoke(ctx, method, request, reply, options)
	if batch, _ := request.(*idraftv1.BatchRequest); batch.GetRefuseIndividually() && len(batch.GetRequests()) > 1 && refusedForOne(err) {
		if results, ok := reply.(*idraftv1.BatchResponse); ok {
			c.invokeEach(ctx, batch, results, options)
			return nil
		}
	}
	return err
}

// invoke makes the attempts of one call. ctx must have a deadline.
func (c *failoverConn) invoke(ctx context.Context, method string, request, reply any, options []grpc.CallOption) error {
	deadline, _ := ctx.Deadline()
	retries, sequence := newRetryPolicy(len(c.router.listed)), sequenceOf(request)
	var cause *failure
	for {
		began := time.Now()
		switch {
		case c.router.tasks.stopped():
			return ErrClosed
		case ctx.Err() != nil:
			return gaveUp(ctx.Err(), cause)
		case !began.Before(deadline):
			// The deadline has passed, but the context's timer has not fired yet.
			// Another attempt would time out at once, and mark a healthy node as
			// failed.
			return gaveUp(context.DeadlineExceeded, cause)
		}

		n := c.router.current.Load()
		attempt, cancel := context.WithTimeout(ctx, retries.attemptTimeout)
		stopWatch := c.watchIfLate(attempt, cancel, n, sequence)
		err := n.conn.Invoke(attempt, method, request, reply, options...)
		stopWatch()
		cancel()
		if routed, ok := reply.(interface{ GetRoute() *idraftv1.Route }); ok && err == nil {
			err = c.router.observeRoute(n, routed.GetRoute(), sequence)
		}
		f := classify(n, err)
		if f == nil {
			if sequence != "" {
				c.router.detector.observe(time.Since(began))
			}
			c.router.succeeded()
			return idraftv1.FromStatus(err)
		}
		if ctx.Err() != nil && time.Now().Before(deadline) {
			continue // the caller cancelled, so the node is not to blame
		}
		cause = moreInformative(cause, f)
		c.router.failed(n, f)
		c.router.tasks.sleep(ctx, retries.failed(time.Since(began)))
	}
}

// sequenceOf returns a sequence that a request of IDService names, and otherwise "".
func sequenceOf(request any) string {
	if batch, _ := request.(*idraftv1.BatchRequest); len(batch.GetRequests()) > 0 {
		request = batch.GetRequests()[0]
	}
	if named, ok := request.(interface{ GetSequence() string }); ok {
		return named.GetSequence()
	}
	return ""
}

// watchIfLate calls abandon if the attempt is late and n is then found silent. A call without a
// sequence, such as an admin's, has none for a ping to name, and is left to its timeout.
func (c *failoverConn) watchIfLate(attempt context.Context, abandon func(), n *node, sequence string) (stop func() bool) {
	if sequence == "" {
		return func() bool { return false }
	}
	d, began := &c.router.detector, time.Now()
	return time.AfterFunc(d.patience(), func() {
		if d.watch(attempt, n, sequence, began) {
			abandon()
		}
	}).Stop
}

// NewStream opens a stream to the current node, and does not retry. If the node is
// unavailable, the router moves on, so that the next call goes to another.
func (c *failoverConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if c.router.tasks.stopped() {
		return nil, ErrClosed
	}
	n := c.router.current.Load()
	stream, err := n.conn.NewStream(ctx, desc, method, options...)
	if f := classify(n, err); f != nil && ctx.Err() == nil {
		c.router.failed(n, f)
	}
	return stream, idraftv1.FromStatus(err)
}

const (
	// The timeout of an attempt ends those about which the detector finds nothing. It
	// starts at baseAttemptTimeout, and grows up to maxAttemptTimeout in case the
	// cluster is only slow.
	baseAttemptTimeout = time.Second
	maxAttemptTimeout  = 8 * time.Second
	// timeoutsToGrow is how many attempts must time out before the timeout doubles,
	// unless fewer nodes are listed. The client thus gets past two paused nodes, a
	// minority of five, at the short timeout.
	timeoutsToGrow = 3

	// minBackoff and maxBackoff bound the pause after a round of fast failures.
	minBackoff = 5 * time.Millisecond
	maxBackoff = 50 * time.Millisecond
)

// retryPolicy sets the timeout of each attempt in a series, and the pauses between
// them. Each unary call has its own, and the batcher has one for all its messages.
type retryPolicy struct {
	// nodes is the number of listed nodes.
	nodes int
	// attemptTimeout is how long the next attempt may take.
	attemptTimeout time.Duration

	timeouts     int // attempts that timed out at the present attemptTimeout
	fastFailures int // consecutive failures that were not timeouts
	backoff      time.Duration
}

func newRetryPolicy(nodes int) retryPolicy {
	return retryPolicy{nodes: nodes, attemptTimeout: baseAttemptTimeout, backoff: minBackoff}
}

// succeeded resets the policy, but leaves the next attempt twice the time that this
// one took, so that a slow cluster does not time out again and again.
func (p *retryPolicy) succeeded(took time.Duration) {
	*p = newRetryPolicy(p.nodes)
	p.attemptTimeout = min(max(2*took, baseAttemptTimeout), maxAttemptTimeout)
}

// failed records a failed attempt and returns how long to pause before the next.
// There is no pause after a timeout, which has taken long enough. After fast
// failures there is one only when as many have come in a row as there are nodes,
// and it doubles with each such round.
func (p *retryPolicy) failed(took time.Duration) time.Duration {
	// A node that finds no leader says so shortly before the deadline. So any
	// failure that took half the allowed time counts as a timeout.
	if took >= p.attemptTimeout/2 {
		p.fastFailures = 0
		if p.timeouts++; p.timeouts >= min(p.nodes, timeoutsToGrow) {
			p.timeouts, p.attemptTimeout = 0, min(2*p.attemptTimeout, maxAttemptTimeout)
		}
		return 0
	}
	if p.fastFailures++; p.fastFailures < p.nodes {
		return 0
	}
	pause := p.backoff
	p.fastFailures, p.backoff = 0, min(2*pause, maxBackoff)
	return pause
}

// failureKind says how an attempt failed. A higher kind tells the user more about
// the cause.
type failureKind uint8

const (
	noReply failureKind = iota
	brokenConnection
	failedHandshake
	serverMessage
)

// failureTTL is how long a failure is reported in preference to newer ones of a
// lower kind.
const failureTTL = 15 * time.Second

// failure describes an attempt whose outcome is unknown, and which is retried on
// the next node. Its message goes into the error of a call that gives up.
type failure struct {
	message string
	kind    failureKind
	at      time.Time
}

func newFailure(n *node, kind failureKind, message string) *failure {
	return &failure{message: fmt.Sprintf("%s: %s", n.endpoint, message), kind: kind, at: time.Now()}
}

// classify decides whether an attempt on n is retried. It returns a failure if err
// leaves the outcome unknown: the stream ended, the connection broke, the attempt
// timed out, or the node answered ErrUnavailable. It returns nil if err is nil or
// final.
func classify(n *node, err error) *failure {
	if errors.Is(err, io.EOF) {
		return newFailure(n, brokenConnection, "the node ended the stream")
	}
	converted := idraftv1.FromStatus(err)
	if !errors.Is(converted, ids.ErrUnavailable) {
		return nil
	}
	switch s := status.Convert(err); {
	case len(s.Details()) > 0:
		return newFailure(n, serverMessage, converted.Error())
	case s.Code() == codes.DeadlineExceeded, s.Code() == codes.Canceled:
		return newFailure(n, noReply, "no reply in time")
	default:
		if cause := tlsCause(s.Message(), n.tls); cause != "" {
			return newFailure(n, failedHandshake, cause)
		}
		return newFailure(n, brokenConnection, converted.Error())
	}
}

// moreInformative returns the failure to report: the latest, unless the old one,
// which may be nil, is recent and of a higher kind. So one node's "no leader" is
// not hidden by the next node's refused connection.
func moreInformative(old, latest *failure) *failure {
	if old != nil && old.kind > latest.kind && latest.at.Sub(old.at) < failureTTL {
		return old
	}
	return latest
}

// gaveUp returns the error of a call whose context ended with ctxErr. It matches
// both ErrUnavailable and ctxErr, and gives f as the cause unless f is nil.
func gaveUp(ctxErr error, f *failure) error {
	switch {
	case f != nil:
		return ids.ErrUnavailable.Errorf("%s (gave up: %w)", f.message, ctxErr)
	case errors.Is(ctxErr, context.Canceled):
		return ids.ErrUnavailable.Errorf("gave up waiting for the cluster: %w", ctxErr)
	default:
		return ids.ErrUnavailable.Errorf("no node replied in time: %w", ctxErr)
	}
}

// tlsCause returns an explanation for the user if the message of a failed
// connection points to a wrong port or a TLS problem, and otherwise "". It has to
// match on text, because gRPC passes on nothing else of such errors.
func tlsCause(message string, usesTLS bool) string {
	after := func(marker string) string {
		_, rest, _ := strings.Cut(message, marker)
		return strings.ReplaceAll(strings.TrimSuffix(rest, `"`), `\"`, `"`)
	}
	switch {
	case !usesTLS && strings.Contains(message, "error reading server preface"):
		return "the node did not speak gRPC: use the port of its --listen, and if that has TLS, give the client its CA (--tls-ca, Config.TLS)"
	case strings.Contains(message, "ALPN"), strings.Contains(message, "no application protocol"):
		return "this is not the node's gRPC port: use that of its --listen"
	case strings.Contains(message, "does not look like a TLS handshake"):
		return "the node does not use TLS on this port, and this client does (--tls-ca)"
	case strings.Contains(message, "x509: "):
		return "the node's TLS certificate is not accepted: " + after("x509: ")
	case strings.Contains(message, "remote error: tls: "):
		return "the node refused the TLS handshake, or this client's certificate: " + after("remote error: tls: ")
	}
	return ""
}
