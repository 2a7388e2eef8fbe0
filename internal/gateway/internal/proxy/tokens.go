package proxy

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// A token in use is checked again in the background after recheckAfter. Past
	// trustFor its caller waits for the check, unless the cluster is out of reach.
	recheckAfter = time.Second
	trustFor     = 3 * time.Second
	// checkTimeout is how long the cluster may be silent before it counts as out of reach.
	checkTimeout = time.Second
	maxCallers   = 20_000
)

// callers remembers what the cluster has said of each token that it accepted.
type callers struct {
	ask    func(ctx context.Context, token string) (*idraftv1.IdentifyResponse, error)
	asking singleflight.Group
	// outage lasts from a check that got no answer until the cluster gives one.
	outage atomic.Bool

	mu    sync.RWMutex
	known map[string]caller
}

type caller struct {
	reply *idraftv1.IdentifyResponse
	// checked is when the cluster last confirmed it, or failed to answer.
	checked time.Time
}

// rights returns what the cluster says of a token; in an outage, what it said last.
func (c *callers) rights(ctx context.Context, token string) (*idraftv1.IdentifyResponse, error) {
	for {
		c.mu.RLock()
		last, known := c.known[token]
		c.mu.RUnlock()
		age := time.Since(last.checked)
		if known && age < recheckAfter {
			return last.reply, nil
		}
		check := c.asking.DoChan(token, func() (any, error) { return nil, c.check(token) })
		if known && (age < trustFor || c.outage.Load()) {
			return last.reply, nil
		}
		var err error
		select {
		case result := <-check:
			err = result.Err
		case <-ctx.Done():
			return nil, ids.ErrUnavailable.Errorf("the agent cannot reach the cluster to check the token")
		}
		if err != nil && !outOfReach(err) {
			return nil, err
		}
	}
}

// outOfReach reports whether a check has waited for the cluster in vain.
func outOfReach(err error) bool { return errors.Is(err, ids.ErrUnavailable) }

func (c *callers) askBriefly(token string) (*idraftv1.IdentifyResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	return c.ask(ctx, token)
}

// watchOutage finds the end of an outage, so that no caller has to wait to learn
// that it goes on.
func (c *callers) watchOutage() {
	defer c.outage.Store(false)
	for {
		if _, err := c.askBriefly(""); !outOfReach(err) {
			return
		}
	}
}

func (c *callers) check(token string) error {
	reply, err := c.askBriefly(token)
	if outOfReach(err) && c.outage.CompareAndSwap(false, true) {
		go c.watchOutage()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	last, known := c.known[token]
	switch {
	case err == nil:
		if !known {
			c.makeRoom()
		}
		c.known[token] = caller{reply: reply, checked: time.Now()}
	case known && outOfReach(err):
		c.known[token] = caller{reply: last.reply, checked: time.Now()}
	default:
		delete(c.known, token)
	}
	return err
}

// makeRoom forgets a token if the table is full, but never the agent's own. The
// caller holds mu.
func (c *callers) makeRoom() {
	if c.known == nil {
		c.known = make(map[string]caller)
	}
	for token := range c.known {
		if len(c.known) < maxCallers {
			return
		}
		if token != "" {
			delete(c.known, token)
		}
	}
}

func asRights(reply *idraftv1.IdentifyResponse) auth.Rights {
	token := reply.GetToken()
	return auth.Rights{
		Name: token.GetName(), Admin: token.GetRole() == idraftv1.TokenRole_TOKEN_ROLE_ADMIN,
		Patterns: token.GetSequences(), Rate: token.GetRate(), Anonymous: reply.GetAnonymous(),
	}
}
