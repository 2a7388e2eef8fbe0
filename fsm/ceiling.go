package fsm

import (
	"io"
	"math"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// ceilingShareDivisor keeps a ceiling within 1/64 of what its sequence has left, since a
// restore skips all that lies below the ceiling.
const ceilingShareDivisor = 64

// provenShareDivisor takes its place for a proven demand; see [Sequence.PeriodHeadroom].
const provenShareDivisor = 4

// ceiling limits the mark of a sequence, the marks of all the series of a period, or the leases
// of a worker, while the cluster has an archive.
//
// Invariant: planned never falls, and comes into force only once a record that holds it is
// stored. So the planned ceilings in the newest record lie at or above all that is issued.
type ceiling[T ids.Position | ids.Tick] struct {
	// planned is in force once the plan with that serial is applied, and earlier until then.
	// Confirming a record therefore takes one write, however many ceilings it lifts.
	earlier, planned T
	plan             uint64
}

func ceilingFields[T ids.Position | ids.Tick](c *codec, v *ceiling[T]) {
	number(c, &v.earlier)
	number(c, &v.planned)
	number(c, &v.plan)
}

func (c ceiling[T]) inForce(a Archive) T {
	if c.plan <= a.applied {
		return c.planned
	}
	return c.earlier
}

// lifted returns the ceiling with a rise that the next plan takes in.
func (c ceiling[T]) lifted(a Archive, to T) ceiling[T] {
	return ceiling[T]{earlier: c.inForce(a), planned: max(c.planned, to), plan: a.plans + 1}
}

// Headroom returns how far the ceiling of s should lie above its mark to cover count values:
// at least one range of the largest size, but within a small share of what s has left.
//
// Records rely on the result for a count of 0, so changing it takes a new command version.
func (s *Sequence) Headroom(count ids.Position) ids.Position {
	left := s.Capacity() - s.Mark
	return min(max(count, ids.Position(s.MaxRange)), max(left/ceilingShareDivisor, 1), left)
}

// PeriodHeadroom is [Sequence.Headroom] above the highest mark of a period. proven is the most that
// one series has used in any period.
//
// A sequence that resets may be meant to use much of its values in each period, as with four
// digits for a day's orders. What a restore skips is lost only to that period, so the share may
// grow to meet a demand that has been proven.
func (s *Sequence) PeriodHeadroom(p *Period, count, proven ids.Position) ids.Position {
	left := s.Capacity() - min(p.Highest, s.Capacity())
	headroom := min(max(count, ids.Position(s.MaxRange)), max(left/ceilingShareDivisor, 1), left)
	if s.Reset == ids.Never {
		return headroom
	}
	return max(headroom, min(count, proven, left/provenShareDivisor))
}

// ceilingOrDefault returns the ceiling of a sequence that has one. One that has not been
// saved since the archive's first plan has none stored, and has the least headroom by that plan.
// This spares a cluster a write for each of its sequences when it enables or restores an archive.
func (s *Sequence) ceilingOrDefault() ceiling[ids.Position] {
	if s.ceiling.plan != 0 {
		return s.ceiling
	}
	return ceiling[ids.Position]{planned: s.Mark + s.Headroom(0), plan: 1}
}

// HasCeiling reports whether an archive limits the mark of s.
func (s *Sequence) HasCeiling() bool {
	return s.Kind.Counts() && s.Mode != ids.Gapless && !s.HasSeries()
}

// HasPeriodCeilings reports whether an archive limits the marks of the series of s.
func (s *Sequence) HasPeriodCeilings() bool { return s.Mode != ids.Gapless && s.HasSeries() }

// Ceiling returns the position up to which the values of s may be reserved. It may lie above
// the capacity, or after a raise below the mark. It is 0 until a record holds s.
func (a Archive) Ceiling(s *Sequence) ids.Position {
	if !a.On() || !s.HasCeiling() {
		return math.MaxUint64
	}
	return s.ceilingOrDefault().inForce(a)
}

// PeriodCeiling is [Archive.Ceiling] for all the series of one period, born or not. It has no
// default, and is 0 until it is lifted.
func (a Archive) PeriodCeiling(s *Sequence, p *Period) ids.Position {
	if !a.On() || s.Mode == ids.Gapless {
		return math.MaxUint64
	}
	return p.ceiling.inForce(a)
}

// PlannedCeiling returns the ceiling of s that is in force once the next record is stored.
func (s *Sequence) PlannedCeiling() ids.Position { return s.ceilingOrDefault().planned }

// PlannedCeiling returns the ceiling of p that is in force once the next record is stored.
func (p *Period) PlannedCeiling() ids.Position { return p.ceiling.planned }

// fixCeiling gives s the ceiling with which it is to be saved. A default ceiling follows from
// the mark, so it is taken from the stored sequence before that changes.
func (t *txn) fixCeiling(s *Sequence) {
	switch a := t.meta.Archive; {
	case !a.On() || !s.HasCeiling():
		s.ceiling = ceiling[ids.Position]{}
	case s.ceiling.plan == 0:
		if stored := new(Sequence); t.get(sequenceKey(s.Name), stored) {
			s.ceiling = stored.ceilingOrDefault()
		} else {
			s.ceiling = s.ceiling.lifted(a, s.PlannedCeiling())
		}
	}
}

// ErrAtCeiling is the answer of a sequence that waits for a record.
func ErrAtCeiling(name string) error {
	return ids.ErrUnavailable.Errorf("sequence %q has reached its ceiling, and goes on when the archive has stored the next record: see `idraft archive status`", name)
}

// LiftCeiling raises the ceiling of a sequence, or of one of its periods, with the next plan.
type LiftCeiling struct {
	Name string
	// Period is zero unless the sequence resets.
	Period ids.Date
	To     ids.Position
}

func (*LiftCeiling) opcode() opcode { return opLiftCeiling }

func (cmd *LiftCeiling) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.To)
}

