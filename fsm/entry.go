package fsm

import (
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/ids"
)

// Version numbers a set of commands. A release that adds a command or changes
// what one does gives it the next version.
type Version uint32

// NewestVersion is the newest version that this build understands.
const NewestVersion Version = 1

// FirstVersion is the version that every release understands.
const FirstVersion Version = 1

// Feature is a command or a field, with the version that introduced it.
type Feature struct {
	// Name is what users call it, for the refusal in a half-upgraded cluster.
	Name  string
	Since Version
}

// Needs returns the newest feature that cmd uses.
func Needs(cmd Command) Feature { return Feature{"this", VersionOf(cmd)} }

// Term is a Raft term.
type Term uint64

// Millis is wall-clock time in milliseconds since 1970.
type Millis int64

// Time converts m to UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Entry is the content of one log entry.
type Entry struct {
	// Term is the term for which the leader made the entry. If Raft logs it in
	// another, its commands are void: their sender can no longer act on them.
	// Zero fits any term.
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
	// From and To are the positions that were reserved or granted, To excluded.
	From, To ids.Position
	// Created is false if a Create found its sequence in place.
	Created bool
	// Raised is whether an Import moved the mark.
	Raised bool
	// Lease is the lease that was acquired or renewed.
	Lease ids.Lease
}

// Applied is the outcome of an entry.
type Applied struct {
	// Term is the term in which Raft logged the entry.
	Term Term
	// Uptime is the cluster's uptime after the entry.
	Uptime time.Duration
	// Results has one result per command, or none if the entry was void.
	Results []Result
}

// opcode names a command in the log. A released value never changes its meaning.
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
)

var commands = map[opcode]struct {
	since Version
	blank func() Command
}{
	opOpen:        {1, func() Command { return new(Open) }},
	opCreate:      {1, func() Command { return new(Create) }},
	opUpdate:      {1, func() Command { return new(Update) }},
	opDelete:      {1, func() Command { return new(Delete) }},
	opRaise:       {1, func() Command { return new(Raise) }},
	opReserve:     {1, func() Command { return new(Reserve) }},
	opGrant:       {1, func() Command { return new(Grant) }},
	opExpireKeys:  {1, func() Command { return new(ExpireKeys) }},
	opAcquire:     {1, func() Command { return new(Acquire) }},
	opRenew:       {1, func() Command { return new(Renew) }},
	opRelease:     {1, func() Command { return new(Release) }},
	opPutToken:    {1, func() Command { return new(PutToken) }},
	opRevokeToken: {1, func() Command { return new(RevokeToken) }},
	opLiftGuard:   {1, func() Command { return new(LiftGuard) }},
	opImport:      {1, func() Command { return new(Import) }},
}

// ErrUnknownCommand marks a log entry that a later release wrote.
var ErrUnknownCommand = errors.New("unknown command")

// VersionOf returns the version that a member must understand to apply cmd.
func VersionOf(cmd Command) Version { return commands[cmd.opcode()].since }

// Encode returns the entry as it is logged.
func (e *Entry) Encode() []byte { return encode(e) }

func (e *Entry) version() Version {
	version := Version(1)
	for _, cmd := range e.Commands {
		version = max(version, VersionOf(cmd))
	}
	return version
}

func errNewer(version Version) error {
	return fmt.Errorf("%w: it has command version %d and this release understands up to %d", ErrUnknownCommand, version, NewestVersion)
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
		e.Commands[i].fields(c)
	}
}

// Open lets a new cluster serve. It is proposed once every founder votes.
type Open struct{}

func (*Open) opcode() opcode { return opOpen }
func (*Open) fields(*codec)  {}

func (*Open) apply(t *txn) Result {
	t.meta.Open = true
	return Result{}
}
