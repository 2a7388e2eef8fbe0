package backend

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// fakeCluster has no sequence by name, and takes every key for a dated one of order.
type fakeCluster struct {
	grpc.ClientConnInterface
	down, firstRelease atomic.Bool
}

func (f *fakeCluster) Invoke(ctx context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	resolved, resolves := reply.(*idraftv1.ResolveDatedKeyResponse)
	switch {
	case f.down.Load():
		<-ctx.Done()
		return ids.ErrUnavailable
	case !resolves:
		return ids.ErrNotFound
	case f.firstRelease.Load():
		return status.Error(codes.Unimplemented, "unknown method")
	}
	resolved.Sequence = "order"
	return nil
}

func TestAnOutageDelaysKnownDatedKeysOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := new(fakeCluster)
		c := New(cluster)
		resolveAll := func() time.Duration {
			began := time.Now()
			for _, key := range []string{"order:2026", "order:2027", "order:2028"} {
				if dated, _, err := c.ResolveDatedKey(t.Context(), "", key); dated.Sequence != "order" {
					t.Errorf("%s gave %+v, %v", key, dated, err)
				}
			}
			return time.Since(began)
		}
		resolveAll()
		cluster.down.Store(true)
		for range 2 {
			time.Sleep(DefaultRecheck)
			if took := resolveAll(); took != recheckWait {
				t.Errorf("the keys took %v", took)
			}
			time.Sleep(Timeout)
		}
	})
}

func TestEveryKeyIsANameToANodeOfTheFirstRelease(t *testing.T) {
	cluster := new(fakeCluster)
	cluster.firstRelease.Store(true)
	if _, found, err := New(cluster).ResolveDatedKey(t.Context(), "", "order:2027"); found || err != nil {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestTheCacheOfDatedKeysIsBounded(t *testing.T) {
	var d datedKeys
	for i := range maxDatedKeys + 10 {
		id := tokenAndKey{key: strconv.Itoa(i)}
		d.put(id, DatedKey{})
		if _, known := d.get(id); !known || len(d.known) > maxDatedKeys {
			t.Fatalf("after %d keys, the cache holds %d, and the last: %v", i+1, len(d.known), known)
		}
	}
}
