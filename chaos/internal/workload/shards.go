package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// snowflakeShards is no power of two, and so divides the IDs of a tick unevenly.
const snowflakeShards = 3

func defineSharded(prefix string) (defs []ids.Definition) {
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered} {
		def := ids.DefineCounter(fmt.Sprintf("%s/%v/%s", prefix, mode, sharded))
		def.Mode, def.Shards = mode, 7+9*int64(len(defs))
		defs = append(defs, def)
	}
	return defs
}

// shardKey returns a random key for most calls on a sequence with shards, and otherwise none.
func (s *sequence) shardKey(random *rand.Rand) history.ShardKey {
	if s.Shards == 0 || random.IntN(4) == 0 {
		return 0
	}
	return history.ShardKey(1 + random.IntN(255))
}

// takeSharded starts a caller of the sharded counters. A stub has the nodes apply the key, and a Go
// client does so itself.
func (w *Workload) takeSharded(ctx context.Context, c *connection, stub bool) {
	w.repeat(lightPace, func(random *rand.Rand) {
		s, count := anyOf(random, w.withRole(sharded)), 1+random.IntN(maxCount)
		if stub {
			_ = w.list(ctx, c, s, int64(count), s.shardKey(random))
		} else {
			_ = w.shardedBurst(ctx, random, c, s, count)
		}
	})
}

// shardedBurst is [Workload.burst] through a Go client, with another shard key for each ID if s has
// shards.
func (w *Workload) shardedBurst(ctx context.Context, random *rand.Rand, c *connection, s *sequence, count int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	handle := c.Sequence(s.Name)
	for range count {
		op := history.Op{Call: history.Next, Client: c.index, Sequence: s.index, ShardKey: s.shardKey(random)}
		if err := w.recordOne(ctx, op, nextInShard(handle, op.ShardKey)); err != nil {
			return err
		}
	}
	return nil
}

func nextInShard(handle *client.Sequence, shardKey history.ShardKey) nextFunc {
	if key, ok := shardKey.Get(); ok {
		return func(ctx context.Context) (int64, error) { return handle.NextSharded(ctx, key) }
	}
	return handle.Next
}

func withShardKey(req *idraftv1.NextRequest, shardKey history.ShardKey) *idraftv1.NextRequest {
	if key, ok := shardKey.Get(); ok {
		req.ShardKey = &key
	}
	return req
}
