package client_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// A shared request may pass the max where the calls in it would not.
func TestCallsThatShareARequestGetWhatEachWouldAlone(t *testing.T) {
	endpoint, stop := startCluster()
	defer stop()
	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	must(err)
	defer c.Close()
	def := ids.DefineCounter("small")
	def.Mode, def.Start, def.Increment, def.Max, def.RangeSize, def.MaxRange = ids.Ordered, 2, 3, 2+3*999, 2, 40
	must(c.Ensure(t.Context(), def))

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
