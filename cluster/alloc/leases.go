package alloc

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Now returns cluster time; see [cluster.Leadership.Now].
func (l *Leader) Now(ctx context.Context) (time.Time, error) { return l.leadership.Now(ctx) }

// Acquire leases a worker of a Snowflake sequence. holder is a name for operators to read.
// If request is not empty, a retry with the same request gets the same lease.
//
// The lease's ID is random and is not derived from holder, so that two processes with the
// same name can never renew or release each other's lease.
func (l *Leader) Acquire(ctx context.Context, name, holder, request string) (ids.Lease, error) {
	now, err := l.leaseTime(ctx)
	if err != nil {
		return ids.Lease{}, err
	}
	cmd := &fsm.Acquire{Name: name, ID: rand.Text(), Request: request, Holder: holder, Now: now}
	result, err := l.commitAcquire(ctx, cmd, ownerOf(ctx))
	return result.Lease, err
}

// Renew extends a lease from the present cluster time, which it fills in as cmd.Now. Any
// leader can renew any lease, since leases live in the FSM. Renew fails with
// [ids.ErrConflict] if the lease cannot be extended, and the holder must then acquire a
// new one.
func (l *Leader) Renew(ctx context.Context, cmd fsm.Renew) (ids.Lease, error) {
	var err error
	if cmd.Now, err = l.leaseTime(ctx); err != nil {
		return ids.Lease{}, err
	}
	if err := l.leadership.State().CheckRenewal(&cmd); err != nil {
		return ids.Lease{}, l.refuse(ctx, err)
	}
	result, err := l.commitOne(ctx, &cmd, nil)
	return result.Lease, err
}

// leaseTime returns the present cluster time for a command. The time travels in the command
// because the FSM must be deterministic, and so cannot read a clock.
func (l *Leader) leaseTime(ctx context.Context) (fsm.Millis, error) {
	now, err := l.Now(ctx)
	return fsm.Millis(now.UnixMilli()), err
}

// maxClockStepBack is how far cluster time may step back before a generator replaces its
// lease. The FSM would go on renewing it through a longer step, but callers would meanwhile
// be served at half the layout's rate.
const maxClockStepBack = time.Second

// errMintTimeout answers a caller whose deadline passed while it waited for a later tick,
// or for the callers before it.
var errMintTimeout = ids.ErrUnavailable.Errorf("one worker of this layout cannot mint that many IDs in time: ask for fewer, or mint in the client")

// generator mints Snowflake IDs on the leader, for callers that cannot mint their own. It
// holds a lease as a client does. That lease is never lengthened, and is renewed only when
// IDs are requested, so the worker of an idle or dead leader is soon free again.
type generator struct {
	// lock admits one caller at a time. It is a channel so that a caller can stop waiting.
	lock chan struct{}
	// minter is nil until the first lease has been acquired.
	minter *ids.Minter
	// requestedAt is when the last successful renewal or acquisition was requested.
	requestedAt time.Time
}

// mint fills out with new IDs in the shard of key. It renews the lease when that is due, and waits
// whenever the minter has used up its current tick.
func (g *generator) mint(ctx context.Context, l *Leader, def ids.Definition, out []int64, key ids.ShardKey) error {
	select {
	case g.lock <- struct{}{}:
		defer func() { <-g.lock }()
	case <-ctx.Done():
		return errMintTimeout
	}
	if g.minter == nil || g.minter.RenewIn() <= 0 {
		if err := g.renewOrAcquire(ctx, l, def); err != nil {
			return err
		}
	}
	for i := 0; i < len(out); {
		id, wait, err := g.minter.MintSharded(def.Shards, key)
		if errors.Is(err, ids.ErrNoLease) {
			wait, err = time.Millisecond, g.renewOrAcquire(ctx, l, def)
		}
		if err != nil {
			return err
		}
		if wait == 0 {
			out[i] = id
			i++
			continue
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return errMintTimeout
		}
	}
	return nil
}

// renewOrAcquire renews the generator's lease. It acquires a new lease with a new minter
// instead if it has none, if the renewal is refused, or if cluster time has stepped back
// by more than maxClockStepBack. In the last case the old minter would have to wait for
// cluster time to catch up.
func (g *generator) renewOrAcquire(ctx context.Context, l *Leader, def ids.Definition) error {
	asked := time.Now()
	if g.minter != nil {
		held := g.minter.Lease()
		lease, err := l.Renew(ctx, fsm.Renew{Name: def.Name, Worker: held.Worker, ID: held.ID})
		// The last lease's time, plus the time since, is what cluster time should be.
		if err == nil && held.Now.Add(asked.Sub(g.requestedAt)).Sub(lease.Now) <= maxClockStepBack {
			g.requestedAt = asked
			return g.minter.Adopt(lease)
		}
		if err != nil && !errors.Is(err, ids.ErrConflict) {
			return err
		}
	}
	// The lease serves every caller, so it counts against nobody's share.
	lease, err := l.Acquire(WithOwner(ctx, ""), def.Name, "node "+l.leadership.Self().Name, "")
	if err != nil {
		return err
	}
	// The leader mints by cluster time and never by its own wall clock, whichever clock
	// policy the sequence sets for clients.
	settings, began := def.Snowflake, time.Now()
	settings.ClockPolicy = ids.ClockSteady
	g.requestedAt = asked
	g.minter = ids.NewMinter(settings, ids.Clock{Monotonic: func() time.Duration { return time.Since(began) }})
	return g.minter.Adopt(lease)
}
