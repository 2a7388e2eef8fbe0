package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// evidence ranks failures by how much they tell.
type evidence uint8

const (
	silence evidence = iota
	brokenConnection
	failedHandshake
	serverMessage
)

// failureLife is how long a failure outranks newer ones that tell less.
const failureLife = 15 * time.Second

// failure is an attempt with an unknown outcome, which another node may retry.
type failure struct {
	message  string
	evidence evidence
	at       time.Time
}

func newFailure(n *node, e evidence, message string) *failure {
	return &failure{message: fmt.Sprintf("%s: %s", n.endpoint, message), evidence: e, at: time.Now()}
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
		return newFailure(n, silence, "no reply in time")
	default:
		if cause := tlsCause(s.Message(), n.tls); cause != "" {
			return newFailure(n, failedHandshake, cause)
		}
		return newFailure(n, brokenConnection, converted.Error())
	}
}

// moreTelling chooses between an old failure, which may be nil, and a new one.
func moreTelling(old, latest *failure) *failure {
	if old != nil && old.evidence > latest.evidence && latest.at.Sub(old.at) < failureLife {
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
