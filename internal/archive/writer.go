package archive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/snapshot"
)

// A record is full after this many records of changes, or this many bytes of them, or a day of
// them. That bounds the time and the memory that a restore takes, and lets old records be pruned.
const (
	maxChangeRecords = 240
	maxChangeBytes   = 64 << 20
)

var (
	errMovedOn = errors.New("the cluster's state has moved on since the archive was read")
	errForeign = errors.New("belongs to another archive")
)

// Log is the replicated state, as one leader has it.
type Log interface {
	// Archive and Export are those of [fsm.FSM].
	Archive() fsm.Archive
	Export(full bool, begin func(a fsm.Archive, full bool) error, write func(key, value []byte) error) error
	// Commit commits the commands as one entry, and returns the refusal of the first, if any.
	// After any other error the outcome is unknown.
	Commit(commands ...fsm.Command) error
	// Confirm returns nil only if the state holds all that was committed before the call.
	Confirm(ctx context.Context) error
}

// Spool holds a record until it is stored, since a store must know the size first.
type Spool interface {
	io.WriteCloser
	io.ReaderAt
}

// Writer stores the records of one archive for one leader. It keeps nothing between calls.
type Writer struct {
	Log   Log
	Store store.Store
	// URL is that of Store. The Writer does nothing once the cluster has left it.
	URL    string
	Origin func() Origin
	// NewNonce returns random text, and NewSpool an empty Spool.
	NewNonce func() string
	NewSpool func() (Spool, error)
	// Damaged is the number of a record that is known to be unreadable, or 0.
	Damaged uint64
}

// UnplannedError is the proof that the cluster has been replaced, put back or copied. The
// cluster must halt.
type UnplannedError struct {
	Record Header
	// Cluster is the one that has found it.
	Cluster string
}

func (e *UnplannedError) Error() string {
	r := e.Record
	if at := r.Time.Format(time.RFC3339); r.Cluster != e.Cluster {
		return fmt.Sprintf("cluster %q has been restored from the archive and replaces this one, as its record %d of %s shows", r.Cluster, r.Number, at)
	}
	return fmt.Sprintf("the archive holds record %d, which this cluster does not remember: its disks were put back, or it has a copy", r.Number)
}

// Sight is what a look at the archive has found.
type Sight struct {
	// Broken says why the stored record cannot be restored, or is empty. The next is then full.
	Broken string
	// pending is whether the planned record is there.
	pending bool
}

// Look compares the archive with what the cluster has planned. It returns an [*UnplannedError]
// if the cluster must halt. After any other error the cluster must write nothing.
func (w *Writer) Look(ctx context.Context) (Sight, error) {
	a := w.Log.Archive()
	if a.URL != w.URL {
		return Sight{}, errMovedOn
	}
	records, err := list(ctx, w.Store, cmp.Or(a.Base, a.Stored.Number))
	if err != nil {
		return Sight{}, err
	}
	sight := Sight{Broken: findGap(a, records)}
	if a.Base != 0 && w.Damaged >= a.Base {
		sight.Broken = Name(w.Damaged) + " is damaged"
	}
	var problem error
	for _, record := range slices.Backward(records) {
		if record.number < a.Stored.Number {
			break
		}
		switch h, err := readHeader(ctx, w.Store, record.number); {
		case isUnreadable(err) && record.number == a.Stored.Number:
			sight.Broken = fmt.Sprintf("%s: %v", Name(record.number), err)
		case isUnreadable(err):
			problem = errInTheWay(record.number, err)
		case err != nil:
			return Sight{}, fmt.Errorf("%s: %w", Name(record.number), err)
		case h.Archive != a.ID:
			problem = fmt.Errorf("%s %w, that of cluster %q: move it away, and give each cluster a location of its own", Name(h.Number), errForeign, h.Cluster)
		case !isPlanned(a, h):
			return Sight{}, w.judge(ctx, h)
		case h.Number == a.Pending.Number:
			sight.pending = true
		}
	}
	if len(records) == 0 && a.Stored.Number != 0 {
		problem = w.checkNotEmpty(ctx)
	}
	return sight, problem
}

func errInTheWay(number uint64, damage error) error {
	return fmt.Errorf("%s cannot be read (%w), so nothing tells whose it is: put an intact copy back; "+
		"or, if no cluster has been restored from this archive, move it away", Name(number), damage)
}

// findGap names the first record that a restore would miss.
func findGap(a fsm.Archive, records []listed) string {
	for i, number := 0, a.Base; a.Base != 0 && number <= a.Stored.Number; i, number = i+1, number+1 {
		if i == len(records) || records[i].number != number {
			return Name(number) + " is missing"
		}
	}
	return ""
}

// checkNotEmpty refuses to write where the records are not. The real archive may be elsewhere,
// and a restore from it would trust ceilings that the cluster has since lifted here.
func (w *Writer) checkNotEmpty(ctx context.Context) error {
	records, err := list(ctx, w.Store, 0)
	if err == nil && len(records) == 0 {
		return errors.New("the archive has no records any more: mount its storage or put them back; " +
			"if they are gone for good, run `idraft archive disable --force` and enable it again")
	}
	return err
}

func isPlanned(a fsm.Archive, h Header) bool {
	return h.Number == a.Stored.Number && h.Nonce == a.Stored.Nonce || h.Number == a.Pending.Number && h.Nonce == a.Pending.Nonce
}

// IsUnplanned reports whether a record should be known to a cluster with that state, and is not.
// That proves nothing unless the state is confirmed after the record was read.
func IsUnplanned(a fsm.Archive, h Header) bool {
	return a.On() && a.ID == h.Archive && h.Number >= a.Stored.Number && !isPlanned(a, h)
}

