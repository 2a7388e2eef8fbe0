package witness

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// These types are stored and sent as JSON, and members of different releases read them.

// Halt says why a cluster issues nothing until an admin resumes it.
type Halt struct {
	// Cause is the proof that history was lost.
	Cause string `json:"cause"`
	// Member is the name of the member that found it, and Time is by its clock.
	Member string    `json:"member"`
	Time   time.Time `json:"time"`
	// ByArchive is whether the proof lies in the archive, so that the members alone cannot tell
	// where to go on.
	ByArchive bool `json:"byArchive,omitempty"`
}

// Rewind is the proof that a member's disk was put back.
type Rewind struct {
	// Lost is a committed entry that the member lacked, although the member named Witness
	// knew that it had stored it.
	Lost    disk.Position `json:"lost"`
	Witness string        `json:"witness"`
}

// Memory is what a Witness keeps across restarts.
type Memory struct {
	Epoch Epoch `json:"epoch,omitzero"`
	// LeftOut is whether the epoch's snapshot lacks entries that this member has committed.
	LeftOut bool    `json:"leftOut,omitempty"`
	History History `json:"history,omitempty"`
	// Committed is the last entry that this member has stored and knows to be committed.
	// Stored holds the same for each of the others.
	Committed disk.Position                   `json:"committed,omitzero"`
	Stored    map[raft.ServerID]disk.Position `json:"stored,omitempty"`
	Rewind    *Rewind                         `json:"rewind,omitempty"`
	Halt      *Halt                           `json:"halt,omitempty"`
	Notices   Notices                         `json:"notices,omitzero"`
	// Addresses holds the latest peer addresses that each member has had, the present one last.
	Addresses map[raft.ServerID][]string `json:"addresses,omitempty"`
	// CopyOf is the address at which this member was found to be running already. A copy
	// never runs again.
	CopyOf string `json:"copyOf,omitempty"`
}

// Statement is what one member tells another.
type Statement struct {
	// Term and Last are the sender's Raft term and the last entry of its log.
	Term uint64        `json:"term"`
	Last disk.Position `json:"last"`
	// Leads is whether the sender leads that term, and has all that it knows to be committed.
	Leads bool `json:"leads,omitempty"`
	// These are as in the sender's Memory.
	Epoch     Epoch         `json:"epoch,omitzero"`
	History   History       `json:"history,omitempty"`
	Committed disk.Position `json:"committed,omitzero"`
	Halt      *Halt         `json:"halt,omitempty"`
	Notices   Notices       `json:"notices,omitzero"`
	// Yours is a committed entry that the receiver has stored, as the sender remembers.
	Yours disk.Position `json:"yours,omitzero"`
	// Rewound is whether the sender is rewound, and Healing whether a leader is catching it up.
	Rewound        bool `json:"rewound,omitempty"`
	Healing        bool `json:"healing,omitempty"`
	RequiresTokens bool `json:"requiresTokens,omitempty"`

	// Witness names the member that has shown the sender to be rewound.
	Witness string `json:"witness,omitempty"`

	// WantsProof, in a request, asks a leader to confirm that it has a majority. A member that
	// asks does not count in it. Proved, in the reply, says that the leader has done so.
	WantsProof bool `json:"wantsProof,omitempty"`
	Proved     bool `json:"proved,omitempty"`
}

// HasEpochSnapshot reports whether the sender's log continues from the last resume.
func (s Statement) HasEpochSnapshot() bool { return s.Last.Compare(s.Epoch.Start) >= 0 }
