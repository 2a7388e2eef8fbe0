package alloc

import (
	"context"
	"errors"
	"fmt"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

type ownerKey struct{}

// WithOwner returns a context whose leases and request keys count against the share of owner.
func WithOwner(ctx context.Context, owner fsm.Owner) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

func ownerOf(ctx context.Context) fsm.Owner {
	owner, _ := ctx.Value(ownerKey{}).(fsm.Owner)
	return owner
}

// sharesUnderstood reports whether the leader may propose what [fsm.SharesFeature] brings.
//
// Shares take a newer command version, after which an upgrade cannot be taken back. So a cluster
// that is not at that version anyway begins to use them only when workers or keys run short, and
// only if every member understands them. Until then it serves as the first release does.
func (l *Leader) sharesUnderstood() bool { return l.leadership.Require(fsm.SharesFeature) == nil }

// keyOwner returns the owner for the new request keys of a call. Keys from before shares begin
// have none, so that no token can push them out afterwards.
func (l *Leader) keyOwner(ctx context.Context) fsm.Owner {
	owner, state := ownerOf(ctx), l.leadership.State()
	if owner != "" && (state.Meta().SharesBind() || state.KeysRunShort()) && l.sharesUnderstood() {
		return owner
	}
	return ""
}

// commitAcquire commits cmd as a lease of owner.
func (l *Leader) commitAcquire(ctx context.Context, cmd *fsm.Acquire, owner fsm.Owner) (fsm.Result, error) {
	// The request is tagged too, or repeating it would extend the lease of another token.
	cmd.ID, cmd.Request = owner.Tag(cmd.ID), owner.Tag(cmd.Request)
	commands := []fsm.Command{cmd}
	// A lease leaves this count only once it is in the state, which is read after the count. So
	// no burst of calls can take the last workers unnoticed.
	pending, state := l.acquiring.Add(1), l.leadership.State()
	if owner != "" && !state.Meta().SharesBind() && l.sharesUnderstood() && state.WorkersRunShort(cmd.Name, cmd.Now, pending) {
		commands = append(commands, new(fsm.BeginShares))
	}
	results, err := l.queue.commit(ctx, commands, func([]fsm.Result) { l.acquiring.Add(-1) })
	if err != nil {
		if !errors.Is(err, ids.ErrUnavailable) { // it was never queued
			l.acquiring.Add(-1)
		}
		return fsm.Result{}, err
	}
	return results[0], results[0].Err
}

// UpdateToken changes a token, and returns it. Like [Leader.RevokeToken] it takes effect at once,
// and returns when a restore from the archive would not bring back the old rights.
func (l *Leader) UpdateToken(ctx context.Context, cmd *fsm.UpdateToken) (token fsm.Token, err error) {
	if err := l.Apply(ctx, cmd); err != nil {
		return token, err
	}
	token, _ = l.leadership.State().TokenNamed(cmd.Name)
	return token, l.leadership.Archive().AwaitRecord(ctx, fmt.Sprintf("token %q is updated", cmd.Name))
}
