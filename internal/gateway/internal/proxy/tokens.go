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
	// A cache entry younger than recheckAfter is simply used. An older one is used while
	// a check runs in the background. Past trustFor, the caller waits for the check,
	// except during an outage.
	recheckAfter = time.Second
	trustFor     = 3 * time.Second
	// checkTimeout is how long a check waits for the cluster before it counts as an
	// outage.
	checkTimeout    = time.Second
	maxCachedTokens = 20_000
)

// tokenCache keeps the rights of each token that the cluster has accepted. It lets the
// agent serve without a round trip, notice a revocation within seconds, and go on
// serving known tokens while the cluster cannot be reached.
type tokenCache struct {
	// ask asks the cluster about a token, and checks lets concurrent callers with one
	// token share that call.
	ask    func(ctx context.Context, token string) (*idraftv1.IdentifyResponse, error)
	checks singleflight.Group
	// outage is set from a check that gets no answer until the cluster answers again.
	outage atomic.Bool

	mu    sync.RWMutex
	known map[string]cachedToken
}

type cachedToken struct {
	reply *idraftv1.IdentifyResponse
	// checked is when the last check ended, either with a confirmation or with no answer.
	checked time.Time
}

// identify returns the rights of a token. During an outage a known token keeps its last
// rights, and the caller of an unknown one waits until the cluster answers or ctx ends.
func (c *tokenCache) identify(ctx context.Context, token string) (*idraftv1.IdentifyResponse, error) {
	for {
		c.mu.RLock()
		last, known := c.known[token]
		c.mu.RUnlock()
		age := time.Since(last.checked)
		if known && age < recheckAfter {
			return last.reply, nil
		}
		check := c.checks.DoChan(token, func() (any, error) { return nil, c.check(token) })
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
		if err != nil && !isOutage(err) {
			return nil, err
		}
	}
}

// isOutage reports whether err means that a check got no answer from the cluster.
func isOutage(err error) bool { return errors.Is(err, ids.ErrUnavailable) }

func (c *tokenCache) askWithTimeout(token string) (*idraftv1.IdentifyResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	return c.ask(ctx, token)
}

// watchOutage asks the cluster until it answers, and then clears c.outage. Callers can
// thus trust that flag, and need not each wait for a check to time out.
func (c *tokenCache) watchOutage() {
	defer c.outage.Store(false)
	for {
		if _, err := c.askWithTimeout(""); !isOutage(err) {
			return
		}
	}
}

// check asks the cluster about a token and updates its entry. A refused token is
// dropped, so it stays refused if an outage follows.
func (c *tokenCache) check(token string) error {
	reply, err := c.askWithTimeout(token)
	if isOutage(err) && c.outage.CompareAndSwap(false, true) {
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
		c.known[token] = cachedToken{reply: reply, checked: time.Now()}
	case known && isOutage(err):
		c.known[token] = cachedToken{reply: last.reply, checked: time.Now()}
	case known && errors.Is(err, ids.ErrLimit):
		// An overloaded node has said nothing about the token. Dropping it would stop the
		// runways, and send all their callers to that node.
		c.known[token] = cachedToken{reply: last.reply, checked: time.Now()}
		return nil
	default:
		delete(c.known, token)
	}
	return err
}

// makeRoom evicts an arbitrary token if the cache is full, but never the agent's own.
// The caller holds mu.
func (c *tokenCache) makeRoom() {
	if c.known == nil {
		c.known = make(map[string]cachedToken)
	}
	for token := range c.known {
		if len(c.known) < maxCachedTokens {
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
		Name: token.GetName(), Role: token.GetRole(),
		Patterns: token.GetSequences(), Rate: token.GetRate(), Anonymous: reply.GetAnonymous(),
	}
}
