// Package history is the record of a chaos run: every operation, and what was done to
// the cluster meanwhile. The checkers and the report see nothing else.
//
// All times are on one monotonic clock, counted from the start of the run.
//
// A saved history is two files: history.ops has the operations as binary records, and
// history.json has the rest.
package history

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
)

// Call is the kind of an operation.
type Call uint8

// The values are stored in saved histories.
const (
	// Take asks the cluster for a range, with a request key if Op.Key is not 0.
	// Several Takes with one key are retries or resends of one request.
	Take Call = iota + 1
	// Next gets single IDs, from a Go client's buffer or as a list from a node. IDs
	// that came in a row may be recorded as one Op, with their number in Op.Count.
	Next
	// Advance raises the sequence to the ID in Op.First.
	Advance
	// Create creates or revives the sequence.
	Create
	// Delete deletes the sequence.
	Delete
	// Void voids the number in Op.First, which the request key in Op.Key was given.
	Void
	// Release ends the hold on all the series of a sequence.
	Release
)

// String returns the name that result.json and the report use, or "" for no valid Call.
func (c Call) String() string {
	return map[Call]string{Take: "take", Next: "next", Advance: "advance", Create: "create", Delete: "delete", Void: "void", Release: "release"}[c]
}

// Outcome is what the caller learned about an operation. As in Jepsen, an operation is
// ok, failed or indeterminate (Unknown). Backwards and Wrong are failures that break a
// rule by themselves.
type Outcome uint8

// The values are stored in saved histories.
const (
	// OK means that the call took effect.
	OK Outcome = iota + 1
	// Failed means a final refusal. A client retries within one call, so an
	// earlier attempt of it may still have taken effect.
	Failed
	// Unknown means that the outcome is indeterminate: the call may have taken effect,
	// or may still do so after it has ended.
	Unknown
	// Backwards means that the client had seen a higher position than the cluster has.
	Backwards
	// Wrong means an answer that a correct cluster never gives to this call, such as
	// "not found" for a sequence that was never deleted.
	Wrong
	// Held is the refusal of a gapless sequence that waits for its next ID after a recovery.
	Held
	// Closed is the refusal of the period in which Op.Date lies.
	Closed
	// Voided is the refusal of a request key whose number is void.
	Voided
)

// String returns the name that result.json uses, or "" for no valid Outcome.
func (o Outcome) String() string {
	return map[Outcome]string{
		OK: "ok", Failed: "failed", Unknown: "unknown", Backwards: "backwards", Wrong: "wrong", Held: "held", Closed: "closed", Voided: "voided",
	}[o]
}

// Op is one operation: a call and its outcome. It holds no pointer, so that the garbage
// collector need not scan millions of them.
type Op struct {
	Start, End time.Duration
	// First and Count are the range received, in steps of the sequence's increment.
	First, Count int64
	// Key stands for the request key, and is 0 if there is none. Two requests on one
	// sequence never share a key.
	Key uint64
	// Text stands for the finished form of First, if the call received one that has a format.
	Text Digest
	// Date is the date that the call named, if any, and Period the period that it received or changed.
	Date, Period ids.Date
	// Today is a date that the clock of a buffering client had reached throughout a call that it
	// served for the current period. For a Closed call it is the true date at its end, or 0.
	Today ids.Date
	// Client and Sequence are indexes into Run.Clients and Run.Sequences.
	Client, Sequence uint16
	Call             Call
	Outcome          Outcome
	Scope            Scope
	ShardKey         ShardKey
}

// Series returns the series that op received or changed.
func (op *Op) Series() ids.Series { return ids.Series{Scope: op.Scope.String(), Period: op.Period} }

// Scope numbers the scopes of a sequence from 1. It is 0 unless the sequence is scoped.
type Scope uint8

// String returns the scope as it is sent.
func (s Scope) String() string {
	if s == 0 {
		return ""
	}
	return fmt.Sprint("shop", uint8(s))
}

// ScopeNamed is the inverse of [Scope.String].
func ScopeNamed(name string) Scope {
	number, _ := strconv.ParseUint(strings.TrimPrefix(name, "shop"), 10, 8) // "" gives 0
	return Scope(number)
}

// ShardKey is a shard key plus one, so that 0 stands for none.
type ShardKey uint8

// Get returns the key as it is sent, if there is one.
func (k ShardKey) Get() (key int64, ok bool) { return int64(k) - 1, k != 0 }

