package view

import (
	"slices"
	"time"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// Halt says why a cluster issues nothing until an admin resumes it.
type Halt struct {
	Cause string `json:"cause"`
	// Member names the member that found the cause, and Time is by that member's clock.
	Member string    `json:"member"`
	Time   time.Time `json:"time"`
	// Endpoint is set if the halt was reported by another node than Status.Node.
	Endpoint string `json:"endpoint,omitempty"`
	// ByArchive is whether the cause is a record in the archive that the cluster never planned.
	ByArchive bool `json:"by_archive,omitempty"`
	// Steps says what to do, in order.
	Steps []string `json:"steps"`
}

func newHalt(h *idraftv1.Halt, endpoint string) *Halt {
	if h == nil {
		return nil
	}
	halt := &Halt{Cause: h.GetCause(), Member: h.GetMember(), Time: h.GetTime().AsTime(), Endpoint: endpoint, Steps: []string{
		"Start every member that still has its disk, and put back no older copy.",
		"Stop the callers, and look for duplicates among the IDs that they stored lately.",
		"With the token of --admin-token-file, get a suggested skip from: idraft cluster resume",
		"Bring the cluster back with: idraft cluster resume --skip N",
	}}
	if halt.ByArchive = h.GetByArchive(); halt.ByArchive {
		halt.Steps = []string{
			"Find out whether another cluster uses the archive. If one has replaced this cluster, or this is a copy, stop these nodes for good.",
			"Otherwise its disks were put back. Start every member that still has its disk.",
			"Look for duplicates among the IDs that callers stored lately.",
			"With the token of --admin-token-file, bring the cluster back with: idraft archive adopt",
		}
	}
	return halt
}

// Alarm says that a client has seen more of a sequence than the cluster has issued.
type Alarm struct {
	// Token is the name of the client's token.
	Token    string `json:"token"`
	Sequence string `json:"sequence"`
	// Member names the member that the client called, and Time is by that member's clock.
	Member string    `json:"member"`
	Time   time.Time `json:"time"`
	// Endpoint is set if the alarm was reported by another node than Status.Node.
	Endpoint string `json:"endpoint,omitempty"`
	// Steps says what to do, in order.
	Steps []string `json:"steps"`
}

func newAlarm(a *idraftv1.Alarm, endpoint string) *Alarm {
	if a == nil {
		return nil
	}
	return &Alarm{Token: a.GetToken(), Sequence: a.GetSequence(), Member: a.GetMember(), Time: a.GetTime().AsTime(), Endpoint: endpoint, Steps: []string{
		"Find out whether that client has used another cluster, or made its claim up. If so, go to the last step.",
		"Otherwise IDs may repeat. Stop the callers, and look for duplicates in every sequence.",
		"Move each sequence past the IDs in your data and in clients' buffers: idraft sequence advance NAME --to ID",
		"Clear the alarm with: idraft cluster clear-alarm",
	}}
}

// Rewound returns the names of the members that are rewound.
func (s Status) Rewound() (names []string) {
	for _, m := range s.Members {
		if m.Rewound {
			names = append(names, m.Name)
		}
	}
	return names
}

// RewoundSteps says what to do about rewound members, in order.
func (s Status) RewoundSteps() []string {
	if slices.ContainsFunc(s.Members, func(m Member) bool { return m.Role == "leader" }) {
		return []string{"Wait for the leader to catch it up.", "Find out who put back an older copy of its disk, and see that it is not done again."}
	}
	return []string{
		"Start the members that are away, each on its own disk. They hold what was lost, and can elect a leader.",
		"Only if they are gone for good, get a suggested skip from: idraft cluster resume",
		"Then bring the cluster back with: idraft cluster resume --skip N",
	}
}
