package fsm

import (
	"bytes"
	"io"
	"math"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// Recovery says how to get ahead of all that a cluster issued after its backup.
type Recovery struct {
	// Time is when the restore happens. The old cluster must have stopped by then.
	Time time.Time
	// Skip returns how far to raise a sequence's mark, or that of each of its series.
	Skip func(Sequence) ids.Position
	// KeepArchive has the cluster go on with the archive that the backup names, if any, and
	// holds its gapless sequences. The backup must have its marks at their ceilings, as those
	// for a resume and those read from an archive do. Otherwise the archive is detached.
	KeepArchive bool
	// Complete says that the backup lies past all that the old cluster can issue, as one read
	// from an archive does unless it needs a skip. The restore guard then stays as it is,
	// leases do not wait, and Time only says which periods a skip applies to.
	Complete bool
	// Stated, unless nil, reports whether the admin has said where a gapless sequence goes
	// on. It is then not held.
	Stated func(Sequence) bool
	// Books frees single series of the sequences that are held.
	Books Books
}

// Holds reports whether the recovery holds s.
//
// Without an archive, a plain gapless sequence takes its skip like any other. One with series
// does not, since one figure would leave a gap in the books of every scope.
func (r Recovery) Holds(s *Sequence, hasArchive bool) bool {
	return s.Mode == ids.Gapless && (s.Held || hasArchive || s.HasSeries()) && (r.Stated == nil || !r.Stated(*s))
}

// Recover turns a backup into the first state of a new cluster.
func Recover(backup io.Reader, state io.Writer, r Recovery) error {
	w, recoverer := snapshot.NewWriter(state), recoverer{Recovery: r, skips: make(seriesSkips)}
	err := eachRecord(backup, func(key, value []byte) (err error) {
		if bytes.Equal(key, labelKey) {
			return nil
		}
		if value, err = recoverer.record(key, value); err != nil {
			return err
		}
		return w.Write(key, value)
	})
	if err == nil {
		err = r.Books.writeUnborn(w)
	}
	if err != nil {
		return err
	}
	return w.Close()
}

// recoverer rewrites the records of a backup, in the order of their keys.
type recoverer struct {
	Recovery
	// meta is that of the new cluster. Its record comes before those of the sequences.
	meta  Meta
	skips seriesSkips
}

func (r *recoverer) record(key, value []byte) (_ []byte, err error) {
	var skip ids.Position
	if key[0] == tablePeriod || key[0] == tableSeries {
		if skip, err = r.skips.of(key); err != nil {
			return nil, err
		}
	}
	switch key[0] {
	case tableMeta:
		value, err = rewrite(value, func(m *Meta) { m.recover(r.Recovery); r.meta = *m })
		if r.meta.Archive.promises() {
			return nil, ids.ErrInvalid.Errorf("the marks of this backup are not at their ceilings, so it cannot go on with its archive")
		}
		return value, err
	case tableSequence:
		return rewrite(value, r.sequence)
	case tablePeriod:
		return rewrite(value, func(p *Period) { p.recover(skip); r.Books.applyToPeriod(key, p) })
	case tableSeries:
		return rewrite(value, func(series *seriesRecord) { series.recover(skip); r.Books.applyToSeries(key, series) })
	case tableWorker:
		// End the lease. The old cluster may have leased the worker to others since
		// the backup, so this holder must not renew.
		return rewrite(value, func(w *worker) { *w = worker{number: w.number, mark: w.firstUnused()} })
	}
	return value, nil
}

// rewrite decodes a record, edits it and encodes it again.
func rewrite[T any, P interface {
	*T
	coded
}](value []byte, edit func(P)) ([]byte, error) {
	record := P(new(T))
	if err := decode(value, record); err != nil {
		return nil, err
	}
	edit(record)
	return encode(record), nil
}

func (m *Meta) recover(r Recovery) {
	m.Index, m.Open = 0, false
	m.Series += r.Books.unborn
	if !r.Complete {
		m.Guarded, m.restored = true, Millis(r.Time.UnixMilli())
	}
	if !r.KeepArchive {
		m.Archive = Archive{}
	}
}

// Restored reports whether the state has been through a restore from a backup, or a resume that
// may have lost history.
func (m Meta) Restored() bool { return m.restored != 0 }

// lostUntil returns when the history ended that a recovery at a given time has lost. The state's
// own clock counts too, since the one that dates the recovery may be behind.
func (m *Meta) lostUntil(recovered time.Time) time.Time {
	return max(m.Time, Millis(recovered.UnixMilli())).Time()
}

// sequence moves s past everything that the old cluster may have issued since the backup, or
// holds it.
func (r *recoverer) sequence(s *Sequence) {
	if s.Kind == ids.Snowflake && !r.Complete {
		s.leaseFloor = Millis(s.LeaseFloor(r.Time).UnixMilli())
	}
	s.Held = r.Holds(s, r.meta.Archive.On())
	s.forgetPlans()
	switch {
	case s.HasSeries():
		r.skips[s.Name] = r.Skip(*s)
		s.skipSeries(r.skips[s.Name], s.latestPeriod(r.meta.lostUntil(r.Time)))
		if s.Held {
			s.series.serial++ // it may have issued numbers, and so must never pass for unused
		}
		r.Books.applyToSequence(s)
	case s.Kind.Counts():
		skip := r.Skip(*s)
		// The part of the skip that does not fit below the max is kept for when the max is raised.
		room := min(skip, s.Capacity()-s.Mark)
		s.Mark, s.pendingSkip = s.Mark+room, min(s.pendingSkip, math.MaxInt64)+min(skip-room, math.MaxInt64)
		s.usage.skip(room)
	}
}

// LeaseFloor returns when every lease that was granted before a restore has ended.
func (s *Sequence) LeaseFloor(restored time.Time) time.Time {
	return time.UnixMilli(int64(max(s.leaseFloor, Millis(restored.Add(s.longestHorizon).UnixMilli())))).UTC()
}

// CheckRecovered reports why state is not one that [Recover] wrote.
func CheckRecovered(state io.Reader) error {
	var meta Meta
	err := eachRecord(state, func(key, value []byte) error {
		if key[0] == tableMeta {
			return decode(value, &meta)
		}
		return nil
	})
	if err == nil && (meta.Open || !meta.Guarded && !meta.Archive.On()) {
		return ids.ErrInvalid.Errorf("a backup cannot be used as it is: restore it with `idraft snapshot restore`")
	}
	return err
}

// checkRestoreGuard refuses a new sequence while the restore guard is on. The history that
// a restore or a resume has lost may hold one of that name, and starting it anew would
// repeat its IDs.
func (t *txn) checkRestoreGuard(cmd *Create) error {
	var problem string
	switch kind := cmd.Definition.Kind; {
	case !t.meta.Guarded:
		return nil
	case cmd.IfMissing:
		problem = "only an admin's `idraft sequence create` makes it, and nothing is created automatically"
	case kind == ids.Scrambled:
		problem = "a scrambled one cannot avoid its old IDs"
	case cmd.Definition.HasSeries() && !cmd.StartStated:
		problem = "it needs an admin's `idraft sequence create` with an explicit --start, where each of its series begins, above the old numbers of every scope and period"
	case kind == ids.Counter && !cmd.StartStated:
		problem = "a counter needs an admin's `idraft sequence create` with an explicit --start above its old IDs"
	default:
		return nil
	}
	return errGuarded(cmd.Definition.Name, problem+" until `idraft snapshot lift-guard`")
}

// errGuarded is a refusal by the restore guard. The consequence ends its sentence.
func errGuarded(name, consequence string) error {
	return ids.ErrConflict.Errorf("the cluster was restored or resumed, and may have forgotten a sequence %q that issued IDs, so %s", name, consequence)
}

// LiftGuard turns the restore guard off.
type LiftGuard struct{}

func (*LiftGuard) opcode() opcode { return opLiftGuard }
func (*LiftGuard) fields(*codec)  {}

func (*LiftGuard) apply(t *txn) Result {
	t.meta.Guarded = false
	return Result{}
}
