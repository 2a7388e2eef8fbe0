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
	// Time is that of the restore. The old cluster must have stopped by then.
	Time time.Time
	// Skip returns how far to raise a sequence's mark.
	Skip func(Sequence) ids.Position
}

// Recover turns a backup into the first state of a new cluster.
func Recover(backup io.Reader, state io.Writer, r Recovery) error {
	w, now := snapshot.NewWriter(state), Millis(r.Time.UnixMilli())
	err := eachRecord(backup, func(key, value []byte) (err error) {
		switch {
		case bytes.Equal(key, labelKey):
			return nil
		case key[0] == tableMeta:
			value, err = rewrite(value, func(m *Meta) { m.Index, m.Open, m.Guarded, m.restored = 0, false, true, now })
		case key[0] == tableSequence:
			value, err = rewrite(value, func(s *Sequence) { s.recover(r) })
		case key[0] == tableWorker:
			// The worker may have had other holders since, so its lease must not be renewed.
			value, err = rewrite(value, func(w *worker) { w.mark, w.lease = w.unused(), lease{} })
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

func (s *Sequence) recover(r Recovery) {
	if s.Kind == ids.Snowflake {
		s.leaseFloor = Millis(s.LeaseFloor(r.Time).UnixMilli())
	}
	if s.Kind.Counts() {
		skip := r.Skip(*s)
		// What the max cuts off is owed, should the max be raised.
		room := min(skip, s.Capacity()-s.Mark)
		s.Mark, s.owed = s.Mark+room, min(s.owed, math.MaxInt64)+min(skip-room, math.MaxInt64)
		s.usage.skip(room)
	}
}

// LeaseFloor returns when every lease that was granted before a restore has ended.
func (s *Sequence) LeaseFloor(restored time.Time) time.Time {
	return time.UnixMilli(int64(max(s.leaseFloor, Millis(restored.Add(s.longestHorizon).UnixMilli())))).UTC()
}

// Deleted reports whether s is a tombstone.
func (s *Sequence) Deleted() bool { return s.deleted }

// CheckRecovered reports why state is not one that [Recover] wrote.
func CheckRecovered(state io.Reader) error {
	var meta Meta
	err := eachRecord(state, func(key, value []byte) error {
		if key[0] == tableMeta {
			return decode(value, &meta)
		}
		return nil
	})
	if err == nil && (meta.Open || !meta.Guarded) {
		return ids.ErrInvalid.Errorf("a backup cannot be used as it is: restore it with `idraft snapshot restore`")
	}
	return err
}