// judge decides on a record that the state did not show as planned before it was read.
//
// Invariant: a halt rests on state that was confirmed after the read. A deposed leader sees the
// records of its successor, and only the confirmation tells it so.
func (w *Writer) judge(ctx context.Context, h Header) error {
	if err := w.Log.Confirm(ctx); err != nil {
		return err
	}
	if a := w.Log.Archive(); a.URL != w.URL || !IsUnplanned(a, h) {
		return errMovedOn
	}
	return &UnplannedError{Record: h, Cluster: w.Origin().Cluster}
}

// Write stores one record, and returns its header. That is the record which is planned, if
// there is one. Otherwise Write plans the next, just after a call to prepare, which may lift
// ceilings and says whether the record closes the archive. Errors are as for [Writer.Look].
func (w *Writer) Write(ctx context.Context, prepare func(Sight) (closing bool, err error)) (Header, error) {
	sight, err := w.Look(ctx)
	if err != nil {
		return Header{}, err
	}
	if a := w.Log.Archive(); a.Pending.Number == 0 {
		closing, err := prepare(sight)
		if err == nil {
			err = w.Log.Commit(&fsm.PlanRecord{Number: a.Stored.Number + 1, Nonce: w.NewNonce(), Closing: closing})
		}
		if err != nil {
			return Header{}, err
		}
	}
	h, size, err := w.createPlanned(ctx, sight.Broken != "")
	taken := errors.Is(err, store.ErrExists)
	if err != nil && !taken {
		return Header{}, err
	}
	// The number may have been free only because it was pruned, and then there are higher ones.
	if sight, err = w.Look(ctx); err != nil {
		return Header{}, err
	}
	if !sight.pending {
		return Header{}, fmt.Errorf("%s was created, and the store does not list it: use storage that lists an object as soon as it is written", Name(h.Number))
	}
	if taken {
		if h, size, err = w.verify(ctx, h.Number); err != nil {
			return Header{}, err
		}
	}
	return h, w.Log.Commit(&fsm.ConfirmRecord{Nonce: h.Nonce, Full: h.Kind == Full, Bytes: size})
}

// createPlanned creates the planned record from the present state, and returns its header and
// size. Any state from the plan on will do, since all of them hold the planned ceilings.
func (w *Writer) createPlanned(ctx context.Context, full bool) (h Header, size int64, err error) {
	spool, err := w.NewSpool()
	if err != nil {
		return h, 0, errSpool(err)
	}
	defer spool.Close()
	var (
		counted = &countingWriter{out: spool}
		out     = bufio.NewWriter(counted)
		record  *snapshot.Writer
		before  = w.Log.Archive()
	)
	full = full || isFullDue(before)
	err = w.Log.Export(full, func(a fsm.Archive, full bool) (err error) {
		if a.URL != w.URL || a.Pending.Number == 0 {
			return errMovedOn
		}
		planned := a.Pending
		h = Header{Archive: a.ID, Kind: Full, Number: planned.Number, Nonce: planned.Nonce, Time: planned.Time.Time(), Closing: planned.Closing, Origin: w.Origin()}
		if !full {
			h.Kind, h.Previous = Changes, a.Stored.Nonce
		}
		record, err = beginRecord(out, h)
		return err
	}, func(key, value []byte) error { return cmp.Or(ctx.Err(), record.Write(key, value)) })
	if err == nil {
		err = cmp.Or(record.Close(), out.Flush())
	}
	if counted.err != nil {
		return h, 0, errSpool(counted.err)
	}
	if err != nil {
		return h, 0, err
	}
	return h, counted.size, create(ctx, w.Store, h.Number, io.NewSectionReader(spool, 0, counted.size))
}

func isFullDue(a fsm.Archive) bool {
	return a.Pending.Number-a.Base > min(maxChangeRecords, uint64(day/max(a.Interval, 1))) || a.ChangeBytes > maxChangeBytes
}

func errSpool(err error) error {
	return fmt.Errorf("the leader cannot prepare a record in its data directory: %w; free space on its disk", err)
}

type countingWriter struct {
	out  io.Writer
	size int64
	err  error
}

func (w *countingWriter) Write(data []byte) (n int, err error) {
	n, w.err = w.out.Write(data)
	w.size += int64(n)
	return n, w.err
}

// verify checks all of a record that an earlier attempt has created, perhaps on another leader.
func (w *Writer) verify(ctx context.Context, number uint64) (h Header, size int64, err error) {
	if h, size, err = readWhole(ctx, w.Store, number); isUnreadable(err) {
		err = fmt.Errorf("%s cannot be read (%w): move it away, and the cluster writes it again", Name(number), err)
	}
	return h, size, err
}

// Newest returns the header of the archive's newest record for a member that does not lead, or why
// that member could not take over the writing. The header is zero if there is none to judge.
func Newest(ctx context.Context, s store.Store, a fsm.Archive) (Header, error) {
	records, err := list(ctx, s, a.Stored.Number)
	switch {
	case err != nil, len(records) == 0 && a.Stored.Number == 0:
		return Header{}, err
	case len(records) == 0:
		return Header{}, fmt.Errorf("this node does not find %s in the archive: give every node the same storage", Name(a.Stored.Number))
	}
	h, err := readHeader(ctx, s, records[len(records)-1].number)
	if isUnreadable(err) {
		return Header{}, nil // the leader heals or reports that
	}
	return h, err
}
