package rpc

import (
	"fmt"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// maxWarnings bounds the result of overlapWarnings.
const maxWarnings = 5

// overlapWarnings warns of other Snowflake sequences that can mint the same IDs as s,
// because they have its layout and some of its workers.
func overlapWarnings(state *fsm.FSM, s fsm.Sequence) (warnings []string) {
	if s.Kind != ids.Snowflake {
		return nil
	}
	for other := range state.All() {
		a, b := s.Snowflake, other.Snowflake
		first, last := max(a.FirstWorker, b.FirstWorker), min(a.LastWorker, b.LastWorker)
		if other.Name != s.Name && a.Layout == b.Layout && first <= last && len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Sprintf("sequence %q has the same layout and overlaps in workers %d-%d, so the two can issue the same ID: "+
				"if their IDs must differ, give each its own --workers", other.Name, first, last))
		}
	}
	return warnings
}
