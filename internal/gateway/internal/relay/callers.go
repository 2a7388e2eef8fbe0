package relay

import (
	"context"
	"errors"
	"sync"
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
		if known && age < trustFor {
			return last.reply, nil
		}
		var err error
		select {
		case result := <-check:
			err = result.Err
		case <-ctx.Done():
			return nil, ids.ErrUnavailable.Errorf("the agent cannot reach the cluster to check the token")
		}
		if err != nil && !errors.Is(err, ids.ErrUnavailable) {
			return nil, err
		}
	}
}

func (c *callers) check(token string) error {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	reply, err := c.ask(ctx, token)

	c.mu.Lock()
	defer c.mu.Unlock()
	last, known := c.known[token]
	switch {
	case err == nil:
		if c.known == nil || len(c.known) >= maxCallers {
			c.known = make(map[string]caller)
		}
		c.known[token] = caller{reply: reply, checked: time.Now()}
	case known && errors.Is(err, ids.ErrUnavailable):
		c.known[token] = caller{reply: last.reply, checked: time.Now()}
	default:
		delete(c.known, token)
	}
	return err
}

func asRights(reply *idraftv1.IdentifyResponse) auth.Rights {
	token := reply.GetToken()
	return auth.Rights{
		Name: token.GetName(), Admin: token.GetRole() == idraftv1.TokenRole_TOKEN_ROLE_ADMIN,
		Patterns: token.GetSequences(), Rate: token.GetRate(), Anonymous: reply.GetAnonymous(),
	}
}
