package check

import (
	"fmt"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// wellFormed checks that each range holds at least one ID and only values of its
// sequence, and that no call got an impossible answer.
func wellFormed(s *sequence) {
	for i := range s.ops {
		op := &s.ops[i]
		if op.Outcome == history.Wrong {
			s.violation("well-formed", func() string { return s.client(op) + " got an answer that a sound cluster never gives to this call" }, op)
		}
		if !gotIDs(op) {
			continue
		}
		if flaw := s.malformed(op); flaw != "" {
			s.violation("well-formed", func() string {
				return fmt.Sprintf("%s got %d IDs from %d, a range that %s (start %d, increment %d, max %d)",
					s.client(op), op.Count, op.First, flaw, s.Start, s.Increment, s.Max)
			}, op)
		}
	}
}

// malformed says what is wrong with the range of op, or returns "". Each case relies on
// those before it to keep its arithmetic from overflowing.
func (s *sequence) malformed(op *history.Op) string {
	switch {
	case op.Count < 1:
		return "is empty"
	case (op.Period != 0) != (s.Reset != ids.Never) || s.Reset.Period(op.Period) != op.Period:
		return "is of no period of the sequence"
	case s.Kind == ids.Snowflake:
		if _, err := s.Snowflake.Layout.Decode(op.First); err != nil || op.Count > 1 {
			return "is not one ID of the layout"
		}
	case op.First < s.Start:
		return "begins below the start"
	case op.First > s.Max || op.Count-1 > (s.Max-op.First)/s.Increment:
		return "ends above the max"
	case (op.First-s.Start)%s.Increment != 0:
		return "lies between the values of the sequence"
	}
	return ""
}

// noOverlap checks that no ID is in two grants. The grants are sorted by their first
// ID, so it is enough to compare each with the earlier grant that reaches highest.
func noOverlap(s *counter) {
	var highest *grant
	for i := range s.grants {
		g := &s.grants[i]
		if highest != nil && g.first <= highest.last {
			s.violation("no-overlap", func() string {
				return fmt.Sprintf("ID %d was issued twice: %s and %s", g.first, s.got(highest.op), s.got(g.op))
			}, highest.op, g.op)
		}
		if highest == nil || g.last > highest.last {
			highest = g
		}
	}
}

// anyNode stands for the holder of every ID that a node minted. The nodes count as one
// holder, because a caller cannot tell which of them minted its ID.
// The nodes of a standby site are another holder.
const anyNode, anyStandbyNode = -1, -2

// holderOf returns who minted the Snowflake ID of op: the index of a client that has
// its own lease, or the nodes of a site.
func holderOf(run *history.Run, op *history.Op) int {
	switch c := run.Clients[op.Client]; {
	case c.Buffered:
		return int(op.Client)
	case c.Standby:
		return anyStandbyNode
	}
	return anyNode
}

// oneHolder checks that each tick of a Snowflake worker is used by only one holder.
func oneHolder(s *sequence) {
	// Time is the highest field of an ID, so the grants of one tick are adjacent.
	tick, users := ids.Tick(-1), map[ids.Worker]*history.Op{}
	for _, g := range s.grants {
		parts, _ := s.Snowflake.Layout.Decode(g.first)
		if parts.Tick != tick {
			tick = parts.Tick
			clear(users)
		}
		if first := users[parts.Worker]; first == nil {
			users[parts.Worker] = g.op
		} else if holderOf(s.run, first) != holderOf(s.run, g.op) {
			s.violation("one-holder", func() string {
				return fmt.Sprintf("tick %d of worker %d had two holders: %s and %s", tick, parts.Worker, s.got(first), s.got(g.op))
			}, first, g.op)
		}
	}
}

// neverBackwards checks that no client found the cluster behind a position that the
// client had already seen.
func neverBackwards(s *sequence) {
	for i := range s.ops {
		if op := &s.ops[i]; op.Outcome == history.Backwards && !aheadOfTheBooks(s, op) {
			s.violation("backwards", func() string {
				return s.client(op) + " found that the cluster has gone backwards"
			}, op)
		}
	}
}
