package idraftv1

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
)

// reasons ties each reason to its gRPC code. For a status without details, the first
// row with its code gives the reason.
var reasons = []struct {
	reason Reason
	err    ids.Reason
	code   codes.Code
}{
	{Reason_REASON_INVALID, ids.ErrInvalid, codes.InvalidArgument},
	{Reason_REASON_NOT_FOUND, ids.ErrNotFound, codes.NotFound},
	{Reason_REASON_EXISTS, ids.ErrExists, codes.AlreadyExists},
	{Reason_REASON_CONFLICT, ids.ErrConflict, codes.FailedPrecondition},
	{Reason_REASON_EXHAUSTED, ids.ErrExhausted, codes.OutOfRange},
	{Reason_REASON_KEY_REUSED, ids.ErrKeyReused, codes.FailedPrecondition},
	{Reason_REASON_BACKWARDS, ids.ErrBackwards, codes.FailedPrecondition},
	{Reason_REASON_CLOCK, ids.ErrClock, codes.FailedPrecondition},
	{Reason_REASON_LIMIT, ids.ErrLimit, codes.ResourceExhausted},
	{Reason_REASON_UNAUTHENTICATED, ids.ErrUnauthenticated, codes.Unauthenticated},
	{Reason_REASON_DENIED, ids.ErrDenied, codes.PermissionDenied},
	{Reason_REASON_UNAVAILABLE, ids.ErrUnavailable, codes.Unavailable},
}

// NewError converts err, which must not be nil, to its message.
func NewError(err error) *Error {
	x := &Error{Message: err.Error()}
	var reason ids.Reason
	if errors.As(err, &reason) {
		for _, row := range reasons {
			if row.err == reason {
				x.Reason = row.reason
			}
		}
	}
	return x
}

// AsError returns an error that matches its [ids.Reason], or nil for a nil x.
func (x *Error) AsError() error {
	if x == nil {
		return nil
	}
	for _, row := range reasons {
		if row.reason == x.GetReason() {
			return row.err.Errorf("%s", x.GetMessage())
		}
	}
	return errors.New(x.GetMessage())
}

// AsStatus returns the gRPC status for x, with x in its details.
func (x *Error) AsStatus() *status.Status {
	code := codes.Internal
	for _, row := range reasons {
		if row.reason == x.GetReason() {
			code = row.code
		}
	}
	plain := status.New(code, x.GetMessage())
	if detailed, err := plain.WithDetails(x); err == nil {
		return detailed
	}
	return plain
}

// FromStatus converts the error of a gRPC call to one that matches its
// [ids.Reason]. A call that timed out or was cancelled matches
// [ids.ErrUnavailable], since its outcome is unknown. Other errors, and nil,
// are returned as they are.
func FromStatus(err error) error {
	s, isStatus := status.FromError(err)
	if err == nil || !isStatus {
		return err
	}
	for _, detail := range s.Details() {
		if x, ok := detail.(*Error); ok {
			return x.AsError()
		}
	}
	code := s.Code()
	if code == codes.DeadlineExceeded || code == codes.Canceled {
		code = codes.Unavailable
	}
	for _, row := range reasons {
		if row.code == code {
			return row.err.Errorf("%s", s.Message())
		}
	}
	return err
}
