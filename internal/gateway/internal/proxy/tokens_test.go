package proxy

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// fakeIdentify stands in for a cluster. It is silent while down is set, refuses every
// token while revoked is set, and otherwise accepts them all.
func fakeIdentify(down, revoked *atomic.Bool) func(context.Context, string) (*idraftv1.IdentifyResponse, error) {
	return func(ctx context.Context, _ string) (*idraftv1.IdentifyResponse, error) {
		switch {
		case down.Load():
			<-ctx.Done()
			return nil, ids.ErrUnavailable
		case revoked.Load():
			return nil, ids.ErrUnauthenticated
		}
		return new(idraftv1.IdentifyResponse), nil
	}
}

func TestRareCallerWaitsOnceInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down, revoked atomic.Bool
		c := tokenCache{ask: fakeIdentify(&down, &revoked)}
		callLater := func(wantWait time.Duration, want error) {
			t.Helper()
			time.Sleep(time.Minute) // in virtual time
			began := time.Now()
			if _, err := c.identify(t.Context(), "token"); !errors.Is(err, want) || time.Since(began) != wantWait {
				t.Errorf("got %v after %v, want %v after %v", err, time.Since(began), want, wantWait)
			}
		}
		callLater(0, nil)
		down.Store(true)
		callLater(checkTimeout, nil)
		callLater(0, nil)
		revoked.Store(true)
		down.Store(false)
		callLater(0, ids.ErrUnauthenticated)
	})
}

func TestRevokedTokenStaysRefusedInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down, revoked atomic.Bool
		c := tokenCache{ask: fakeIdentify(&down, &revoked)}
		callLater := func(want error) {
			t.Helper()
			time.Sleep(time.Minute)
			ctx, cancel := context.WithTimeout(t.Context(), 3*checkTimeout)
			defer cancel()
			if _, err := c.identify(ctx, "token"); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		callLater(nil)
		revoked.Store(true)
		callLater(ids.ErrUnauthenticated)
		down.Store(true)
		callLater(ids.ErrUnavailable)
		down.Store(false)
		callLater(ids.ErrUnauthenticated)
	})
}

func TestClosedProxyRefusesAtOnce(t *testing.T) {
	c := tokenCache{ask: func(context.Context, string) (*idraftv1.IdentifyResponse, error) { return nil, client.ErrClosed }}
	if _, err := c.identify(t.Context(), ""); !errors.Is(err, client.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestFullCacheKeepsTheAgentsToken(t *testing.T) {
	c := tokenCache{ask: func(context.Context, string) (*idraftv1.IdentifyResponse, error) { return nil, nil }}
	_ = c.check("")
	for i := range maxCachedTokens + 100 {
		_ = c.check(strconv.Itoa(i))
	}
	if _, kept := c.known[""]; !kept || len(c.known) != maxCachedTokens {
		t.Errorf("%d tokens are known, the agent's own: %v", len(c.known), kept)
	}
}
