package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
)

// generator mints the IDs of one Snowflake sequence. Callers only mint and wait;
// its keeper does all the talking to the cluster.
type generator struct {
	client  *Client
	horizon time.Duration
	lessee  lessee
	wake    chan struct{}
	// timers spares an allocation in each tick at the layout's full rate.
	timers sync.Pool
	// requestID outlives an acquisition of unknown outcome, so that the retry
	// takes no second worker. It belongs to the keeper, and passes to the next.
	requestID string

	mu     sync.Mutex
	minter *ids.Minter
	closed bool
	// used says that a caller came since the keeper last looked.
	used bool
	// kept says that a keeper is running.
	kept bool
	// wanted is the attempt for a lease that callers await and that has not
	// begun; flying is the one that has. At most one is set.
	wanted, flying *flight
}

func newGenerator(c *Client, d *ids.Definition) *generator {
	born := time.Now()
	return &generator{
		client:  c,
		horizon: d.Snowflake.Horizon,
		lessee:  newLessee(c.conn, d),
		wake:    make(chan struct{}, 1),
		timers:  sync.Pool{New: func() any { return time.NewTimer(time.Hour) }},
		minter: ids.NewMinter(d.Snowflake, ids.Clock{
			Wall:      c.config.Now,
			Monotonic: func() time.Duration { return time.Since(born) },
		}),
	}
}

// fill mints len(out) IDs, waiting for ticks and leases as it must.
func (g *generator) fill(ctx context.Context, out []int64) error {
	var (
		deadline time.Time
		refusal  error
		waited   bool
	)
	for {
		g.mu.Lock()
		n, wait, err := g.mint(out)
		if out = out[n:]; len(out) == 0 {
			g.mu.Unlock()
			return nil
		}
		var f *flight
		if errors.Is(err, ids.ErrNoLease) {
			if err = refusal; err == nil {
				f = g.demand()
			}
		}
		binds := waited || f == g.wanted
		g.mu.Unlock()
		if err != nil {
			return err
		}

		if deadline.IsZero() {
			var bounded bool
			if deadline, bounded = ctx.Deadline(); !bounded {
				deadline = time.Now().Add(g.client.config.Timeout)
			}
		}
		refusal = nil
		if f == nil {
			err = g.awaitTick(ctx, wait, deadline)
		} else if err = g.awaitLease(ctx, f, deadline); err == nil && binds {
			refusal = f.refusal
		}
		if err != nil {
			return err
		}
		waited = waited || f != nil
	}
}

// mint returns how much of out it filled, and why no more. The caller holds mu.
func (g *generator) mint(out []int64) (n int, wait time.Duration, err error) {
	if g.closed {
		return 0, 0, ErrClosed
	}
	g.used = true
	for ; n < len(out); n++ {
		if out[n], wait, err = g.minter.Mint(); wait > 0 || err != nil {
			break
		}
	}
	return n, wait, err
}

// demand returns the next attempt for a lease to land. The caller holds mu.
func (g *generator) demand() *flight {
	if g.flying != nil {
		return g.flying
	}
	if g.wanted == nil {
		g.wanted = newFlight()
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
	if !g.kept {
		g.kept = true
		g.client.life.spawn((&keeper{generator: g}).run)
	}
	return g.wanted
}

// drop stops minting on the lease and returns it for release. The caller holds mu.
func (g *generator) drop() spentLease {
	spent := g.spent()
	g.minter.Drop()
	return spent
}

// spent is true only until the next ID is minted. The caller holds mu.
func (g *generator) spent() spentLease {
	return spentLease{Lease: g.minter.Lease(), lastTick: g.minter.Unused() - 1}
}

func (g *generator) awaitLease(ctx context.Context, f *flight, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return g.client.await(ctx, f)
}

func (g *generator) awaitTick(ctx context.Context, wait time.Duration, deadline time.Time) error {
	cause := context.DeadlineExceeded
	if left := time.Until(deadline); left > 0 {
		timer, _ := g.timers.Get().(*time.Timer)
		defer g.timers.Put(timer)
		timer.Reset(min(wait, left))
		defer timer.Stop()
		select {
		case <-timer.C:
			return nil
		case <-g.client.life.ctx.Done():
			return ErrClosed
		case <-ctx.Done():
			cause = ctx.Err()
		}
	}
	return ids.ErrUnavailable.Errorf("sequence %q has no ID for another %v, as its rate is used up or the clock stepped back (gave up: %w)",
		g.lessee.sequence, wait, cause)
}
