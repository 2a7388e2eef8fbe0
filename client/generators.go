package client

import (
	"context"
	"sync"

	"github.com/idraft/idraft/ids"
)

const maxGenerators = 1 << 16

// generators holds a client's Snowflake generators. Unlike handles they are
// never evicted, since only its generator knows how high a sequence's IDs have risen.
type generators struct {
	mu     sync.Mutex
	byName map[string]*generator
	closed bool
}

func (t *generators) get(c *Client, d *ids.Definition) (*generator, error) {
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
func (t *generators) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	var releasing sync.WaitGroup
	for _, g := range t.byName {
		g.mu.Lock()
		g.closed = true
		spent := g.drop()
		g.mu.Unlock()
		releasing.Go(func() { g.lessee.release(ctx, spent) })
	}
	releasing.Wait()
	t.byName, t.closed = nil, true
}
