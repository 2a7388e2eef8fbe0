package history

import "time"

// Rewind records that older copies of members' data directories were put back, and how
// the cluster answered.
type Rewind struct {
	// Kind is that of the fault, and Nodes are the members that were put back.
	Kind  string   `json:"kind"`
	Nodes []string `json:"nodes"`
	// MustHalt is whether the cluster must halt. Otherwise the members must report that
	// they are rewound, and heal by themselves.
	MustHalt bool `json:"mustHalt"`

	// Copied is a time before the oldest copy was made, and PutBack one at which the
	// members were down.
	Copied  time.Duration `json:"copied"`
	PutBack time.Duration `json:"putBack"`
	// Reachable is when the members could first reach one that holds the evidence.
	Reachable time.Duration `json:"reachable"`
	// Noticed is when the members had reported that they are rewound, or every node that
	// the cluster is halted. It is 0 if that did not happen in time.
	Noticed time.Duration `json:"noticed"`
	// Resumed is when the resume was requested, or 0, and Skip how many values it skipped
	// in each sequence.
	Resumed time.Duration `json:"resumed,omitempty"`
	Skip    int64         `json:"skip,omitempty"`
	// StateHashes are those of Run.Nodes after the resume, with the callers held back.
	StateHashes []string `json:"stateHashes,omitempty"`
	// End is when every member had caught up. It is 0 if the run gave up on that.
	End time.Duration `json:"end"`
}

// Claim is what a node says when it raises an [Alarm].
type Claim string

// The values are stored in saved histories.
const (
	Rewound Claim = "its disk was put back"
	Halted  Claim = "the cluster is halted"
	Copy    Claim = "it is a copy"
)

// Alarm records a member's claim that it, or the cluster, cannot be trusted. Unless a
// [Rewind] or a [Takeover] explains it, it is a false alarm.
type Alarm struct {
	Node  string        `json:"node"`
	At    time.Duration `json:"at"`
	Claim Claim         `json:"claim"`
	// Detail is the node's own message.
	Detail string `json:"detail"`
}

// Restores returns the drill's restore, and each resume or takeover as the restore that it
// amounts to, in order of time. A resume keeps at least what the oldest copy held. A
// takeover skips nothing, and its gapless sequences go on only from the books.
func (r *Run) Restores() []Restore {
	var all []Restore
	if r.Restore != nil {
		all = append(all, *r.Restore)
	}
	if t := r.Takeover; t != nil && t.Books > 0 {
		all = append(all, Restore{Backup: t.Recorded, At: t.Books})
	}
	for _, rewind := range r.Rewinds {
		if rewind.Resumed > 0 {
			all = append(all, Restore{Backup: rewind.Copied, At: rewind.Resumed, Skip: rewind.Skip})
		}
	}
	return all
}
