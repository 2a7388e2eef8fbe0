package fsm

import (
	"math"

	"github.com/idraft/idraft/ids"
)

func (g generator) archiveID() string { return oneOf(g, "x", "x", "y") }
func (g generator) nonce() string     { return oneOf(g, "n1", "n1", "n1", "n1", "n2") }

func (g generator) settings() ArchiveSettings {
	return ArchiveSettings{URL: oneOf(g, "file:///a", "file:///a", "file:///b"), Headroom: 1, Interval: 2, Keep: 3}
}

// modelArchive has no serials of plans. It visits every ceiling at each step of a record instead.
type modelArchive struct {
	url, id string
	stored  uint64
	pending *PlanRecord
	// unplanned is whether nothing has been planned since the archive was enabled.
	unplanned bool
}

type modelCeiling struct {
	inForce, planned uint64
	// inPlan is whether the pending record puts planned in force.
	inPlan bool
}

func (m *model) lift(c *modelCeiling, to uint64) {
	c.planned, c.inPlan = max(c.planned, to), false
	if m.archive.unplanned {
		c.inForce = c.planned
	}
}

func (m *model) eachCeiling(visit func(*modelCeiling)) {
	for _, s := range m.sequences {
		if s.limit != nil {
			visit(s.limit)
		}
		for _, c := range s.covered {
			visit(c)
		}
	}
}

// saved gives a sequence that has just been written its first ceiling, or takes it away.
func (m *model) saved(s *modelSequence) {
	switch {
	case m.archive.url == "" || s.def.Kind == ids.Snowflake:
		s.limit = nil
	case s.limit != nil:
	case s.def.Mode == ids.Gapless:
		s.limit = new(modelCeiling)
		m.lift(s.limit, math.MaxUint64)
	default:
		s.limit = new(modelCeiling)
		m.lift(s.limit, uint64(s.mark+min(ids.Position(s.def.MaxRange), s.left(), max(s.left()/64, 1))))
	}
}

// revive undoes a deletion. A gapless sequence then waits for a record, as a new one does.
func (s *modelSequence) revive() {
	if s.deleted && s.def.Mode == ids.Gapless {
		s.limit = nil
	}
	s.deleted = false
}

// room returns how many values the ceiling of s allows.
func (m *model) room(s *modelSequence) ids.Position {
	if m.archive.url == "" || s.limit == nil {
		return math.MaxUint64
	}
	return max(ids.Position(s.limit.inForce), s.mark) - s.mark
}

// leaseLimit returns the tick at which the leases of a worker must end.
func (m *model) leaseLimit(s *modelSequence, w ids.Worker) ids.Tick {
	switch {
	case m.archive.url == "":
		return modelTicks
	case s.covered[w] == nil:
		return 0
	}
	return ids.Tick(s.covered[w].inForce)
}

func (m *model) covers(s *modelSequence, w ids.Worker, now Millis) bool {
	return m.leaseLimit(s, w) >= min(modelTick(now)+3, modelTicks)
}

func (m *model) enable(cmd *EnableArchive) outcome {
	if m.archive.url != "" {
		return outcome{refused: ids.ErrConflict}
	}
	m.archive = modelArchive{url: cmd.Settings.URL, id: cmd.ID, stored: cmd.After.Number, unplanned: true}
	for _, s := range m.sequences {
		m.saved(s)
	}
	m.eachCeiling(func(c *modelCeiling) { c.inForce = c.planned })
	return outcome{}
}

func (m *model) plan(cmd *PlanRecord) outcome {
	if a := m.archive; a.url == "" || a.pending != nil || cmd.Number != a.stored+1 {
		return outcome{refused: ids.ErrConflict}
	}
	m.archive.pending, m.archive.unplanned = cmd, false
	m.eachCeiling(func(c *modelCeiling) { c.inPlan = true })
	return outcome{}
}

func (m *model) confirm(cmd *ConfirmRecord) outcome {
	plan := m.archive.pending
	if plan == nil || plan.Nonce != cmd.Nonce {
		return outcome{refused: ids.ErrConflict}
	}
	m.archive.stored, m.archive.pending = plan.Number, nil
	m.eachCeiling(func(c *modelCeiling) {
		if c.inPlan {
			c.inForce = c.planned
		}
	})
	if plan.Closing {
		m.archive.url = ""
	}
	return outcome{}
}

func (m *model) liftCeiling(s *modelSequence, to ids.Position) outcome {
	if m.archive.url == "" || s.def.Kind == ids.Snowflake || s.def.Mode == ids.Gapless {
		return outcome{refused: ids.ErrConflict}
	}
	m.lift(s.limit, uint64(min(to, s.mark+s.left())))
	return outcome{}
}

func (m *model) cover(s *modelSequence, cmd *CoverWorkers) outcome {
	if m.archive.url == "" || s.def.Kind != ids.Snowflake {
		return outcome{refused: ids.ErrConflict}
	}
	for _, n := range cmd.Workers {
		if _, known := s.workers[n]; !known {
			if !s.hasRoomFor(n) {
				continue
			}
			s.workers[n] = worker{number: n}
		}
		if s.covered[n] == nil {
			s.covered[n] = new(modelCeiling)
		}
		m.lift(s.covered[n], uint64(min(cmd.To, modelTicks)))
	}
	return outcome{}
}

// conflictUnless is the outcome of a command that changes nothing which the model knows.
func conflictUnless(accepted bool) outcome {
	if accepted {
		return outcome{}
	}
	return outcome{refused: ids.ErrConflict}
}