func (cmd *LiftCeiling) optionalFields(c *codec) { optional(c, SeriesFeature, &cmd.Period, number) }

func (cmd *LiftCeiling) apply(t *txn) Result {
	s, err := t.sequence(cmd.Name)
	switch {
	case err != nil:
		return Result{Err: err}
	case !t.meta.Archive.On():
		return Result{Err: ErrNoArchive}
	case (s.Reset != ids.Never) != (cmd.Period != 0) || s.Reset.Period(cmd.Period) != cmd.Period:
		return Result{Err: ids.ErrConflict.Errorf("sequence %q has no period %q", s.Name, cmd.Period)}
	case s.HasPeriodCeilings():
		t.liftPeriod(&s, cmd.Period, min(cmd.To, s.Capacity()))
	case s.HasCeiling():
		s.ceiling = s.ceilingOrDefault().lifted(t.meta.Archive, min(cmd.To, s.Capacity()))
	default:
		return Result{Err: ids.ErrConflict.Errorf("sequence %q has no ceiling", s.Name)}
	}
	return t.save(s)
}

// liftPeriod raises the ceiling of a period, unless that has been closed since the leader chose it.
//
// A ceiling is dropped with its closed period. That is safe, since every state without it has the
// floor that refuses the period.
func (t *txn) liftPeriod(s *Sequence, first ids.Date, to ids.Position) {
	if first < s.Floor() {
		return
	}
	p := t.period(s, first)
	p.ceiling = p.ceiling.lifted(t.meta.Archive, to)
	s.series.covered = max(s.series.covered, p.ceiling.planned)
	t.put(periodKey(s.Name, first), &p)
}

// CoverWorkers raises the ceilings of some workers of a Snowflake sequence with the next plan.
// It passes over those for which the limits on workers leave no room.
type CoverWorkers struct {
	Name    string
	Workers []ids.Worker
	To      ids.Tick
}

func (*CoverWorkers) opcode() opcode { return opCoverWorkers }

func (cmd *CoverWorkers) fields(c *codec) {
	text(c, &cmd.Name)
	for i := range length(c, len(cmd.Workers)) {
		if c.reading {
			cmd.Workers = append(cmd.Workers, 0)
		}
		number(c, &cmd.Workers[i])
	}
	number(c, &cmd.To)
}

func (cmd *CoverWorkers) apply(t *txn) Result {
	s, err := t.sequence(cmd.Name)
	switch {
	case err != nil:
		return Result{Err: err}
	case !t.meta.Archive.On():
		return Result{Err: ErrNoArchive}
	case s.Kind != ids.Snowflake:
		return Result{Err: ids.ErrConflict.Errorf("sequence %q has no workers", s.Name)}
	}
	for _, number := range cmd.Workers {
		w := worker{number: number}
		if !t.get(workerKey(s.Name, number), &w) {
			if !t.hasRoomFor(&s, number) {
				continue
			}
			t.meta.workers++
		}
		w.ceiling = w.ceiling.lifted(t.meta.Archive, min(cmd.To, s.Snowflake.Layout.Ticks()))
		t.put(workerKey(s.Name, number), &w)
	}
	return Result{Sequence: s}
}

