package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/idraft/idraft/fsm"
)

var errMoved = errors.New("no member is at a peer address that the cluster has had, so this may be a copy of it: " +
	"if it is the real cluster, run `idraft archive adopt`; if it is a copy, stop it")

// noteAddresses finds out from the members' reports whether the cluster has moved. If it has not,
// it records their present addresses, so that members can move or be replaced one by one.
func (l *Leadership) noteAddresses(reports []Report) {
	a := l.node.state.Archive()
	recorded, stays := strings.Fields(a.Addresses), a.Addresses == ""
	var present []string
	for _, r := range reports {
		present = append(present, r.Member.PeerAddress)
		stays = stays || r.Role != Unreachable && slices.Contains(recorded, r.Member.PeerAddress)
	}
	l.moved.Store(!stays)
	if a.On() && stays && l.node.leadership.Load() == l && !slices.Equal(present, recorded) && l.noting.TryLock() {
		l.goroutines.Go(func() {
			defer l.noting.Unlock()
			// After a failure the next round tries again.
			_ = archiveLog{l.node.state, l}.Commit(&fsm.NoteAddresses{Addresses: strings.Join(present, " ")})
		})
	}
}

// checkNotMoved keeps a cluster from writing whose addresses have all changed. If it is a copy,
// its record would halt the original.
func (l *Leadership) checkNotMoved(ctx context.Context) error {
	// l.moved is known only after the first poll. Cluster time may be known sooner.
	select {
	case <-l.polled:
	case <-l.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return errNoClocks
	}
	if _, err := l.Now(ctx); err != nil {
		return err
	}
	if l.moved.Load() {
		return errMoved
	}
	return nil
}
