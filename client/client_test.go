package client

import (
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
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

func TestDefinitionIsCachedButNotFoundIsNot(t *testing.T) {
	n := newFakeCluster().listen(t, "unix", filepath.Join(t.TempDir(), "s"))
	c := connect(t, Config{Unbuffered: true}, n)
	s := c.Sequence("orders")
	wantError(t, nextError(t.Context(), s), ids.ErrNotFound)

	want := ids.DefineCounter("orders")
	want.Start, want.Increment = 2, 3
	must.Succeed(t, c.Ensure(t.Context(), want))
	listed, err := s.NextN(t.Context(), 3)
	must.Succeed(t, err)
	equal(t, "IDs", slices.Equal(listed, []int64{2, 5, 8}), true)
	r, err := s.Range(t.Context(), 0)
	must.Succeed(t, err)
	equal(t, "range", r, ids.Range{First: 11, Count: 1000, Increment: 3})
	got, err := s.Definition(t.Context())
	must.Succeed(t, err)
	equal(t, "definition", got, want)
	equal(t, "describes", n.described(), 2)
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
		must.Succeed(t, err)

		n.pause()
		waiting := []<-chan error{nextAsync(ctx, ordered), nextAsync(ctx, cold), nextAsync(ctx, c.Sequence("gapless"))}
		must.Eventually(t, "calls to arrive", must.Hold(func() bool { return n.described() > 3 && len(n.received()) > 2 }))
		must.Succeed(t, c.Close())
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
		must.Eventually(t, "unreferenced handles to be collected", must.Hold(func() bool {
			runtime.GC()
			c.handles.mu.RLock()
			defer c.handles.mu.RUnlock()
			return len(c.handles.byKey) == 3
		}))
		equal(t, "ID of a retained handle", next(t, c.Sequence("19")), 2)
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
			must.Succeed(t, err)
			wantError(t, nextError(ctx, s), context.Canceled)
		}
		equal(t, "messages", len(n.received()), 0)
	})
}

func TestTokenGoesWithTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		sent := make(chan []string, 1)
		n.setScript(func(ctx context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			sent <- metadata.ValueFromIncomingContext(ctx, "authorization")
			return n.answer(m), nil
		})
		next(t, connect(t, Config{Token: "secret\r\n"}, n).Sequence("ordered"))
		equal(t, "authorization", strings.Join(<-sent, ","), "Bearer secret")
	})
}

func TestErrorForAnInvalidTokenDoesNotShowIt(t *testing.T) {
	_, err := New(Config{Endpoints: []string{"unix:unused"}, Token: "secret\nmore"})
	wantError(t, err, ids.ErrInvalid)
	equal(t, "shown", strings.Contains(err.Error(), "secret"), false)
}
