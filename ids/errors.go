package ids

import "fmt"

// Reason is the kind of an error. Test for one with [errors.Is], or extract
// it with [errors.As].
type Reason string

// ErrUnavailable leaves the outcome of a call unknown. Every other reason is a refusal:
// the last attempt changed nothing. Clients and nodes retry, so an earlier attempt of
// the same call may still have taken effect.
const (
	// ErrInvalid means that the request is malformed or out of bounds.
	ErrInvalid Reason = "invalid request"
	// ErrNotFound means that the sequence or request key does not exist.
	ErrNotFound Reason = "not found"
	// ErrExists means that the name is taken.
	ErrExists Reason = "already exists"
	// ErrConflict means that the present state forbids the request.
	ErrConflict Reason = "conflict"
	// ErrExhausted means that the sequence has too few IDs left.
	ErrExhausted Reason = "exhausted"
	// ErrKeyReused means that a request key came back with another count.
	ErrKeyReused Reason = "request key reused"
	// ErrBackwards means that the cluster is behind what this client has seen,
	// which points to a bad restore. Its IDs may be duplicates.
	ErrBackwards Reason = "cluster has gone backwards"
	// ErrClock means that a clock keeps a Snowflake generator from minting.
	ErrClock Reason = "clock has stepped back"
	// ErrLimit means that a queue or table is full, or no worker is free.
	ErrLimit Reason = "limit reached"
	// ErrUnauthenticated means that the token is missing, unknown or revoked.
	ErrUnauthenticated Reason = "unauthenticated"
	// ErrDenied means that the token does not allow the request.
	ErrDenied Reason = "permission denied"
	// ErrUnavailable means that no leader answered in time. It is safe to retry.
	ErrUnavailable Reason = "unavailable"
)

func (r Reason) Error() string { return string(r) }

// Errorf returns an error that matches r and prints as the formatted text
// alone. The verb %w wraps a further error, as in [fmt.Errorf].
func (r Reason) Errorf(format string, args ...any) error {
	return &reasonError{reason: r, cause: fmt.Errorf(format, args...)}
}

type reasonError struct {
	reason Reason
	cause  error
}

func (e *reasonError) Error() string   { return e.cause.Error() }
func (e *reasonError) Unwrap() []error { return []error{e.reason, e.cause} }
