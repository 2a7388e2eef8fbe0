package check

import (
	"fmt"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// theNodes is the holder of all IDs that nodes minted: a caller cannot tell which one did.
const theNodes = -1

// holder says who minted the Snowflake ID of op.
func holder(run *history.Run, op *history.Op) int {
	if run.Clients[op.Client].Buffered {
		return int(op.Client)
	}
	return theNodes
}

// oneHolder: each tick of a worker has one holder. Two that share a tick may
// miss each other's IDs, but only by luck.
func oneHolder(s *sequence) {
	// Time is the highest field, so the grants of a tick lie together.
	tick, users := ids.Tick(-1), map[ids.Worker]*history.Op{}
	for _, g := range s.grants {
		parts, _ := s.Snowflake.Layout.Decode(g.first)
		if parts.Tick != tick {
			tick = parts.Tick
			clear(users)
		}
		if first := users[parts.Worker]; first == nil {
			users[parts.Worker] = g.op
		} else if holder(s.run, first) != holder(s.run, g.op) {
			s.breach("one-holder", func() string {
				return fmt.Sprintf("tick %d of worker %d had two holders: %s and %s", tick, parts.Worker, s.got(first), s.got(g.op))
			}, first, g.op)
		}
	}
}

// workersReused doubts a run in which no worker changed hands, which is when leases can go wrong.
func workersReused(h *history.History, r *Result) {
	type worker struct {
		sequence uint16
		number   ids.Worker
	}
	holders := map[worker]int{}
	for i := range h.Ops {
		op := &h.Ops[i]
		def := &h.Sequences[op.Sequence]
		if def.Kind != ids.Snowflake || !drew(op) {
			continue
		}
		parts, err := def.Snowflake.Layout.Decode(op.First)
		if err != nil {
			continue
		}
		w, current := worker{op.Sequence, parts.Worker}, holder(&h.Run, op)
		if earlier, used := holders[w]; used && earlier != current {
			return
		}
		holders[w] = current
	}
	if len(holders) > 0 {
		r.lack("no Snowflake worker passed from one holder to another")
	}
}
