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
	// Skip returns how far to raise a sequence's mark.
	Skip func(Sequence) ids.Position
	// KeepArchive has the cluster go on with the archive that the backup names, if any, and
	// holds its gapless sequences. The backup must have its marks at their ceilings, as those
	// for a resume and those read from an archive do. Otherwise the archive is detached.
	KeepArchive bool
	// Complete says that the backup lies past all that the old cluster can issue, as one read
	// from an archive does unless it needs a skip. The restore guard then stays as it is,
	// leases do not wait, and Time is not used.
	Complete bool
	// Stated, unless nil, reports whether the admin has said where a gapless sequence goes
	// on. It is then not held.
	Stated func(Sequence) bool
}

// Recover turns a backup into the first state of a new cluster.
func Recover(backup io.Reader, state io.Writer, r Recovery) error {
	w := snapshot.NewWriter(state)
	var archive Archive // its record comes before those of the sequences
	err := eachRecord(backup, func(key, value []byte) (err error) {
		switch {
		case bytes.Equal(key, labelKey):
			return nil
		case key[0] == tableMeta:
			value, err = rewrite(value, func(m *Meta) { m.recover(r); archive = m.Archive })
			if archive.promises() {
				return ids.ErrInvalid.Errorf("the marks of this backup are not at their ceilings, so it cannot go on with its archive")
			}
		case key[0] == tableSequence:
			value, err = rewrite(value, func(s *Sequence) { s.recover(r, archive.On()) })
		case key[0] == tableWorker:
			// End the lease. The old cluster may have leased the worker to others since
			// the backup, so this holder must not renew.
			value, err = rewrite(value, func(w *worker) { *w = worker{number: w.number, mark: w.firstUnused()} })
		}
		if err != nil {
			return err
		}
		return w.Write(key, value)
	})
	if err != nil {
		return err
	}
	return w.Close()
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
	if !r.Complete {
		m.Guarded, m.restored = true, Millis(r.Time.UnixMilli())
	}
	if !r.KeepArchive {
		m.Archive = Archive{}
	}
}

// recover moves s past everything that the old cluster may have issued since the backup. If
// hold is set, it holds a gapless sequence for which the admin has stated nothing.
func (s *Sequence) recover(r Recovery, hold bool) {
	if s.Kind == ids.Snowflake && !r.Complete {
		s.leaseFloor = Millis(s.LeaseFloor(r.Time).UnixMilli())
	}
	if s.Mode == ids.Gapless {
		s.Held = (s.Held || hold) && (r.Stated == nil || !r.Stated(*s))
	}
	s.forgetPlans()
	if s.Kind.Counts() {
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
	case kind == ids.Counter && !cmd.StartStated:
		problem = "a counter needs an explicit --start above its old IDs"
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
