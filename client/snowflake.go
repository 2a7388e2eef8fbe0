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

// fillSnowflake fills out with Snowflake IDs. Unless the client is unbuffered, it
// attaches the sequence's generator to the handle, and later calls go straight to
// that.
func (s *Sequence) fillSnowflake(ctx context.Context, d *ids.Definition, key ids.ShardKey, out []int64) error {
	if s.client.config.Unbuffered {
		return s.mintOnNode(ctx, d, key, out)
	}
	if g := s.generator.Load(); g != nil {
		return g.fill(ctx, key, out)
	}
	g, err := s.client.generators.get(s.client, d)
	if err != nil {
		return err
	}
	s.generator.Store(g)
	return g.fill(ctx, key, out)
}

// mintOnNode has a node mint the IDs, so that this client holds no worker.
func (s *Sequence) mintOnNode(ctx context.Context, d *ids.Definition, key ids.ShardKey, out []int64) error {
	ctx, cancel := withDefaultTimeout(ctx, s.client.config.Timeout)
	defer cancel()
	// Ask for no more than the layout can mint in a quarter of the attempt timeout.
	// A call that needed most of that time would make the node look paused.
	layout, rate := d.Snowflake.Layout, d.Snowflake.Layout.Rate()
	var shardKey *int64
	if key != ids.NoShardKey {
		shardKey, rate = new(int64(key)), rate/float64(d.Shards)
	}
	perCall := int(min(max(rate*baseAttemptTimeout.Seconds()/4, 1), maxMintedPerCall))
	for len(out) > 0 {
		count := min(len(out), perCall)
		reply, err := idraftv1.NewIDServiceClient(s.client.conn).Next(ctx, &idraftv1.NextRequest{Sequence: s.name, Count: new(int64(count)), ShardKey: shardKey})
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
			if shardKey != nil && id%d.Shards != *shardKey%d.Shards {
				return badReply("ID %d of sequence %q is not in the shard of key %d", id, s.name, key)
			}
		}
		out = out[copy(out, minted):]
	}
	return nil
}

// generator mints the IDs of one Snowflake sequence in this process. Callers only
// mint and wait. Its renewer, a separate goroutine, acquires and renews the leases.
type generator struct {
	client *Client
	// horizon is the sequence's longest lease. A generator that has had no call for
	// this long releases its lease.
	horizon time.Duration
	shards  int64
	leases  leaseClient
	// wake tells the renewer that a caller has begun to wait for a lease.
	wake chan struct{}
	// timers holds the timers of awaitTick. At the layout's full rate callers wait
	// in every tick, and would otherwise allocate one each time.
	timers sync.Pool
	// requestID identifies the acquisition in progress. It is kept after an unknown
	// outcome, so that the retry gets the same lease instead of a second worker.
	// Only the renewer uses it. It is stored here because a renewer may exit before
	// the retry.
	requestID string

	mu sync.Mutex
	// minter holds the current lease, and mints only within that lease's ticks.
	minter *ids.Minter
	closed bool
	// used says that a caller has tried to mint since the renewer last checked.
	used bool
	// renewerRunning keeps a second renewer from being started.
	renewerRunning bool
	// nextAttempt is an attempt to get a lease that callers are waiting for and that
	// the renewer has not begun. inFlight is the attempt that it is making. At most
	// one of them is set.
	nextAttempt, inFlight *future
}

func newGenerator(c *Client, d *ids.Definition) *generator {
	created := time.Now()
	return &generator{
		client:  c,
		horizon: d.Snowflake.Horizon,
		shards:  d.Shards,
		leases:  leaseClient{service: idraftv1.NewIDServiceClient(c.conn), sequence: d.Name, layout: d.Snowflake.Layout},
		wake:    make(chan struct{}, 1),
		timers:  sync.Pool{New: func() any { return time.NewTimer(time.Hour) }},
		minter: ids.NewMinter(d.Snowflake, ids.Clock{
			Wall:      c.config.Now,
			Monotonic: func() time.Duration { return time.Since(created) },
		}),
	}
}

