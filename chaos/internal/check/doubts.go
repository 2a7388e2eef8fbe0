package check

import (
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

const minSuccesses = 100

// enoughSuccesses doubts a run that issued little: a cluster that is down breaks no rule.
func enoughSuccesses(h *history.History, r *Result) {
	if len(h.Sequences) == 0 {
		r.doubt("the run had no sequence")
	}
	var modes [ids.Gapless + 1]struct {
		present, late bool
		successes     int
	}
	for _, def := range h.Sequences {
		modes[def.Mode].present = true
	}
	for i := range h.Ops {
		if op := &h.Ops[i]; drew(op) {
			m := &modes[h.Sequences[op.Sequence].Mode]
			m.successes++
			// Calls that ended after healing say nothing of the time under faults.
			m.late = m.late || h.Duration/2 <= op.End && op.End <= h.Duration
		}
	}
	for mode, m := range modes {
		switch {
		case !m.present:
		case m.successes < minSuccesses:
			r.doubt("only %d calls for %v IDs succeeded, and a verdict needs %d", m.successes, ids.Mode(mode), minSuccesses)
		case !m.late:
			r.doubt("no call for %v IDs succeeded in the second half of the run", ids.Mode(mode))
		}
	}
}

// faultsTook doubts a run whose faults missed: a cluster left in peace proves little.
func faultsTook(run *history.Run, r *Result) {
	if run.External {
		return
	}
	for _, kind := range run.Kinds {
		if !slices.ContainsFunc(run.Faults, func(f history.Fault) bool { return f.Kind == kind && f.Took }) {
			r.doubt("no %s fault was seen to take effect", kind)
		}
	}
	if 2*r.FaultsTook < r.Faults {
		r.doubt("only %d of %d faults were seen to take effect", r.FaultsTook, r.Faults)
	}
}
