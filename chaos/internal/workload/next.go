package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// lightPace is for callers that record an operation for every ID.
const lightPace = 50 * time.Millisecond

// nextFunc returns the next ID of one sequence.
type nextFunc func(context.Context) (int64, error)

// listFromNodes asks for lists of scrambled and Snowflake IDs through c, so that the
// nodes do the scrambling and minting.
func (w *Workload) listFromNodes(ctx context.Context, c *connection) {
	sequences := append(w.ofKind(ids.Snowflake), w.ofKind(ids.Scrambled)...)
	w.repeat(lightPace, func(random *rand.Rand) {
		s := anyOf(random, sequences)
		_ = w.list(ctx, c, s, 1+random.Int64N(maxCount), s.shardKey(random))
	})
}

// list calls IDService.Next.
func (w *Workload) list(ctx context.Context, c *connection, s *sequence, count int64, key history.ShardKey) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return w.recordShardedList(c, s, count, key, func() ([]int64, error) {
		reply, err := idraftv1.NewIDServiceClient(c.Conn()).Next(ctx, withShardKey(&idraftv1.NextRequest{Sequence: s.Name, Count: &count}, key))
		return reply.GetIds(), err
	})
}

// recordList makes a call for count IDs, and records each ID of the answer.
func (w *Workload) recordList(c *connection, s *sequence, count int64, call func() ([]int64, error)) error {
	return w.recordShardedList(c, s, count, 0, call)
}

func (w *Workload) recordShardedList(c *connection, s *sequence, count int64, key history.ShardKey, call func() ([]int64, error)) error {
	lasting := s.lasting()
	op := history.Op{Call: history.Next, Client: c.index, Sequence: s.index, ShardKey: key, Start: w.cfg.Recorder.Now()}
	list, err := call()
	if err == nil && int64(len(list)) != count {
		err = fmt.Errorf("got %d IDs for a count of %d", len(list), count)
	}
	op.End, op.Outcome = w.cfg.Recorder.Now(), s.outcome(err, lasting)
	if err != nil {
		w.cfg.Recorder.Record(op)
		return err
	}
	for _, id := range list {
		op.First, op.Count = id, 1
		w.cfg.Recorder.Record(op)
	}
	return nil
}

// takeScrambled calls a Go client's Next on the scrambled sequences.
func (w *Workload) takeScrambled(ctx context.Context, c *connection) {
	sequences := w.ofKind(ids.Scrambled)
	w.repeat(lightPace, func(random *rand.Rand) {
		s := anyOf(random, sequences)
		_ = w.burst(ctx, c.index, s, 1+random.IntN(maxCount), c.Sequence(s.Name).Next)
	})
}

// burst takes count IDs as fast as they come, and stops at the first error.
func (w *Workload) burst(ctx context.Context, client uint16, s *sequence, count int, next nextFunc) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for range count {
		if err := w.recordOne(ctx, history.Op{Call: history.Next, Client: client, Sequence: s.index}, next); err != nil {
			return err
		}
	}
	return nil
}

// recordOne takes one ID, and records it as op.
func (w *Workload) recordOne(ctx context.Context, op history.Op, next nextFunc) error {
	return w.record(op, func(op *history.Op) error {
		id, err := next(ctx)
		if err == nil {
			op.First, op.Count = id, 1
		}
		return err
	})
}

// takeLists calls NextN on the handles on which other callers call Next. If the
// buffer's open block cannot fill the list, the client seals that block while the
// others are taking IDs from it. That race is what this caller tests.
func (w *Workload) takeLists(ctx context.Context, c *connection) {
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s, done := w.pick(random, c, ids.Unique)
		defer done()
		count := 1 + random.IntN(maxListed)
		_ = w.recordList(c, s, int64(count), func() ([]int64, error) { return c.Sequence(s.Name).NextN(ctx, count) })
	})
}

// takeOneByOne calls Next in bursts, and records IDs that come in a row as one operation.
func (w *Workload) takeOneByOne(ctx context.Context, c *connection, mode ids.Mode, burst int) {
	recorder := w.cfg.Recorder
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s, done := w.pick(random, c, mode)
		defer done()
		handle := c.Sequence(s.Name)
		var run history.Op
		flush := func() {
			if run.Count > 0 {
				recorder.Record(run)
			}
		}
		for range 1 + random.IntN(burst) {
			op := history.Op{Call: history.Next, Client: c.index, Sequence: s.index, Start: recorder.Now()}
			id, err := handle.Next(ctx)
			op.End, op.Outcome = recorder.Now(), s.outcome(err, s.role != churned)
			if err != nil {
				recorder.Record(op)
				break
			}
			if run.Count > 0 && id == run.First+run.Count*s.Increment {
				run.Count, run.End = run.Count+1, op.End
				continue
			}
			flush()
			run = op
			run.First, run.Count = id, 1
		}
		flush()
	})
}
