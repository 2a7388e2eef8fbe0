package client

import (
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestNewRefusesBadConfig(t *testing.T) {
	for _, config := range []Config{
		{},
		{Endpoints: []string{"127.0.0.1"}},
		{Endpoints: []string{"127.0.0.1:1", "unix:"}},
		{Endpoints: []string{"http://127.0.0.1"}},
		{Endpoints: []string{"127.0.0.1:1"}, Timeout: -1},
		{Endpoints: []string{"127.0.0.1:1"}, Runway: -1},
	} {
		_, err := New(config)
		wantError(t, err, ids.ErrInvalid)
	}
}

func TestBadInputIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c, ctx := connect(t, Config{}, n), t.Context()
		s := c.Sequence("gapless")
		errorOf := func(_ any, err error) error { return err }
		for _, err := range []error{
			nextError(ctx, c.Sequence("")),
			nextError(ctx, c.Sequence("\xff")),
			errorOf(s.NextN(ctx, 0)),
			errorOf(s.NextN(ctx, ids.MaxListed+1)),
			errorOf(s.Range(ctx, -1)),
			errorOf(s.RangeWithKey(ctx, "", 1)),
			errorOf(s.RangeWithKey(ctx, "\xff", 1)),
			errorOf(s.Lookup(ctx, "\n")),
			c.Ensure(ctx, ids.Definition{Name: "zero"}),
		} {
			wantError(t, err, ids.ErrInvalid)
		}
		equal(t, "calls", n.described()+len(n.received()), 0)
	})
}

func TestDefinitionIsFetchedOnceAndNotFoundIsForgotten(t *testing.T) {
	n := newFakeCluster().listen(t, "unix", filepath.Join(t.TempDir(), "s"))
	c := connect(t, Config{Unbuffered: true}, n)
	s := c.Sequence("orders")
	wantError(t, nextError(t.Context(), s), ids.ErrNotFound)

	want := ids.DefineCounter("orders")
	want.Start, want.Increment = 2, 3
	check(t, c.Ensure(t.Context(), want))
	listed, err := s.NextN(t.Context(), 3)
	check(t, err)
	equal(t, "IDs", slices.Equal(listed, []int64{2, 5, 8}), true)
	r, err := s.Range(t.Context(), 0)
	check(t, err)
	equal(t, "range", r, ids.Range{First: 11, Count: 1000, Increment: 3})
	got, err := s.Definition(t.Context())
	check(t, err)
	equal(t, "definition", got, want)
	equal(t, "describes", n.described(), 2)
}

func TestCallersKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := connect(t, Config{}, newFakeCluster().start(t)), t.Context()
		s := c.Sequence("gapless")
		_, err := s.Lookup(ctx, "k")
		wantError(t, err, ids.ErrNotFound)
		first, err := s.RangeWithKey(ctx, "k", 5)
		check(t, err)
		equal(t, "next", next(t, s), 6)
		again, err := s.RangeWithKey(ctx, "k", 5)
		check(t, err)
		equal(t, "repeated range", again, first)
		found, err := s.Lookup(ctx, "k")
		check(t, err)
		equal(t, "range looked up", found, first)

		_, err = c.Sequence("ordered").RangeWithKey(ctx, "other", 1)
		wantError(t, err, ids.ErrInvalid)
	})
}

func TestCloseEndsEveryCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("cold", func(*ids.Definition) {})
		n := cluster.start(t)
		c, ctx := connect(t, Config{Timeout: time.Hour}, n), t.Context()
		buffered, ordered, cold := c.Sequence("unique"), c.Sequence("ordered"), c.Sequence("cold")
		next(t, buffered)
		next(t, ordered)
		_, err := cold.Definition(ctx)
		check(t, err)

		n.pause()
		waiting := []<-chan error{nextLater(ctx, ordered), nextLater(ctx, cold), nextLater(ctx, c.Sequence("gapless"))}
		until(t, "calls arrive", func() bool { return n.described() > 3 && len(n.received()) > 2 })
		check(t, c.Close())
		for _, result := range waiting {
			wantError(t, <-result, ErrClosed)
		}
		for _, s := range []*Sequence{buffered, ordered, c.Sequence("new")} {
			wantError(t, nextError(ctx, s), ErrClosed)
		}
		wantError(t, c.Ensure(ctx, ids.DefineCounter("new")), ErrClosed)
		_, err = idraftv1.NewIDServiceClient(c.Conn()).Stream(ctx)
		wantError(t, err, ErrClosed)
	})
}

func TestHandleCacheIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		c := connect(t, Config{}, cluster.start(t))
		c.handles = newHandleCache(2)
		held := c.Sequence("unique")
		equal(t, "first ID", next(t, held), 1)
		for i := range 20 {
			name := strconv.Itoa(i)
			cluster.define(name, func(*ids.Definition) {})
			next(t, c.Sequence(name))
			wantError(t, nextError(t.Context(), c.Sequence("unknown"+name)), ids.ErrNotFound)
		}
		until(t, "unheld handles go", func() bool {
			runtime.GC()
			c.handles.mu.RLock()
			defer c.handles.mu.RUnlock()
			return len(c.handles.byName) == 3
		})
		equal(t, "ID of a kept handle", next(t, c.Sequence("19")), 2)
		equal(t, "held handle", c.Sequence("unique"), held)
		equal(t, "ID of the held handle", next(t, held), 2)
	})
}

func TestEndedContextSendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c := connect(t, Config{}, n)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, s := range []*Sequence{c.Sequence("unique"), c.Sequence("ordered")} {
			wantError(t, nextError(ctx, s), context.Canceled)
			_, err := s.Definition(t.Context())
			check(t, err)
			wantError(t, nextError(ctx, s), context.Canceled)
		}
		equal(t, "messages", len(n.received()), 0)
	})
}

func TestClientsNeverMakeUpTheSameKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		for want := int64(1); want <= 3; want++ {
			equal(t, "first ID of a new client", next(t, connect(t, Config{}, n).Sequence("gapless")), want)
		}
	})
}

func TestRepeatedKeyDoesNotHideThatTheClusterWentBackwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		s := connect(t, Config{}, cluster.start(t)).Sequence("gapless")
		for _, key := range []string{"first", "second", "first"} {
			_, err := s.RangeWithKey(t.Context(), key, 1)
			check(t, err)
		}
		cluster.change(func() { cluster.marks["gapless"] = 1 })
		wantError(t, nextError(t.Context(), s), ids.ErrBackwards)
	})
}
