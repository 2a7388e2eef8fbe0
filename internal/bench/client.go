package bench

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

func clientFront(ctx context.Context, c *client.Client, o Options, names []string) (front, error) {
	// A handle's first call fetches its definition, which is no part of the steady state.
	handles := make([]*client.Sequence, len(names))
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i, name := range names {
		handles[i] = c.Sequence(name)
		group.Go(func() error {
			_, err := handles[i].Definition(fetching)
			return err
		})
	}
	call := func(ctx context.Context, sequence int) (ids.Range, error) {
		if o.Count > 0 {
			return handles[sequence].Range(ctx, o.Count)
		}
		id, err := handles[sequence].Next(ctx)
		return single(id), err
	}
	return front{open: func() draw { return call }, close: func() {}}, group.Wait()
}
