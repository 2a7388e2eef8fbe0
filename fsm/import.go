package fsm

import (
	"cmp"
	"math"

	"github.com/idraft/idraft/ids"
)

// Import takes over a counter of another system: it creates or revives the
// sequence if need be, and raises its mark past the old system's IDs. As after a
// [Raise], the leader must discard the part of its window below Result.From.
type Import struct {
	// Definition must be a valid counter.
	Definition ids.Definition
	// Next is the lowest ID that the old system has not reserved.
	Next int64
	// Skip is how many more IDs to leave to the old system, if it is still running.
	Skip int64
	// Force goes on although the old system has crossed its ceiling, or the
	// restore guard is on.
	Force bool
}

func (*Import) opcode() opcode { return opImport }

func (cmd *Import) fields(c *codec) {
	definitionFields(c, &cmd.Definition)
	number(c, &cmd.Next)
	number(c, &cmd.Skip)
	flag(c, &cmd.Force)
}

func (cmd *Import) optionalFields(c *codec) { optionalDefinitionFields(c, &cmd.Definition) }

func (cmd *Import) apply(t *txn) Result {
	result, isNew := cmd.plan(t)
	if result.Err == nil {
		if isNew {
			t.meta.Sequences++
		}
		result.Sequence = t.save(result.Sequence).Sequence
	}
	return result
}

// PlanImport returns what the commands would do now. Each must name another sequence.
func (f *FSM) PlanImport(commands []*Import) ([]Result, error) {
	results := make([]Result, len(commands))
	return results, f.view(func(t *txn) {
		for i, cmd := range commands {
			var isNew bool
			if results[i], isNew = cmd.plan(t); isNew && results[i].Err == nil {
				t.meta.Sequences++ // in this view only, so that later commands meet the limit
			}
		}
	})
}

// ImportRoom returns how many sequences the commands would add, and how many more the
// limit allows. An import that takes several calls can thus check its total beforehand.
func (f *FSM) ImportRoom(commands []*Import) (needed, room int, err error) {
	err = f.view(func(t *txn) {
		room = max(t.limits.sequences-t.meta.Sequences, 0)
		for _, cmd := range commands {
			if !t.get(sequenceKey(cmd.Definition.Name), new(Sequence)) {
				needed++
			}
		}
	})
	return needed, room, err
}

// plan works out the result of the import, and changes nothing.
func (cmd *Import) plan(t *txn) (result Result, isNew bool) {
	old := cmd.Definition
	var s Sequence
	if isNew = !t.get(sequenceKey(old.Name), &s); isNew {
		if err := cmp.Or(t.checkRoom(), t.checkNotDated(old.Name)); err != nil {
			return Result{Err: err}, isNew
		}
		if t.meta.Guarded && !cmd.Force {
			return Result{Err: errGuarded(old.Name, "the old system's mark may lie below them: "+
				"add a --skip that covers those IDs, and --force")}, isNew
		}
		s = Sequence{Definition: old, Created: t.entryTime, usage: newUsage(t.entryTime, 0)}
	}
	floor, err := cmd.floor(&s)
	if err != nil {
		return Result{Err: err}, isNew
	}

	// Once idraft has reserved values above the ceiling, they may be in use. The ceiling
	// then stays where it is, unless Force accepts that the old system has crossed it.
	switch inUse := s.imported && s.Mark > s.PositionFrom(s.OldCeiling); {
	case inUse && cmd.Next > s.OldCeiling && !cmd.Force:
		return Result{Err: ids.ErrConflict.Errorf("the old counter of %q has crossed its ceiling: it has reserved up to %d, and idraft has issued from %d on, "+
			"so those IDs may exist twice; stop the old service, look for duplicates, and import again with --force", s.Name, cmd.Next-1, s.OldCeiling)}, isNew
	case !s.imported:
		s.OldCeiling = s.Value(floor)
	case !inUse || cmd.Next > s.OldCeiling:
		s.OldCeiling = max(s.OldCeiling, s.Value(floor))
	}
	result = Result{From: floor, To: floor, Created: isNew || s.deleted, Raised: floor > s.Mark}
	if result.Created {
		s.createdIn = t.meta.Archive.nextPlan()
	}
	s.imported, s.deleted = true, false
	s.raise(floor)
	result.Sequence = s
	return result, isNew
}

// floor returns the position of the first value of s that lies past the old IDs.
func (cmd *Import) floor(s *Sequence) (ids.Position, error) {
	old := cmd.Definition
	if s.Kind != ids.Counter {
		return 0, ids.ErrConflict.Errorf("sequence %q is a %v sequence, and only a counter can be imported into", s.Name, s.Kind)
	}
	if s.HasSeries() || s.NeedsFinishing() || s.Ledger {
		return 0, ids.ErrConflict.Errorf("sequence %q has series, a format, shards or a ledger, and only a plain counter can be imported into: use `idraft sequence advance`", s.Name)
	}
	// With an increment above 1, the old system may have left the other remainders to
	// other systems. The sequence must stay within the old remainder.
	if s.Increment%old.Increment != 0 || (s.Start-old.Start)%old.Increment != 0 {
		return 0, ids.ErrConflict.Errorf("sequence %q has start %d and increment %d, and would issue IDs that the old counter, with %d and %d, leaves to others",
			s.Name, s.Start, s.Increment, old.Start, old.Increment)
	}
	if cmd.Next >= 0 && cmd.Skip >= 0 && cmd.Skip <= (math.MaxInt64-cmd.Next)/old.Increment {
		if floor := s.PositionFrom(cmd.Next + cmd.Skip*old.Increment); floor < s.Capacity() {
			return floor, nil
		}
	}
	return 0, ids.ErrInvalid.Errorf("sequence %q has no value past %d and a skip of %d: its max is %d", s.Name, cmd.Next, cmd.Skip, s.Max)
}
