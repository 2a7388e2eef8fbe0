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

// failoverConn is the connection that [Client.Conn] returns.
type failoverConn struct{ router *router }

// Invoke tries one node after another until one answers or ctx ends.
func (c *failoverConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := withDefaultTimeout(ctx, c.router.config.Timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	retries := newRetryPolicy(len(c.router.listed))
	var cause *failure
	for {
		began := time.Now()
		switch {
		case c.router.tasks.stopped():
			return ErrClosed
		case ctx.Err() != nil:
			return gaveUp(ctx.Err(), cause)
		case !began.Before(deadline):
			// The context's timer lags; another attempt would blame a sound node.
			return gaveUp(context.DeadlineExceeded, cause)
		}

		n := c.router.current.Load()
		attempt, cancel := context.WithTimeout(ctx, retries.attemptTimeout)
		err := n.conn.Invoke(attempt, method, request, reply, options...)
		cancel()
		if err == nil {
			err = c.observeRoute(n, request, reply)
		}
		f := classify(n, err)
		if f == nil {
			c.router.succeeded()
			return idraftv1.FromStatus(err)
		}
		if ctx.Err() != nil && time.Now().Before(deadline) {
			continue // cancelled, which is no fault of the node
		}
		cause = moreInformative(cause, f)
		c.router.failed(n, f)
		c.router.tasks.sleep(ctx, retries.failed(time.Since(began)))
	}
}

func (c *failoverConn) observeRoute(n *node, request, reply any) error {
	routed, ok := reply.(interface{ GetRoute() *idraftv1.Route })
	if !ok {
		return nil
	}
	var sequence string
	if named, ok := request.(interface{ GetSequence() string }); ok {
		sequence = named.GetSequence()
	}
	return c.router.observeRoute(n, routed.GetRoute(), sequence)
}

// NewStream opens a stream to the current node. If that fails, the next call
// goes to another.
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
	// A paused node looks connected, so only a deadline reveals it.
	baseAttemptTimeout = time.Second
	maxAttemptTimeout  = 8 * time.Second
	// timeoutsToGrow lets a minority of paused nodes pass at the short deadline.
	timeoutsToGrow = 3

	minBackoff = 5 * time.Millisecond
	maxBackoff = 50 * time.Millisecond
)

// pace sets the deadlines of a run of attempts and the pauses between them.
type retryPolicy struct {
	nodes int
	// patience is how long the next attempt may take.
	attemptTimeout time.Duration

	timeouts     int // at the present patience
	fastFailures int // failures in a row that came quickly
	backoff      time.Duration
}

func newRetryPolicy(nodes int) retryPolicy {
	return retryPolicy{nodes: nodes, attemptTimeout: baseAttemptTimeout, backoff: minBackoff}
}

// succeeded keeps enough patience for another attempt as slow as this one.
func (p *retryPolicy) succeeded(took time.Duration) {
	*p = newRetryPolicy(p.nodes)
	p.attemptTimeout = min(max(2*took, baseAttemptTimeout), maxAttemptTimeout)
}

// failed returns how long to pause before the next attempt.
func (p *retryPolicy) failed(took time.Duration) time.Duration {
	// A node that is stuck says so shortly before the deadline, which counts too.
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

// evidence ranks failures by how much they tell.
type failureKind uint8

const (
	noReply failureKind = iota
	brokenConnection
	failedHandshake
	serverMessage
)

// failureLife is how long a failure outranks newer ones that tell less.
const failureTTL = 15 * time.Second

// failure is an attempt with an unknown outcome, which another node may retry.
type failure struct {
	message string
	kind    failureKind
	at      time.Time
}

func newFailure(n *node, kind failureKind, message string) *failure {
	return &failure{message: fmt.Sprintf("%s: %s", n.endpoint, message), kind: kind, at: time.Now()}
}

// classify returns the failure that the error of an attempt on n stands for,
// or nil if err is a final answer.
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

// moreTelling chooses between an old failure, which may be nil, and a new one.
func moreInformative(old, latest *failure) *failure {
	if old != nil && old.kind > latest.kind && latest.at.Sub(old.at) < failureTTL {
		return old
	}
	return latest
}

// gaveUp returns the error of a call that ended with the context error ctxErr.
// The failure may be nil.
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

// tlsCause restates the message of a failed connection if TLS may be the cause,
// and otherwise returns "". gRPC passes such errors on as text alone.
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
