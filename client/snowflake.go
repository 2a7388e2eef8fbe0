package client

import (
	"context"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxMintedPerCall keeps a reply under 4 MB, even with the longest text forms.
const maxMintedPerCall = 1 << 15

func (s *Sequence) fillSnowflake(ctx context.Context, d *ids.Definition, out []int64) error {
	if s.client.config.Unbuffered {
		return s.mintOnNode(ctx, d.Snowflake.Layout, out)
	}
	g, err := s.client.generators.get(s.client, d)
	if err != nil {
		return err
	}
	s.generator.Store(g)
	return g.fill(ctx, out)
}

// mintOnNode has a node mint the IDs, so that this client holds no worker.
func (s *Sequence) mintOnNode(ctx context.Context, layout ids.Layout, out []int64) error {
	ctx, cancel := withDefaultTimeout(ctx, s.client.config.Timeout)
	defer cancel()
	// A call that needs most of an attempt's time would pass for a paused node.
	perCall := int(min(max(layout.Rate()*minPatience.Seconds()/4, 1), maxMintedPerCall))
	for len(out) > 0 {
		count := min(len(out), perCall)
		reply, err := idraftv1.NewIDServiceClient(s.client.conn).Next(ctx, &idraftv1.NextRequest{Sequence: s.name, Count: new(int64(count))})
		if err != nil {
			return err
		}
		minted := reply.GetIds()
		if len(minted) != count {
			return badReply("%d IDs of sequence %q came where %d were asked for", len(minted), s.name, count)
		}
		for _, id := range minted {
			if id < 0 || id > layout.Max() {
				return badReply("%d is no ID of sequence %q", id, s.name)
			}
		}
		out = out[copy(out, minted):]
	}
	return nil
}
