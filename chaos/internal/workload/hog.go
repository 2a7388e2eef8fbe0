package workload

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// hogStreams is more than a node with the smallest budget lets one connection open.
	hogStreams = 600
	// hogTime is long enough for the node to find the connection slow, and close it.
	hogTime = 2 * time.Second
	hogPace = time.Second
)

// hog now and then fills one node's memory budget with idle streams, and asks for more
// than is left. It takes no ID. The other callers must keep their promises meanwhile.
func (w *Workload) hog(ctx context.Context) {
	w.repeat(hogPace, func(random *rand.Rand) {
		cfg := w.cfg.Client
		pinnedTo(anyOf(random, cfg.Endpoints))(&cfg)
		c, err := client.New(cfg)
		if err != nil {
			return
		}
		defer func() { _ = c.Close() }()
		ctx, cancel := context.WithTimeout(ctx, hogTime)
		defer cancel()
		defer context.AfterFunc(w.stopped, cancel)()
		service := idraftv1.NewIDServiceClient(c.Conn())
		for i := 0; i < hogStreams && err == nil; i++ {
			_, err = service.Stream(ctx)
		}
		_, _ = service.Next(ctx, &idraftv1.NextRequest{Sequence: "no such sequence", Count: new(int64(ids.MaxListed))})
		clock.Sleep(ctx, hogTime)
	})
}
