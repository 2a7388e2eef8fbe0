package fsm

import (
	"cmp"

	"github.com/idraft/idraft/ids"
)

// definitionFields codes the attributes that every definition has. The list is
// released, so a new attribute goes into optionalDefinitionFields.
func definitionFields(c *codec, d *ids.Definition) {
	text(c, &d.Name)
	number(c, &d.Mode)
	number(c, &d.Start)
	number(c, &d.Increment)
	number(c, &d.Max)
	number(c, &d.RangeSize)
	number(c, &d.MaxRange)
	number(c, &d.KeyRetention)
	text(c, &d.Description)
	number(c, &d.Kind)
	text(c, &d.Prefix)
	number(c, &d.Width)
	number(c, &d.ScrambleBits)
	number(c, &d.ScrambleDigits)
	number(c, &d.UUIDVersion)
	if d.Kind == ids.Snowflake {
		snowflakeFields(c, &d.Snowflake)
	}
}

// The features that a definition may use.
var (
	SeriesFeature = Feature{Name: "series", Since: 2}
	FormatFeature = Feature{Name: "format", Since: 2}
	LedgerFeature = Feature{Name: "ledger", Since: 2}
	ShardsFeature = Feature{Name: "shards", Since: 2}
)

// optionalDefinitionFields codes the attributes that came after the first release, for all the
// commands and records that hold a definition. A new one takes one line, such as:
//
//	optional(c, Feature{Name: "color", Since: 3}, &d.Color, text)
func optionalDefinitionFields(c *codec, d *ids.Definition) {
	series := seriesSettings{d.Reset, d.Zone, d.KeepPeriods, d.Scoped, d.MaxSeries}
	ledger := ledgerSettings{d.Ledger, d.MaxLedgerRows}
	optional(c, SeriesFeature, &series, seriesSettingsFields)
	optional(c, FormatFeature, &d.TextFormat, text)
	optional(c, LedgerFeature, &ledger, ledgerSettingsFields)
	optional(c, ShardsFeature, &d.Shards, number)
	if c.reading {
		d.Reset, d.Zone, d.KeepPeriods, d.Scoped, d.MaxSeries = series.reset, series.zone, series.keepPeriods, series.scoped, series.maxSeries
		d.Ledger, d.MaxLedgerRows = ledger.kept, ledger.maxRows
	}
}

// seriesSettings is the part of a definition that is stored under [SeriesFeature].
type seriesSettings struct {
	reset       ids.Reset
	zone        string
	keepPeriods int
	scoped      bool
	maxSeries   int64
}

func seriesSettingsFields(c *codec, s *seriesSettings) {
	number(c, &s.reset)
	text(c, &s.zone)
	number(c, &s.keepPeriods)
	flag(c, &s.scoped)
	number(c, &s.maxSeries)
}

// ledgerSettings is the part of a definition that is stored under [LedgerFeature].
type ledgerSettings struct {
	kept    bool
	maxRows int64
}

func ledgerSettingsFields(c *codec, l *ledgerSettings) {
	flag(c, &l.kept)
	number(c, &l.maxRows)
}

func snowflakeFields(c *codec, s *ids.SnowflakeSettings) {
	fields, tick, epoch := s.Layout.Fields(), s.Layout.Tick(), Millis(s.Layout.Epoch().UnixMilli())
	text(c, &fields)
	number(c, &tick)
	number(c, &epoch)
	if c.reading {
		var err error
		if s.Layout, err = ids.NewLayout(fields, tick, epoch.Time()); err != nil {
			c.fail(errMalformed)
		}
	}
	number(c, &s.ClockPolicy)
	number(c, &s.MaxWait)
	number(c, &s.FirstWorker)
	number(c, &s.LastWorker)
	number(c, &s.Horizon)
}

// Create makes a sequence, or revives a deleted one at its old mark.
type Create struct {
	// Definition must be valid.
	Definition ids.Definition
	// IfMissing accepts an existing sequence whose fixed attributes are the same.
	IfMissing bool
	// Request, unless empty, is the same in every retry of one call.
	Request string
	// ScrambleKey is the key for a new scrambled sequence. A revived one keeps its old key.
	ScrambleKey string
	// StartStated is whether an admin chose the start by hand.
	StartStated bool
	// Replace lets the definition take the place of a deleted sequence that never issued an ID.
	// It has no effect with IfMissing.
	Replace bool
	// Undescribed, unless empty, is the request that deleted that sequence. It says that no
	// client had been told any definition of the name by then.
	Undescribed string
	// Floor is the oldest open period of a new sequence that resets. A revived one keeps its own.
	Floor ids.Date
}