// fill mints len(out) IDs. When the minter says to wait for a later tick, it
// sleeps. When no lease covers the present tick, it waits for the renewer's next
// attempt and tries again. It returns that attempt's refusal only if there is still
// no lease.
func (g *generator) fill(ctx context.Context, key ids.ShardKey, out []int64) error {
	var (
		deadline time.Time
		// refusal is that of the attempt which this caller has just waited for.
		refusal        error
		waitedForLease bool
	)
	for {
		g.mu.Lock()
		n, wait, err := g.mint(key, out)
		if out = out[n:]; len(out) == 0 {
			g.mu.Unlock()
			return nil
		}
		var attempt *future
		var alreadySent bool
		needsLease := errors.Is(err, ids.ErrNoLease)
		if needsLease && refusal == nil {
			attempt, alreadySent = g.requestLease()
		}
		g.mu.Unlock()
		switch {
		case needsLease && refusal != nil:
			return refusal
		case !needsLease && err != nil:
			return err
		}

		// The deadline is worked out only now, to keep it off the path that never
		// waits.
		if deadline.IsZero() {
			var bounded bool
			if deadline, bounded = ctx.Deadline(); !bounded {
				deadline = time.Now().Add(g.client.config.Timeout)
			}
		}
		refusal = nil
		if !needsLease {
			if err := g.awaitTick(ctx, wait, deadline); err != nil {
				return err
			}
			continue
		}
		if err := g.awaitLease(ctx, attempt, deadline); err != nil {
			return err
		}
		// The refusal of an attempt that was sent before this caller arrived does not
		// apply to it. See future.
		if waitedForLease || !alreadySent {
			refusal = attempt.refusal
		}
		waitedForLease = true
	}
}

// mint mints into out until it is full, and returns the number of IDs. If it stops
// early, it also returns how long to wait or an error. The caller holds mu.
func (g *generator) mint(key ids.ShardKey, out []int64) (n int, wait time.Duration, err error) {
	if g.closed {
		return 0, 0, ErrClosed
	}
	g.used = true
	for ; n < len(out); n++ {
		if out[n], wait, err = g.minter.MintSharded(g.shards, key); wait > 0 || err != nil {
			break
		}
	}
	return n, wait, err
}

// requestLease returns the attempt that a caller without a lease should wait for:
// the one in flight, or else the next. It wakes or starts the renewer as needed.
// The caller holds mu.
func (g *generator) requestLease() (attempt *future, alreadySent bool) {
	if g.inFlight != nil {
		return g.inFlight, true
	}
	if g.nextAttempt == nil {
		g.nextAttempt = newFuture()
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
	if !g.renewerRunning {
		g.renewerRunning = true
		g.client.tasks.spawn((&renewer{generator: g}).run)
	}
	return g.nextAttempt, false
}

// drop stops minting on the current lease, and returns what is needed to release
// it. The caller holds mu.
func (g *generator) drop() leaseUsage {
	usage := g.usage()
	g.minter.Drop()
	return usage
}

// usage returns the current lease and the last tick used. The caller holds mu, and
// must drop or replace the lease before unlocking: another ID minted on it could
// use a later tick, which a release would give to the worker's next holder.
func (g *generator) usage() leaseUsage {
	return leaseUsage{Lease: g.minter.Lease(), lastTick: g.minter.Unused() - 1}
}

func (g *generator) awaitLease(ctx context.Context, f *future, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return g.client.await(ctx, f)
}

// awaitTick sleeps for wait, or until deadline if that is sooner. It fails if the
// deadline has already passed, ctx ends or the client closes.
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

// generatorTable holds a client's Snowflake generators. Unlike handles they are
// never evicted: only the generator remembers the last tick used, and without that
// a new lease could make the sequence's IDs fall.
type generatorTable struct {
	mu     sync.Mutex
	byName map[string]*generator
	closed bool
}

// get returns the generator of the sequence that d defines, and creates it on first
// use.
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

// close stops all minting and releases the leases, in parallel and within
// releaseTimeout. It holds mu throughout, so that a concurrent [Client.Close] waits
// here instead of closing the connections that the releases are using.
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
