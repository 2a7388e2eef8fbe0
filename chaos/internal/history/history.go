// Package history is the record of a chaos run: every call, and what was done
// to the cluster meanwhile. It is all that the checkers and the report see.
//
// All times are on one monotonic clock, counted from the start of the run.
package history

import "time"

// Call is the kind of an operation.
type Call uint8

// The values are stored in saved histories.
const (
	// Take asks the cluster for a range, with a request key if Op.Key is not 0.
	// Several Takes with one key are retries or resends of one request.
	Take Call = iota + 1
	// Next takes IDs one by one from a Go client, or listed by a node. Op.Count of them came in a row.
	Next
	// Advance raises the sequence to the ID in Op.First.
	Advance
	// Create creates or revives the sequence.
	Create
	// Delete deletes the sequence.
	Delete
)

// String returns the name that result.json and the report use, or "" for no valid Call.
func (c Call) String() string {
	return map[Call]string{Take: "take", Next: "next", Advance: "advance", Create: "create", Delete: "delete"}[c]
}

// Outcome is what the caller learned.
type Outcome uint8

// The values are stored in saved histories.
const (
	// OK means that the call took effect.
	OK Outcome = iota + 1
	// Failed means a final refusal. A client retries within one call, so an
	// earlier attempt of it may still have taken effect.
	Failed
	// Unknown means that the call may take effect, even after it has ended.
	Unknown
	// Backwards means that the cluster was found to be behind the client.
	Backwards
	// Wrong means an answer that no sound cluster gives to this call, such as
	// "not found" for a sequence that was never deleted.
	Wrong
)

// String returns the name that result.json uses, or "" for no valid Outcome.
func (o Outcome) String() string {
	return map[Outcome]string{OK: "ok", Failed: "failed", Unknown: "unknown", Backwards: "backwards", Wrong: "wrong"}[o]
}

// Op is one call. It holds no pointer, so that millions are cheap.
type Op struct {
	Start, End time.Duration
	// First and Count are the range received, in steps of the sequence's increment.
	First, Count int64
	// Key stands for the request key; it is unique within a sequence.
	Key uint64
	// Client and Sequence index the lists of the Run.
	Client, Sequence uint16
	Call             Call
	Outcome          Outcome
}

// Client is one connection to the cluster, which several goroutines may share.
type Client struct {
	Name string `json:"name"`
	// Rising is whether the client promises that, on one sequence, a Next gets
	// higher IDs than each of its Nexts that ended before.
	Rising bool `json:"rising"`
	// Buffered is whether it takes IDs ahead, or mints under its own lease.
	Buffered bool `json:"buffered"`
}

// Fault is one fault, from its start to its healing.
type Fault struct {
	// Kind is the name by which --faults selects it.
	Kind string `json:"kind"`
	// Detail says in a few words what was done, and to whom.
	Detail string        `json:"detail"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
	// Took is whether it was seen to take effect.
	TookEffect bool `json:"took"`
}

// Reign is a stretch of time in which a node said that it led. Reigns overlap
// while a deposed leader does not know it.
type Leadership struct {
	Node  string        `json:"node"`
	Term  uint64        `json:"term"`
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
}

// Ending is the state of one node after all faults were healed.
type FinalState struct {
	Node string `json:"node"`
	// Served is whether every mode could be drawn through this node.
	Served bool `json:"served"`
	// StateHash is taken at rest; it is empty if the node gave none.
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

// Restore is the loss of the whole cluster, and its return from a backup.
type Restore struct {
	// Backup is when the backup was asked for: it holds all that was answered before.
	Backup time.Duration `json:"backup"`
	// At is a time when the old cluster was gone and the new one not yet formed.
	At   time.Duration `json:"at"`
	Skip int64         `json:"skip"`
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
	// Complete is false if the run was interrupted, so that request keys may be
	// unresolved and Endings missing.
	Complete bool `json:"complete"`

	Sequences Definitions `json:"sequences"`
	Clients   []Client    `json:"clients"`
	// Kinds are the kinds of fault that were to be used.
	Kinds     []string   `json:"kinds"`
	Faults    []Fault    `json:"faults"`
	Leaderships    []Leadership    `json:"reigns"`
	FinalStates   []FinalState   `json:"endings"`
	Incidents []Incident `json:"incidents"`
	// Restore is nil unless the run was a drill.
	Restore *Restore `json:"restore,omitempty"`
	// Snapshots counts those that nodes took, and Transfers those that they were sent.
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
