package alloc

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Now returns cluster time.
func (l *Leader) Now(ctx context.Context) (time.Time, error) { return l.term.Now(ctx) }

// Acquire leases a worker of a Snowflake sequence. A retry with the same request
// finds the same lease.
func (l *Leader) Acquire(ctx context.Context, name, holder, request string) (ids.Lease, error) {
	return l.lease(ctx, func(now fsm.Millis) fsm.Command {
		return &fsm.Acquire{Name: name, ID: rand.Text(), Request: request, Holder: holder, Now: now}
	})
}

// Renew extends a lease. It fills in cmd.Now.
func (l *Leader) Renew(ctx context.Context, cmd fsm.Renew) (ids.Lease, error) {
	return l.lease(ctx, func(now fsm.Millis) fsm.Command {
		cmd.Now = now
		return &cmd
	})
}

func (l *Leader) lease(ctx context.Context, command func(now fsm.Millis) fsm.Command) (ids.Lease, error) {
	now, err := l.Now(ctx)
	if err != nil {
		return ids.Lease{}, err
	}
	result, err := l.change(ctx, command(fsm.Millis(now.UnixMilli())), nil)
	return result.Lease, err
}