// Digest is a hash that stands for a text, since an Op holds no pointer.
type Digest uint64

// DigestOf returns the Digest of text.
func DigestOf(text string) Digest {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // a hash never fails
	return Digest(hash.Sum64())
}

// Client is one connection to the cluster, which several goroutines may share.
type Client struct {
	Name string `json:"name"`
	// Rising is whether the client promises rising IDs: on one sequence, each of its
	// Next calls gets higher IDs than all its Next calls that ended earlier.
	Rising bool `json:"rising"`
	// Buffered is whether it takes IDs ahead, or mints under its own lease.
	Buffered bool `json:"buffered"`
	// Standby is whether it calls the site that a [Takeover] has restored beside the old one.
	Standby bool `json:"standby,omitempty"`
}

// Fault is one fault, from its start to its healing.
type Fault struct {
	// Kind is the name by which --faults selects it.
	Kind string `json:"kind"`
	// Detail says in a few words what was done, and to whom.
	Detail string        `json:"detail"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
	// TookEffect is whether the fault was seen to take effect. A kill of a node that is
	// already down, for instance, does not.
	TookEffect bool `json:"took"`
}

// Leadership is a period in which a node claimed to lead. Two of them overlap while a
// deposed leader has not yet learned of its successor.
type Leadership struct {
	Node  string        `json:"node"`
	Term  uint64        `json:"term"`
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
}

// FinalState is the state of one node after all faults were healed.
type FinalState struct {
	Node string `json:"node"`
	// Served is whether every sequence could be used through this node.
	Served bool `json:"served"`
	// StateHash is taken after the load has stopped. It is empty if the node gave none.
	StateHash string `json:"stateHash"`
	// Problem is why it did not serve or give a hash.
	Problem string `json:"problem,omitempty"`
}

// Incident is something that a node must never do: panic, exit by itself, or
// refuse to start again.
type Incident struct {
	Node   string        `json:"node"`
	At     time.Duration `json:"at"`
	Detail string        `json:"detail"`
}

// Restore records the loss of the whole cluster, and its restore from a backup.
type Restore struct {
	// Backup is when the backup was requested. The backup holds everything that was
	// answered before then.
	Backup time.Duration `json:"backup"`
	// At is a time when the old cluster was gone and the new one not yet formed.
	At time.Duration `json:"at"`
	// Skip is how many values the restore skipped in each sequence.
	Skip int64 `json:"skip"`
}

// Run is all of a history but its operations.
type Run struct {
	Seed    uint64    `json:"seed"`
	Began   time.Time `json:"began"`
	Release string    `json:"release"`
	Nodes   []string  `json:"nodes"`
	// External is whether the cluster was the user's, who also caused the faults.
	External bool `json:"external"`
	// Duration is how long load and faults went on. Healing and the last calls follow.
	Duration time.Duration `json:"duration"`
	// Complete is false if the run was interrupted. Request keys may then lack an
	// answer, and FinalStates is empty.
	Complete bool `json:"complete"`
	// Days counts the days that the run made pass on all clocks.
	Days int `json:"days,omitempty"`

	Sequences Definitions `json:"sequences"`
	Clients   []Client    `json:"clients"`
	// Kinds are the kinds of fault that were to be used.
	Kinds       []string     `json:"kinds"`
	Faults      []Fault      `json:"faults"`
	Leaderships []Leadership `json:"reigns"`
	FinalStates []FinalState `json:"endings"`
	Incidents   []Incident   `json:"incidents"`
	// Restore is nil unless the run was a drill with a backup, and Takeover unless it was
	// one with an archive.
	Restore  *Restore  `json:"restore,omitempty"`
	Takeover *Takeover `json:"takeover,omitempty"`
	// Rewinds are in order of time, and never overlap.
	Rewinds []Rewind `json:"rewinds,omitempty"`
	Alarms  []Alarm  `json:"alarms,omitempty"`
	// Ledgers lacks those that could not be listed.
	Ledgers []Ledger `json:"ledgers,omitempty"`
	// Snapshots counts the snapshots that nodes took, and Transfers those that they
	// installed from a leader.
	Snapshots int `json:"snapshots"`
	Transfers int `json:"transfers"`
	// Notes are for the reader: a fault that was left out, for instance.
	Notes []string `json:"notes"`
}

// History is a whole record. Ops are in no particular order.
type History struct {
	Run
	Ops []Op
}
