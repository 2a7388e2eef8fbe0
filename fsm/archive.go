package fsm

import (
	"time"

	"github.com/idraft/idraft/ids"
)

// ArchiveFeature stands for all the commands and fields that an archive needs.
var ArchiveFeature = Feature{Name: "archive", Since: 2}

// ErrNoArchive is the refusal of a command that needs an archive.
var ErrNoArchive = ids.ErrConflict.Errorf("the cluster has no archive: see `idraft archive enable`")

// ArchiveSettings is what an admin chooses of an archive.
type ArchiveSettings struct {
	URL string
	// Headroom is how long the ceilings should last, Interval the time between records, and
	// Keep how long records are kept.
	Headroom, Interval, Keep time.Duration
}

func settingsFields(c *codec, s *ArchiveSettings) {
	text(c, &s.URL)
	number(c, &s.Headroom)
	number(c, &s.Interval)
	number(c, &s.Keep)
}

// Record names a record of the archive.
type Record struct {
	// Number is 0 for no record.
	Number uint64
	// Nonce is random. It tells this record from any that another cluster, or another history
	// of this one, has made under the same number.
	Nonce string
	Time  Millis
	// Closing is whether the cluster leaves the archive with this record.
	Closing bool
	// index is that of the log entry that planned the record. The record holds the state as of
	// that entry or a later one.
	index uint64
}

func (r *Record) fields(c *codec) {
	number(c, &r.Number)
	text(c, &r.Nonce)
	number(c, &r.Time)
	flag(c, &r.Closing)
	number(c, &r.index)
}

// Archive is what the cluster knows of its archive. Package archive has the protocol.
type Archive struct {
	// ArchiveSettings is zero while the cluster has no archive.
	ArchiveSettings
	// ID is random. Every record of the archive has it, whichever cluster wrote it.
	ID string
	// Stored is the newest record that counts, and Pending the next one if that is planned.
	Stored, Pending Record
	// Base is the number of the full record that later ones build on, or 0 if the next must be
	// full. ChangeBytes is the size of those later ones.
	Base        uint64
	ChangeBytes int64
	// Addresses lists the members' peer addresses, as [NoteAddresses] gave them.
	Addresses string

	// plans counts the plans that have been committed. The ceilings of those up to applied are
	// in force. A recovery sets both to 0, so that nothing is issued until a record is stored.
	plans, applied uint64
}

func archiveFields(c *codec, a *Archive) {
	settingsFields(c, &a.ArchiveSettings)
	text(c, &a.ID)
	a.Stored.fields(c)
	a.Pending.fields(c)
	number(c, &a.Base)
	number(c, &a.ChangeBytes)
	text(c, &a.Addresses)
	number(c, &a.plans)
	number(c, &a.applied)
}

// On reports whether the cluster has an archive.
func (a Archive) On() bool { return a.URL != "" }

// Latest returns the number of the newest record that the cluster has planned.
func (a Archive) Latest() uint64 { return max(a.Stored.Number, a.Pending.Number) }

// Holds reports whether a stored record holds the creation of s, or else the cluster has no archive.
func (a Archive) Holds(s *Sequence) bool { return !a.On() || s.createdIn <= a.applied }

// nextPlan returns the serial of the plan that takes in what is changed now, or 0 without an archive.
func (a Archive) nextPlan() uint64 {
	if !a.On() {
		return 0
	}
	return a.plans + 1
}

// EnableArchive turns the archive on.
//
// The ceilings of the first plan are in force from this command on. Marks had no limit before,
// so there are no lower ceilings to keep until its record is stored.
type EnableArchive struct {
	Settings ArchiveSettings
	ID       string
	// After is the closing record of an archive that is opened again, or else zero.
	After Record
}

func (*EnableArchive) opcode() opcode { return opEnableArchive }

func (cmd *EnableArchive) fields(c *codec) {
	settingsFields(c, &cmd.Settings)
	text(c, &cmd.ID)
	cmd.After.fields(c)
}

func (cmd *EnableArchive) apply(t *txn) Result {
	a := &t.meta.Archive
	if a.On() {
		return Result{Err: ErrOtherArchive(a.URL)}
	}
	*a = Archive{ArchiveSettings: cmd.Settings, ID: cmd.ID, Stored: cmd.After, plans: a.plans, applied: a.plans + 1}
	return Result{}
}

// ChangeArchive changes the settings of the archive, which keeps its URL.
type ChangeArchive struct{ Settings ArchiveSettings }

