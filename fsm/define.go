package fsm

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/idraft/idraft/ids"
)

// Create makes a sequence, or revives a deleted one at its old mark.
type Create struct {
	// Definition must be valid.
	Definition ids.Definition
	// IfMissing accepts a sequence that is in place and issues the same values.
	IfMissing bool
	// Request, unless empty, is the same in every retry of one call.
	Request string
	// ScrambleKey is the key of a scrambled sequence, if it turns out to be new.
	ScrambleKey string
	// StartStated is whether the caller chose the start.
	StartStated bool
}

func (*Create) opcode() opcode { return opCreate }

func (cmd *Create) fields(c *codec) {
	definitionFields(c, &cmd.Definition)
	flag(c, &cmd.IfMissing)
	text(c, &cmd.Request)
	text(c, &cmd.ScrambleKey)
	flag(c, &cmd.StartStated)
}

func (cmd *Create) apply(t *txn) Result {
	def := cmd.Definition
	var s Sequence
	switch found := t.get(sequenceKey(def.Name), &s); {
	case !found:
		if err := cmp.Or(t.checkRoom(), t.checkGuard(cmd)); err != nil {
			return Result{Err: err}
		}
		t.meta.Sequences++
		s = Sequence{Definition: def, Created: t.now, ScrambleKey: cmd.ScrambleKey, usage: newUsage(t.now, 0), longestHorizon: def.Snowflake.Horizon}
		if def.Kind == ids.Snowflake && t.meta.restored != 0 {
			s.leaseFloor = Millis(s.LeaseFloor(t.meta.restored.Time()).UnixMilli())
		}
	case s.deleted:
		if err := s.redefine(def); err != nil {
			return Result{Err: fmt.Errorf("a deleted sequence keeps its name, and creating it again revives it: %w", err)}
		}
	case cmd.Request != "" && cmd.Request == s.request:
		return Result{Sequence: s, Created: true}
	case cmd.IfMissing:
		return Result{Sequence: s, Err: s.checkFixed(def)}
	default:
		return Result{Err: ids.ErrExists.Errorf("sequence %q already exists", def.Name)}
	}
	s.deleted, s.request = false, cmd.Request
	result := t.save(s)
	result.Created = true
	return result
}

func (t *txn) checkRoom() error {
	if t.meta.Sequences >= t.limits.sequences {
		return ids.ErrLimit.Errorf("the cluster holds its limit of %d sequences, deleted ones included", t.limits.sequences)
	}
	return nil
}

// Update replaces a definition.
type Update struct {
	// Definition must be valid.
	Definition ids.Definition
}

func (*Update) opcode() opcode      { return opUpdate }
func (cmd *Update) fields(c *codec) { definitionFields(c, &cmd.Definition) }

func (cmd *Update) apply(t *txn) Result {
	s, err := t.sequence(cmd.Definition.Name)
	if err == nil {
		err = s.redefine(cmd.Definition)
	}
	if err != nil {
		return Result{Err: err}
	}
	return t.save(s)
}

// Delete turns a sequence into a tombstone.
type Delete struct {
	Name string
	// Request is as in Create.
	Request string
}

func (*Delete) opcode() opcode { return opDelete }

func (cmd *Delete) fields(c *codec) {
	text(c, &cmd.Name)
	text(c, &cmd.Request)
}

func (cmd *Delete) apply(t *txn) Result {
	var s Sequence
	if t.get(sequenceKey(cmd.Name), &s) && s.deleted && cmd.Request != "" && cmd.Request == s.request {
		return Result{Sequence: s}
	}
	s, err := t.sequence(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	s.deleted, s.request = true, cmd.Request
	return t.save(s)
}

// redefine keeps every reserved position at the value that it had.
func (s *Sequence) redefine(def ids.Definition) error {
	if err := s.checkFixed(def); err != nil {
		return err
	}
	if def.Capacity() < s.Mark {
		return ids.ErrConflict.Errorf("max %d is too low: sequence %q has reserved IDs up to %d", def.Max, s.Name, s.Value(s.Mark-1))
	}
	paid := min(s.owed, def.Capacity()-s.Mark)
	s.Definition, s.Mark, s.owed = def, s.Mark+paid, s.owed-paid
	s.usage.skip(paid)
	s.longestHorizon = max(s.longestHorizon, def.Snowflake.Horizon)
	return nil
}

// checkFixed refuses a change to the fields that say which value a position has
// and what is promised of it.
func (s *Sequence) checkFixed(def ids.Definition) error {
	have, want := s.Snowflake, def.Snowflake
	switch {
	case def.Kind != s.Kind:
		return errFixed(s.Name, "kind", s.Kind, def.Kind)
	case def.ScrambleBits != s.ScrambleBits:
		return errFixed(s.Name, "number of scrambled bits", s.ScrambleBits, def.ScrambleBits)
	case def.ScrambleDigits != s.ScrambleDigits:
		return errFixed(s.Name, "number of scrambled digits", s.ScrambleDigits, def.ScrambleDigits)
	case def.UUIDVersion != s.UUIDVersion:
		return errFixed(s.Name, "UUID version", s.UUIDVersion, def.UUIDVersion)
	case want.Layout != have.Layout:
		return errFixed(s.Name, "layout", have.Layout, want.Layout)
	case want.ClockPolicy != have.ClockPolicy:
		return errFixed(s.Name, "clock policy", have.ClockPolicy, want.ClockPolicy)
	case want.MaxWait != have.MaxWait:
		return errFixed(s.Name, "max wait", have.MaxWait, want.MaxWait)
	case def.Prefix != s.Prefix:
		return errFixed(s.Name, "prefix", strconv.Quote(s.Prefix), strconv.Quote(def.Prefix))
	case def.Width != s.Width:
		return errFixed(s.Name, "width", s.Width, def.Width)
	case def.Mode != s.Mode:
		return errFixed(s.Name, "mode", s.Mode, def.Mode)
	case def.Start != s.Start:
		return errFixed(s.Name, "start", s.Start, def.Start)
	case def.Increment != s.Increment:
		return errFixed(s.Name, "increment", s.Increment, def.Increment)
	}
	return nil
}

func errFixed[T comparable](name, field string, have, want T) error {
	return ids.ErrConflict.Errorf("the %s of sequence %q is %v and can never change to %v: keep it, or use another name",
		field, name, have, want)
}
