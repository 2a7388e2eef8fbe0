package fsm

import (
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

// Term is a Raft term.
type Term uint64

// Millis is wall-clock time in milliseconds since 1970.
type Millis int64

// Time converts m to UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Entry is the content of one log entry.
type Entry struct {
	// Term is the term for which the leader made the entry. If the node lost and won
	// the lead meanwhile, Raft logs the entry in a later term. Its commands are then
	// not applied, since whoever waited for them is gone. Zero fits any term.
	Term Term
	// Time is the leader's clock. No mark depends on it.
	Time Millis
	// Uptime is how long the cluster has had a leader, summed from monotonic
	// clocks. Request keys age by it, so no jump of a clock drops them early.
	Uptime   time.Duration
	Commands []Command
}

// Command is one change to the state. A command that is refused changes nothing.
type Command interface {
	coded
	opcode() opcode
	apply(*txn) Result
}

// Result is the outcome of a command.
type Result struct {
	// Err is why the command was refused.
	Err error
	// Sequence is the sequence after the command.
	Sequence Sequence
	// Series is the series to which From and To belong.
	Series ids.Series
	// From and To are the positions that were reserved or granted, To excluded.
	From, To ids.Position
	// Created is whether a Create or an Import made or revived the sequence.
	Created bool
	// Raised is whether an Import moved the mark.
	Raised bool
	// Lease is the lease that was acquired or renewed.
	Lease ids.Lease
	// Trimmed is what a TrimLedger did.
	Trimmed Trimmed
}

// Applied is the outcome of an entry.
type Applied struct {
	// Term is the term in which Raft logged the entry.
	Term Term
	// Uptime is the cluster's uptime after the entry.
	Uptime time.Duration
	// Results has one result per command, or none if the entry was logged in
	// another term than it was made for.
	Results []Result
}

// opcode names a command in the log. A released value never changes its meaning.
// No opcode is 0, since that byte introduces an optional field.
type opcode uint8

const (
	opOpen opcode = iota + 1
	opCreate
	opUpdate
	opDelete
	opRaise
	opReserve
	opGrant
	opExpireKeys
	opAcquire
	opRenew
	opRelease
	opPutToken
	opRevokeToken
	opLiftGuard
	opImport
	opEnableArchive
	opChangeArchive
	opPlanRecord
	opConfirmRecord
	opDetachArchive
	opNoteAddresses
	opLiftCeiling
	opCoverWorkers
	opBeginShares
	opUpdateToken
	opClosePeriods
	opVoid
	opTrimLedger
	opReleaseHold
	opBeginDigests
)

// commands lists every command, with the feature that introduced it.
var commands = map[opcode]struct {
	feature Feature
	blank   func() Command
}{
	opOpen:        {firstRelease, func() Command { return new(Open) }},
	opCreate:      {firstRelease, func() Command { return new(Create) }},
	opUpdate:      {firstRelease, func() Command { return new(Update) }},
	opDelete:      {firstRelease, func() Command { return new(Delete) }},
	opRaise:       {firstRelease, func() Command { return new(Raise) }},
	opReserve:     {firstRelease, func() Command { return new(Reserve) }},
	opGrant:       {firstRelease, func() Command { return new(Grant) }},
	opExpireKeys:  {firstRelease, func() Command { return new(ExpireKeys) }},
	opAcquire:     {firstRelease, func() Command { return new(Acquire) }},
	opRenew:       {firstRelease, func() Command { return new(Renew) }},
	opRelease:     {firstRelease, func() Command { return new(Release) }},
	opPutToken:    {firstRelease, func() Command { return new(PutToken) }},
	opRevokeToken: {firstRelease, func() Command { return new(RevokeToken) }},
	opLiftGuard:   {firstRelease, func() Command { return new(LiftGuard) }},
	opImport:      {firstRelease, func() Command { return new(Import) }},

	opEnableArchive: {ArchiveFeature, func() Command { return new(EnableArchive) }},
	opChangeArchive: {ArchiveFeature, func() Command { return new(ChangeArchive) }},
	opPlanRecord:    {ArchiveFeature, func() Command { return new(PlanRecord) }},
	opConfirmRecord: {ArchiveFeature, func() Command { return new(ConfirmRecord) }},
	opDetachArchive: {ArchiveFeature, func() Command { return new(DetachArchive) }},
	opNoteAddresses: {ArchiveFeature, func() Command { return new(NoteAddresses) }},
	opLiftCeiling:   {ArchiveFeature, func() Command { return new(LiftCeiling) }},
	opCoverWorkers:  {ArchiveFeature, func() Command { return new(CoverWorkers) }},

	opBeginShares: {SharesFeature, func() Command { return new(BeginShares) }},
	opUpdateToken: {UpdateTokenFeature, func() Command { return new(UpdateToken) }},

	opClosePeriods: {SeriesFeature, func() Command { return new(ClosePeriods) }},
	opReleaseHold:  {SeriesFeature, func() Command { return new(ReleaseHold) }},

	opVoid:       {LedgerFeature, func() Command { return new(Void) }},
	opTrimLedger: {LedgerFeature, func() Command { return new(TrimLedger) }},

	opBeginDigests: {DigestsFeature, func() Command { return new(BeginDigests) }},
}

// HasCommands reports whether a log entry has commands that this release can read, and was
// logged in the term for which they were made.
func HasCommands(log *raft.Log) bool {
	var e Entry
	return log.Type == raft.LogCommand && decode(log.Data, &e) == nil && len(e.Commands) > 0 && e.Term == Term(log.Term)
}

// Encode returns the entry as it is logged.
func (e *Entry) Encode() []byte { return encode(e) }

// version is the lowest command version that can apply the entry. It is encoded
// first, so that a release which is too old can say so before it reads further.
func (e *Entry) version() Version {
	version := FirstVersion
	for _, cmd := range e.Commands {
		version = max(version, Needs(cmd).Since)
	}
	return version
}

func (e *Entry) fields(c *codec) {
	version := e.version()
	if number(c, &version); version > NewestVersion {
		c.fail(errNewer(version))
		return
	}
	number(c, &e.Term)
	number(c, &e.Time)
	number(c, &e.Uptime)
	for i := range length(c, len(e.Commands)) {
		var op opcode
		if !c.reading {
			op = e.Commands[i].opcode()
		}
		number(c, &op)
		if c.reading {
			kind, known := commands[op]
			if !known {
				c.fail(fmt.Errorf("%w: opcode %d", ErrUnknownCommand, op))
				return
			}
			e.Commands = append(e.Commands, kind.blank())
		}
		c.value(e.Commands[i])
	}
}

// Open lets a new cluster serve. The leader proposes it once all the initial members
// are voters.
type Open struct{}

func (*Open) opcode() opcode { return opOpen }
func (*Open) fields(*codec)  {}

func (*Open) apply(t *txn) Result {
	t.meta.Open = true
	return Result{}
}