func (*Create) opcode() opcode { return opCreate }

func (cmd *Create) fields(c *codec) {
	definitionFields(c, &cmd.Definition)
	flag(c, &cmd.IfMissing)
	text(c, &cmd.Request)
	text(c, &cmd.ScrambleKey)
	flag(c, &cmd.StartStated)
}

func (cmd *Create) optionalFields(c *codec) {
	optional(c, replaceField, &cmd.Replace, flag)
	optional(c, undescribedField, &cmd.Undescribed, text)
	optionalDefinitionFields(c, &cmd.Definition)
	optional(c, floorField, &cmd.Floor, number)
}

func (cmd *Create) apply(t *txn) Result {
	def := cmd.Definition
	var s Sequence
	switch found := t.get(sequenceKey(def.Name), &s); {
	case !found:
		if err := cmp.Or(t.checkRoom(), t.checkRestoreGuard(cmd)); err != nil {
			return Result{Err: err}
		}
		if err := t.checkNotDated(def.Name); err != nil && cmd.IfMissing {
			return Result{Err: err}
		}
		t.meta.Sequences++
		s = cmd.newSequence(t)
	case cmd.Replace && t.replaces(&s, cmd):
		formerKinds := s.formerKinds.with(s.Kind)
		t.forgetPeriods(&s)
		s = cmd.newSequence(t)
		s.formerKinds = formerKinds
	case s.deleted:
		if err := t.redefine(&s, def); err != nil {
			return Result{Err: t.errNotRevived(&s, cmd, err)}
		}
	case cmd.Request != "" && cmd.Request == s.request:
		return Result{Sequence: s, Created: true}
	case cmd.IfMissing:
		return Result{Sequence: s, Err: s.CheckFixed(def)}
	default:
		return Result{Err: ids.ErrExists.Errorf("sequence %q already exists", def.Name)}
	}
	s.deleted, s.request, s.createdIn = false, cmd.Request, t.meta.Archive.nextPlan()
	result := t.save(s)
	result.Created = true
	return result
}

func (cmd *Create) newSequence(t *txn) Sequence {
	def := cmd.Definition
	s := Sequence{Definition: def, Created: t.entryTime, ScrambleKey: cmd.ScrambleKey, usage: newUsage(t.entryTime, 0), longestHorizon: def.Snowflake.Horizon}
	if def.Kind == ids.Snowflake && t.meta.restored != 0 {
		s.leaseFloor = Millis(s.LeaseFloor(t.meta.restored.Time()).UnixMilli())
	}
	if def.Reset != ids.Never {
		t.openPeriods(&s, cmd.Floor, def.Reset.Add(cmd.Floor, def.KeepPeriods))
	}
	return s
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

func (*Update) opcode() opcode              { return opUpdate }
func (cmd *Update) fields(c *codec)         { definitionFields(c, &cmd.Definition) }
func (cmd *Update) optionalFields(c *codec) { optionalDefinitionFields(c, &cmd.Definition) }

func (cmd *Update) apply(t *txn) Result {
	s, err := t.sequence(cmd.Definition.Name)
	if err == nil {
		err = t.redefine(&s, cmd.Definition)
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

// redefine replaces the definition, unless that would change the value of a position
// or put the max below a reserved one.
func (t *txn) redefine(s *Sequence, def ids.Definition) error {
	if err := s.CheckFixed(def); err != nil {
		return err
	}
	if def.Capacity() < s.Mark {
		return ids.ErrConflict.Errorf("max %d is too low: sequence %q has reserved IDs up to %d", def.Max, s.Name, s.Value(s.Mark-1))
	}
	skip := min(s.pendingSkip, def.Capacity()-s.Mark)
	s.Definition, s.Mark, s.pendingSkip = def, s.Mark+skip, s.pendingSkip-skip
	s.usage.skip(skip)
	s.longestHorizon = max(s.longestHorizon, def.Snowflake.Horizon)
	if s.HasSeries() {
		t.sumUpPeriods(s) // a restore may have left series above the old max
	}
	return nil
}