// leaseLimit returns the tick at which the leases of w must end at the latest.
func (a Archive) leaseLimit(layout ids.Layout, w *worker) ids.Tick {
	if !a.On() {
		return layout.Ticks()
	}
	return w.ceiling.inForce(a)
}

// covers reports whether the ceiling of w leaves room for a lease that is worth having.
func (a Archive) covers(layout ids.Layout, w *worker, now Millis) bool {
	return a.leaseLimit(layout, w) >= min(layout.TickAt(now.Time().Add(shortWait))+1, layout.Ticks())
}

// Takeover is the record with which a restored cluster begins its use of an archive.
type Takeover struct {
	// URL is where the archive was read, which may differ from where it was written.
	URL    string
	Record Record
}

// AtCeilings writes a state with every mark moved up to its planned ceiling, past all that the
// cluster can issue before it stores another record. The result has no ceilings, and promises
// nothing more. A state that has never had an archive stays as it is.
type AtCeilings struct {
	out      *snapshot.Writer
	takeover Takeover
	// archive is the one in the state, whose record comes before those of sequences, periods and workers.
	archive Archive
}

// NewAtCeilings starts a state on out. It is a backup if label is not nil. takeover is zero
// unless the state comes from the archive's records.
func NewAtCeilings(out io.Writer, label *Backup, takeover Takeover) (*AtCeilings, error) {
	w := &AtCeilings{out: snapshot.NewWriter(out), takeover: takeover}
	if label == nil {
		return w, nil
	}
	return w, label.writeLabel(w.out)
}

// Write takes the records of the state, in the order of their keys.
func (w *AtCeilings) Write(key, value []byte) (err error) {
	switch {
	case len(key) == 0:
		err = errMalformed
	case key[0] == tableMeta:
		value, err = rewrite(value, w.resetArchive)
	case w.archive == Archive{}:
	case key[0] == tableSequence:
		value, err = rewrite(value, w.moveSequence)
	case key[0] == tablePeriod:
		value, err = rewrite(value, w.movePeriod)
	case key[0] == tableWorker:
		value, err = rewrite(value, w.moveWorker)
	}
	if err != nil {
		return asSnapshotError(err)
	}
	return w.out.Write(key, value)
}

// Close ends the state.
func (w *AtCeilings) Close() error { return w.out.Close() }

func (w *AtCeilings) resetArchive(m *Meta) {
	a := &m.Archive
	w.archive = *a
	a.Base, a.ChangeBytes, a.plans, a.applied = 0, 0, 0, 0
	if w.takeover.URL != "" {
		a.URL, a.Stored, a.Pending, a.Addresses = w.takeover.URL, w.takeover.Record, Record{}, ""
	}
}

// promises reports whether any ceiling can be in force, or in a record.
func (a Archive) promises() bool { return a.On() && max(a.plans, a.applied) > 0 }

func (w *AtCeilings) moveSequence(s *Sequence) {
	if w.archive.promises() && s.HasCeiling() {
		s.skipTo(s.PlannedCeiling())
	}
	if covered := s.series.covered; w.archive.promises() && covered > 0 {
		s.Mark = max(s.Mark, min(covered, s.Capacity()))
		s.series.serial++
	}
	s.forgetPlans()
}

// movePeriod moves all the series of a period, since none lies below its base.
func (w *AtCeilings) movePeriod(p *Period) {
	if w.archive.promises() {
		p.raiseBase(p.ceiling.planned)
	}
	p.ceiling = ceiling[ids.Position]{}
}

// forgetPlans drops what refers to the archive's plans, whose count starts again after a recovery.
func (s *Sequence) forgetPlans() {
	s.ceiling, s.series.covered, s.createdIn = ceiling[ids.Position]{}, 0, 0
}

func (w *AtCeilings) moveWorker(worker *worker) {
	if w.archive.promises() {
		worker.mark = max(worker.mark, worker.ceiling.planned)
	}
	worker.ceiling = ceiling[ids.Tick]{}
}
