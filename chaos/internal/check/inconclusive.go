package check

import (
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

const (
	// minSuccesses is how many calls of each mode or kind must succeed in a valid run.
	minSuccesses = 100
	// minAttempts is how many calls a client must have made before it is suspicious
	// that none succeeded.
	minAttempts = 20
	// longestStall is the longest time without a success that faults and a busy machine
	// can explain.
	longestStall = 10 * time.Second
)

// enoughSuccesses makes a run inconclusive if a mode or kind issued few IDs, or none in
// the second half of the run. A cluster that is down breaks no rule about IDs.
func enoughSuccesses(h *history.History, r *Result) {
	if len(h.Sequences) == 0 {
		r.inconclusive("the run had no sequence")
	}
	type class struct {
		name string
		// late is whether a call succeeded in the second half of the run.
		late      bool
		successes int
	}
	// Counters with series or shards are classed by that, other counters by their mode, and the
	// rest by their kind.
	var classes []class
	classOf := make([]int, len(h.Sequences))
	for i, def := range h.Sequences {
		name := def.Kind.String()
		switch {
		case def.HasSeries():
			name = def.Mode.String() + " series"
		case def.Shards != 0 && def.Kind == ids.Counter:
			name = "sharded"
		case def.Kind == ids.Counter:
			name = def.Mode.String()
		}
		if classOf[i] = slices.IndexFunc(classes, func(c class) bool { return c.name == name }); classOf[i] < 0 {
			classOf[i], classes = len(classes), append(classes, class{name: name})
		}
	}
	for i := range h.Ops {
		if op := &h.Ops[i]; gotIDs(op) {
			c := &classes[classOf[op.Sequence]]
			c.successes++
			// Calls that ended after healing say nothing of the time under faults.
			c.late = c.late || h.Duration/2 <= op.End && op.End <= h.Duration
		}
	}
	for _, c := range classes {
		switch {
		case c.successes == 0:
			r.inconclusive("no call for %s IDs succeeded", c.name)
		case !c.late && h.Duration/2 > longestStall:
			r.inconclusive("calls for %s IDs stalled for the whole second half of the run", c.name)
		case c.successes < minSuccesses:
			r.tooShort("only %d calls for %s IDs succeeded, and a verdict needs %d", c.successes, c.name, minSuccesses)
		case !c.late:
			r.tooShort("no call for %s IDs succeeded in the second half of the run", c.name)
		}
	}
}

// everyClientSucceeded makes a run inconclusive if one client's calls of some kind
// never succeeded, since the rules then had nothing of that path to check.
func everyClientSucceeded(h *history.History, r *Result) {
	type part struct{ tries, successes int }
	parts := make([][history.Release + 1]part, len(h.Clients))
	for i := range h.Ops {
		if op := &h.Ops[i]; op.Call <= history.Release {
			p := &parts[op.Client][op.Call]
			if p.tries++; op.Outcome == history.OK {
				p.successes++
			}
		}
	}
	for client, calls := range parts {
		for call, p := range calls {
			if p.tries >= minAttempts && p.successes == 0 {
				r.inconclusive("none of the %d %s calls of %s succeeded", p.tries, history.Call(call), h.Clients[client].Name)
			}
		}
	}
}

// faultsTookEffect makes a run inconclusive if its faults had too little effect. A
// cluster that was left undisturbed proves little.
func faultsTookEffect(run *history.Run, r *Result) {
	if run.External {
		if r.Terms < 2 {
			r.Notes = append(r.Notes, "The leader never changed, so this run says nothing about failovers.")
		}
		return
	}
	if run.Takeover != nil {
		return // See takeoverShown.
	}
	if run.Restore != nil {
		if r.FaultsTook == 0 {
			r.inconclusive("the restore did not finish")
		}
		return
	}
	if r.Terms < 2 && slices.ContainsFunc(run.Kinds, func(kind string) bool { return kind != "clock" && kind != "date" && kind != "delay" }) {
		r.tooShort("the leader never changed")
	}
	if run.Snapshots == 0 || run.Transfers == 0 {
		r.tooShort("the nodes took %d snapshots and were sent %d, and a verdict needs some of each", run.Snapshots, run.Transfers)
	}
	for _, kind := range run.Kinds {
		if !slices.ContainsFunc(run.Faults, func(f history.Fault) bool { return f.Kind == kind && f.TookEffect }) {
			r.tooShort("no %s fault was seen to take effect", kind)
		}
	}
	if 2*r.FaultsTook < r.Faults {
		r.tooShort("only %d of %d faults were seen to take effect", r.FaultsTook, r.Faults)
	}
}

// workersReused makes a run inconclusive if no Snowflake worker passed from one holder
// to another, since that is the moment at which leases can go wrong.
func workersReused(h *history.History, r *Result) {
	type worker struct {
		sequence uint16
		number   ids.Worker
	}
	holders := map[worker]int{}
	for i := range h.Ops {
		op := &h.Ops[i]
		def := &h.Sequences[op.Sequence]
		if def.Kind != ids.Snowflake || !gotIDs(op) {
			continue
		}
		parts, err := def.Snowflake.Layout.Decode(op.First)
		if err != nil {
			continue
		}
		w, current := worker{op.Sequence, parts.Worker}, holderOf(&h.Run, op)
		if earlier, used := holders[w]; used && earlier != current {
			return
		}
		holders[w] = current
	}
	if len(holders) > 0 {
		r.tooShort("no Snowflake worker passed from one holder to another")
	}
}
