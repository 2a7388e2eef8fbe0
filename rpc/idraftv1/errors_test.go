package idraftv1

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
)

func TestEveryReasonSurvivesTheWire(t *testing.T) {
	want := map[ids.Reason]codes.Code{
		ids.ErrInvalid:         codes.InvalidArgument,
		ids.ErrNotFound:        codes.NotFound,
		ids.ErrExists:          codes.AlreadyExists,
		ids.ErrConflict:        codes.FailedPrecondition,
		ids.ErrExhausted:       codes.OutOfRange,
		ids.ErrKeyReused:       codes.FailedPrecondition,
		ids.ErrBackwards:       codes.FailedPrecondition,
		ids.ErrClock:           codes.FailedPrecondition,
		ids.ErrUnauthenticated: codes.Unauthenticated,
		ids.ErrDenied:          codes.PermissionDenied,
		ids.ErrLimit:           codes.ResourceExhausted,
		ids.ErrUnavailable:     codes.Unavailable,
	}
	if specified := len(Reason_name) - 1; len(want) != specified {
		t.Errorf("the API has %d reasons and this test %d", specified, len(want))
	}
	for reason, code := range want {
		sent := fmt.Errorf("outer: %w", reason.Errorf("100%% full"))
		message := NewError(sent)
		s := status.FromProto(overTheWire(t, message.AsStatus().Proto()))
		if s.Code() != code {
			t.Errorf("%q has code %v, want %v", reason, s.Code(), code)
		}
		for _, got := range []error{overTheWire(t, message).AsError(), FromStatus(s.Err())} {
			if !errors.Is(got, reason) || got.Error() != sent.Error() {
				t.Errorf("%q came back as %v", reason, got)
			}
		}
	}
}

func TestErrorWithoutKnownReasonKeepsItsText(t *testing.T) {
	for _, message := range []*Error{NewError(errors.New("odd")), {Reason: 999, Message: "odd"}} {
		s := message.AsStatus()
		var reason ids.Reason
		if err := FromStatus(s.Err()); s.Code() != codes.Internal || err.Error() != "odd" || errors.As(err, &reason) {
			t.Errorf("%v gives code %v and error %v", message, s.Code(), err)
		}
	}
}

func TestStatusWithoutDetailsGoesByCode(t *testing.T) {
	for code, want := range map[codes.Code]ids.Reason{
		codes.DeadlineExceeded:   ids.ErrUnavailable,
		codes.Canceled:           ids.ErrUnavailable,
		codes.Unavailable:        ids.ErrUnavailable,
		codes.FailedPrecondition: ids.ErrConflict,
		codes.ResourceExhausted:  ids.ErrLimit,
	} {
		if err := FromStatus(status.Error(code, "text")); !errors.Is(err, want) || err.Error() != "text" {
			t.Errorf("%v gives %v, want %q", code, err, want)
		}
	}
}

func TestOtherErrorsPassThrough(t *testing.T) {
	for _, err := range []error{nil, io.EOF, status.Error(codes.Unimplemented, "text")} {
		if got := FromStatus(err); !errors.Is(got, err) {
			t.Errorf("%v became %v", err, got)
		}
	}
	if err := (*Error)(nil).AsError(); err != nil {
		t.Errorf("no error became %v", err)
	}
}
