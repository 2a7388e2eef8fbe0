package client_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
)

// startCluster runs a cluster of one node in this process.
func startCluster() (endpoint string, stop func()) {
	dir, err := os.MkdirTemp("", "idraft-example")
	check(err)
	n, err := node.Start(node.Config{
		Name: "n1", DataDir: dir, Listen: "127.0.0.1:0", PeerListen: "127.0.0.1:0", ElectionTimeout: 50 * time.Millisecond,
	})
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	_, err = operate.Init(ctx, client.Config{Endpoints: []string{n.Endpoint()}})
	check(err)
	return n.Endpoint(), func() {
		cancel()
		check(<-stopped)
		check(os.RemoveAll(dir))
	}
}

func TestEveryKindOnARealNode(t *testing.T) {
	endpoint, stop := startCluster()
	defer stop()
	ctx := t.Context()
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	must.Succeed(t, err)
	seen := map[string]bool{}
	for _, unbuffered := range []bool{false, true, false} {
		c, err := client.New(client.Config{Endpoints: []string{endpoint}, Unbuffered: unbuffered})
		must.Succeed(t, err)
		for _, d := range []ids.Definition{
			ids.DefineCounter("counter"), ids.DefineScrambledDigits("scrambled", 9), ids.DefineSnowflake("snowflake", layout), ids.DefineUUID("uuid", 7),
		} {
			d.Prefix = d.Name + "-"
			must.Succeed(t, c.Ensure(ctx, d))
			s := c.Sequence(d.Name)
			texts, err := s.NextTextN(ctx, 40_000)
			must.Succeed(t, err)
			one, err := s.NextText(ctx)
			must.Succeed(t, err)
			for _, text := range append(texts, one) {
				if seen[text] || !strings.HasPrefix(text, d.Prefix) {
					t.Fatalf("%q is repeated or lacks its prefix", text)
				}
				seen[text] = true
			}
			if _, err := s.Next(ctx); errors.Is(err, ids.ErrInvalid) != (d.Kind == ids.UUID) {
				t.Errorf("Next on %v: %v", d.Kind, err)
			}
			if _, err := s.Range(ctx, 1); errors.Is(err, ids.ErrInvalid) == (d.Kind == ids.Counter) {
				t.Errorf("Range on %v: %v", d.Kind, err)
			}
		}
		must.Succeed(t, c.Close())
	}
}

// The total of a merged request may exceed the sequence's max although some of its
// calls would fit. Those calls must still get their IDs.
func TestMergedCallsUseUpASequenceExactly(t *testing.T) {
	endpoint, stop := startCluster()
	defer stop()
	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	must.Succeed(t, err)
	defer c.Close()
	def := ids.DefineCounter("small")
	def.Mode, def.Start, def.Increment, def.Max, def.RangeSize, def.MaxRange = ids.Ordered, 2, 3, 2+3*999, 2, 40
	must.Succeed(t, c.Ensure(t.Context(), def))

	got := make([][]int64, 64)
	var callers sync.WaitGroup
	for i := range got {
		callers.Go(func() {
			for {
				r, err := c.Sequence(def.Name).Range(t.Context(), 2)
				if err != nil {
					if !errors.Is(err, ids.ErrExhausted) {
						t.Error(err)
					}
					return
				}
				got[i] = slices.AppendSeq(got[i], r.All())
			}
		})
	}
	callers.Wait()
	if all := slices.Sorted(slices.Values(slices.Concat(got...))); !slices.Equal(all, slices.Collect(def.Range(0, 1000).All())) {
		t.Errorf("got %d IDs, want each of the 1000 once: %v", len(all), all)
	}
}
