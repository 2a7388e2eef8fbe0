package alloc

import (
	"context"
	"errors"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// maxStepBack is how far cluster time may fall behind a generator that keeps its lease.
const maxStepBack = time.Second

// generator mints Snowflake IDs for callers that cannot. Its lease stays short
// and is renewed only on demand, so an idle or dead leader soon frees its worker.
type generator struct {
	// turn admits one caller at a time.
	turn   chan struct{}
	minter *ids.Minter
	// asked is when the lease was last asked for.
	asked time.Time
}

var errSlowLayout = ids.ErrUnavailable.Errorf("one worker of this layout cannot mint that many IDs in time: ask for fewer, or mint in the client")

func (g *generator) mint(ctx context.Context, l *Leader, def ids.Definition, out []int64) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return errSlowLayout
	}
	if g.minter == nil || g.minter.RenewIn() <= 0 {
		if err := g.extend(ctx, l, def); err != nil {
			return err
		}
	}
	for i := 0; i < len(out); {
		id, wait, err := g.minter.Mint()
		if errors.Is(err, ids.ErrNoLease) {
			wait, err = time.Millisecond, g.extend(ctx, l, def)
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
			return errSlowLayout
		}
	}
	return nil
}

// extend renews the lease, or else starts afresh on a new one. So it does when
// cluster time has stepped back, for which the old minter would wait.
func (g *generator) extend(ctx context.Context, l *Leader, def ids.Definition) error {
	asked := time.Now()
	if g.minter != nil {
		held := g.minter.Lease()
		lease, err := l.Renew(ctx, fsm.Renew{Name: def.Name, Worker: held.Worker, ID: held.ID})
		if err == nil && held.Now.Add(asked.Sub(g.asked)).Sub(lease.Now) <= maxStepBack {
			g.asked = asked
			return g.minter.Adopt(lease)
		}
		if err != nil && !errors.Is(err, ids.ErrConflict) {
			return err
		}
	}
	lease, err := l.Acquire(ctx, def.Name, "node "+l.term.Self().Name, "")
	if err != nil {
		return err
	}
	// Whatever the policy, a node goes by cluster time and not by its own clock.
	settings, began := def.Snowflake, time.Now()
	settings.ClockPolicy = ids.ClockSteady
	g.asked = asked
	g.minter = ids.NewMinter(settings, ids.Clock{Monotonic: func() time.Duration { return time.Since(began) }})
	return g.minter.Adopt(lease)
}
