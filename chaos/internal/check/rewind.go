package check

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
)

// rewindsNoticed checks that the cluster noticed each disk that was put back, once a
// member with the evidence was reachable.
func rewindsNoticed(run *history.Run, r *Result) {
	for i, rewind := range run.Rewinds {
		// An interruption may have cut the last wait short.
		if rewind.Noticed > 0 || !run.Complete && i == len(run.Rewinds)-1 {
			continue
		}
		r.violation("noticed", "", func() string {
			missing := "it did not report that it is rewound"
			if rewind.MustHalt {
				missing = "not every node halted"
			}
			return fmt.Sprintf("%s put back %s at %v, the evidence was reachable from %v, and %s",
				rewind.Kind, strings.Join(rewind.Nodes, ", "), inMillis(rewind.PutBack), inMillis(rewind.Reachable), missing)
		})
	}
}

// noFalseAlarm checks that a rewind or a takeover explains each alarm.
func noFalseAlarm(run *history.Run, r *Result) {
	for _, alarm := range run.Alarms {
		if takeoverExplains(run.Takeover, alarm) {
			continue
		}
		if !slices.ContainsFunc(run.Rewinds, func(rewind history.Rewind) bool { return explains(rewind, alarm) }) {
			r.violation("false-alarm", "", func() string {
				return fmt.Sprintf("node %s said at %v that %s: %s", alarm.Node, inMillis(alarm.At), alarm.Claim, alarm.Detail)
			})
		}
	}
}

// explains reports whether alarm is a right answer to rewind. No member is ever a copy,
// since the rig starts copies beside the members, and records no alarm of theirs.
func explains(rewind history.Rewind, alarm history.Alarm) bool {
	if alarm.At < rewind.PutBack || rewind.End > 0 && alarm.At > rewind.End {
		return false
	}
	switch alarm.Claim {
	case history.Rewound:
		// Where two histories meet, the members of either lack entries of the other.
		return rewind.MustHalt || slices.Contains(rewind.Nodes, alarm.Node)
	case history.Halted:
		return rewind.MustHalt
	default:
		return false
	}
}

// haltHolds checks that a halted cluster issues nothing: no call gets IDs between the
// halt and the resume, except from a range or a lease that its client already holds.
func haltHolds(s *sequence) {
	for _, rewind := range s.run.Rewinds {
		if rewind.Resumed == 0 {
			continue
		}
		for i := range s.ops {
			op := &s.ops[i]
			if op.Start > rewind.Noticed && op.End < rewind.Resumed && gotIDs(op) && !s.run.Clients[op.Client].Buffered {
				s.violation("halted", func() string {
					return fmt.Sprintf("%s in a call that began %v after every node had halted", s.got(op), op.Start-rewind.Noticed)
				}, op)
			}
		}
	}
}

// resumedEqual checks the rule equal-state after each resume. The states at the end of
// the run would not do, since a later snapshot or resume replaces a member's state.
func resumedEqual(run *history.Run, r *Result) {
	for _, rewind := range run.Rewinds {
		if hashes := rewind.StateHashes; slices.Contains(hashes, "") || len(slices.Compact(slices.Clone(hashes))) > 1 {
			r.violation("equal-state", "", func() string {
				return fmt.Sprintf("after the resume at %v, the nodes %v have the states %q", inMillis(rewind.Resumed), run.Nodes, hashes)
			})
		}
	}
}

func inMillis(at time.Duration) time.Duration { return at.Round(time.Millisecond) }