func (*ChangeArchive) opcode() opcode      { return opChangeArchive }
func (cmd *ChangeArchive) fields(c *codec) { settingsFields(c, &cmd.Settings) }

func (cmd *ChangeArchive) apply(t *txn) Result {
	switch a := &t.meta.Archive; {
	case !a.On():
		return Result{Err: ErrNoArchive}
	case a.URL != cmd.Settings.URL:
		return Result{Err: ErrOtherArchive(a.URL)}
	}
	t.meta.Archive.ArchiveSettings = cmd.Settings
	return Result{}
}

// ErrOtherArchive is the refusal of a second archive.
func ErrOtherArchive(url string) error {
	return ids.ErrConflict.Errorf("the cluster already has the archive %s: to change to another, run `idraft archive disable` first", url)
}

// PlanRecord is the first step of a record. The plan takes in every ceiling that has been
// lifted since the last one.
type PlanRecord struct {
	// Number must follow that of the stored record.
	Number  uint64
	Nonce   string
	Closing bool
}

func (*PlanRecord) opcode() opcode { return opPlanRecord }

func (cmd *PlanRecord) fields(c *codec) {
	number(c, &cmd.Number)
	text(c, &cmd.Nonce)
	flag(c, &cmd.Closing)
}

func (cmd *PlanRecord) apply(t *txn) Result {
	a := &t.meta.Archive
	switch {
	case !a.On():
		return Result{Err: ErrNoArchive}
	case a.Pending.Number != 0 || cmd.Number != a.Stored.Number+1:
		return Result{Err: ids.ErrConflict.Errorf("record %d cannot be planned after record %d", cmd.Number, a.Latest())}
	}
	a.Pending = Record{Number: cmd.Number, Nonce: cmd.Nonce, Time: t.entryTime, Closing: cmd.Closing, index: t.meta.Index}
	a.plans++
	t.changes.planned(t.meta.Index)
	return Result{}
}

// ConfirmRecord is the last step of a record: the archive holds it, and held none with a
// higher number. Only now do the ceilings of its plan come into force.
type ConfirmRecord struct {
	Nonce string
	// Full is whether the record holds the whole state, and Bytes is its size.
	Full  bool
	Bytes int64
}

func (*ConfirmRecord) opcode() opcode { return opConfirmRecord }

func (cmd *ConfirmRecord) fields(c *codec) {
	text(c, &cmd.Nonce)
	flag(c, &cmd.Full)
	number(c, &cmd.Bytes)
}

func (cmd *ConfirmRecord) apply(t *txn) Result {
	a := &t.meta.Archive
	if a.Pending.Number == 0 || a.Pending.Nonce != cmd.Nonce {
		return Result{Err: ids.ErrConflict.Errorf("no record with that nonce is planned")}
	}
	a.Stored, a.Pending, a.applied = a.Pending, Record{}, a.plans
	t.changes.forget(a.Stored.index)
	switch {
	case a.Stored.Closing:
		t.leaveArchive()
	case a.plans == 0:
		// The plan dates from before a resume, and its record may hold the state from before.
		// Base stays 0, so the next record is full.
	case cmd.Full:
		a.Base, a.ChangeBytes = a.Stored.Number, 0
	default:
		a.ChangeBytes += cmd.Bytes
	}
	return Result{}
}

// DetachArchive turns the archive with that ID off, without a closing record.
type DetachArchive struct{ ID string }

func (*DetachArchive) opcode() opcode      { return opDetachArchive }
func (cmd *DetachArchive) fields(c *codec) { text(c, &cmd.ID) }

func (cmd *DetachArchive) apply(t *txn) Result {
	if t.meta.Archive.ID == cmd.ID {
		t.leaveArchive()
	}
	return Result{}
}

// leaveArchive keeps the count of plans, since the ceilings that are still stored refer to it.
func (t *txn) leaveArchive() {
	a := &t.meta.Archive
	*a = Archive{ID: a.ID, Stored: a.Stored, plans: max(a.plans, a.applied)}
	t.changes.forget(t.meta.Index)
}

// NoteAddresses records where the members are. A cluster that finds none of its members
// there may be a copy.
type NoteAddresses struct{ Addresses string }

func (*NoteAddresses) opcode() opcode      { return opNoteAddresses }
func (cmd *NoteAddresses) fields(c *codec) { text(c, &cmd.Addresses) }

func (cmd *NoteAddresses) apply(t *txn) Result {
	if !t.meta.Archive.On() {
		return Result{Err: ErrNoArchive}
	}
	t.meta.Archive.Addresses = cmd.Addresses
	return Result{}
}
