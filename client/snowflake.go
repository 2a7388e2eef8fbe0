package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxMintedPerCall keeps a reply under 4 MB, even with the longest text forms.
const maxMintedPerCall = 1 << 15

func (s *Sequence) fillSnowflake(ctx context.Context, d *ids.Definition, out []int64) error {
	if s.client.config.Unbuffered {
		return s.mintOnNode(ctx, d.Snowflake.Layout, out)
	}
	g, err := s.client.generators.get(s.client, d)
	if err != nil {
		return err
	}
	s.generator.Store(g)
	return g.fill(ctx, out)
}

// mintOnNode has a node mint the IDs, so that this client holds no worker.
func (s *Sequence) mintOnNode(ctx context.Context, layout ids.Layout, out []int64) error {
	ctx, cancel := withDefaultTimeout(ctx, s.client.config.Timeout)
	defer cancel()
	// A call that needs most of an attempt's time would pass for a paused node.
	perCall := int(min(max(layout.Rate()*baseAttemptTimeout.Seconds()/4, 1), maxMintedPerCall))
	for len(out) > 0 {
		count := min(len(out), perCall)
		reply, err := idraftv1.NewIDServiceClient(s.client.conn).Next(ctx, &idraftv1.NextRequest{Sequence: s.name, Count: new(int64(count))})
		if err != nil {
			return err
		}
		minted := reply.GetIds()
		if len(minted) != count {
			return badReply("%d IDs of sequence %q came where %d were asked for", len(minted), s.name, count)
		}
		for _, id := range minted {
			if id < 0 || id > layout.Max() {
				return badReply("%d is no ID of sequence %q", id, s.name)
			}
		}
		out = out[copy(out, minted):]
	}
	return nil
}

// generator mints the IDs of one Snowflake sequence. Callers only mint and wait;
// its keeper does all the talking to the cluster.
type generator struct {
	client  *Client
	horizon time.Duration
	leases  leaseClient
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
	renewerRunning bool
	// wanted is the attempt for a lease that callers await and that has not
	// begun; flying is the one that has. At most one is set.
	requested, inFlight *future
}

func newGenerator(c *Client, d *ids.Definition) *generator {
	created := time.Now()
	return &generator{
		client:  c,
		horizon: d.Snowflake.Horizon,
		leases:  leaseClient{service: idraftv1.NewIDServiceClient(c.conn), sequence: d.Name, layout: d.Snowflake.Layout},
		wake:    make(chan struct{}, 1),
		timers:  sync.Pool{New: func() any { return time.NewTimer(time.Hour) }},
		minter: ids.NewMinter(d.Snowflake, ids.Clock{
			Wall:      c.config.Now,
			Monotonic: func() time.Duration { return time.Since(created) },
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
		var f *future
		if errors.Is(err, ids.ErrNoLease) {
			if err = refusal; err == nil {
				f = g.requestLease()
			}
		}
		refusalApplies := waited || f == g.requested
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
		} else if err = g.awaitLease(ctx, f, deadline); err == nil && refusalApplies {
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
func (g *generator) requestLease() *future {
	if g.inFlight != nil {
		return g.inFlight
	}
	if g.requested == nil {
		g.requested = newFuture()
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
	if !g.renewerRunning {
		g.renewerRunning = true
		g.client.tasks.spawn((&renewer{generator: g}).run)
	}
	return g.requested
}

// drop stops minting on the lease and returns it for release. The caller holds mu.
func (g *generator) drop() leaseUsage {
	usage := g.usage()
	g.minter.Drop()
	return usage
}

// spent is true only until the next ID is minted. The caller holds mu.
func (g *generator) usage() leaseUsage {
	return leaseUsage{Lease: g.minter.Lease(), lastTick: g.minter.Unused() - 1}
}

func (g *generator) awaitLease(ctx context.Context, f *future, deadline time.Time) error {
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
		case <-g.client.tasks.ctx.Done():
			return ErrClosed
		case <-ctx.Done():
			cause = ctx.Err()
		}
	}
	return ids.ErrUnavailable.Errorf("sequence %q has no ID for another %v, as its rate is used up or the clock stepped back (gave up: %w)",
		g.leases.sequence, wait, cause)
}

const maxGenerators = 1 << 16

// generators holds a client's Snowflake generators. Unlike handles they are
// never evicted, since only its generator knows how high a sequence's IDs have risen.
type generatorTable struct {
	mu     sync.Mutex
	byName map[string]*generator
	closed bool
}

func (t *generatorTable) get(c *Client, d *ids.Definition) (*generator, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.byName[d.Name]
	switch {
	case t.closed:
		return nil, ErrClosed
	case g != nil:
		return g, nil
	case len(t.byName) >= maxGenerators:
		return nil, ids.ErrLimit.Errorf("this client already mints for %d Snowflake sequences: use another, or Config.Unbuffered", maxGenerators)
	case t.byName == nil:
		t.byName = map[string]*generator{}
	}
	g = newGenerator(c, d)
	t.byName[d.Name] = g
	return g, nil
}

// close stops all minting and releases the workers. It holds mu throughout, so
// that a second Close cannot end the connections under it.
func (t *generatorTable) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	var releasing sync.WaitGroup
	for _, g := range t.byName {
		g.mu.Lock()
		g.closed = true
		usage := g.drop()
		g.mu.Unlock()
		releasing.Go(func() { g.leases.release(ctx, usage) })
	}
	releasing.Wait()
	t.byName, t.closed = nil, true
}
