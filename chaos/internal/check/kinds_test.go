package check

import (
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// Clients 0 and 1 of a sound history have the nodes mint; these two hold leases.
const holderA, holderB = 3, 4

// ofKind returns a valid history with subject on a sequence defined by def. The
// ballast, on another like it, passes worker 0 from one holder to the next.
func ofKind(def ids.Definition, subject ...history.Op) *history.History {
	h := sound(ids.Unique)
	h.Sequences = history.Definitions{def, def}
	h.Clients = append(h.Clients, history.Client{Name: "A", Rising: true, Buffered: true}, history.Client{Name: "B", Rising: true, Buffered: true})
	for i := range h.Ops {
		h.Ops[i].First <<= 16
		h.Ops[i].Client = holderA + uint16(i%2)
	}
	h.Ops = append(h.Ops, subject...)
	return h
}

func snowflake(t *testing.T, policy ids.ClockPolicy) ids.Definition {
	t.Helper()
	layout, err := ids.NewLayout("time:40,rollback:2,worker:4,sequence:4", 0, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	def := ids.DefineSnowflake("s", layout)
	def.Snowflake.ClockPolicy = policy
	return def
}

func TestRulesOfKinds(t *testing.T) {
	steady, wait, bits := snowflake(t, ids.ClockSteady), snowflake(t, ids.ClockWait), snowflake(t, ids.ClockBits)
	scrambled := ids.DefineScrambledBits("s", 31)
	id := func(tick ids.Tick, rollback int64, worker ids.Worker, sequence int64) int64 {
		return steady.Snowflake.Layout.Encode(ids.Parts{Tick: tick, Rollback: rollback, Worker: worker, Sequence: sequence})
	}
	both := func(a uint16, first int64, b uint16, second int64) ops {
		return ops{next(a, 0, 1, first), next(b, 2, 3, second)}
	}
	for _, c := range []struct {
		name string
		def  ids.Definition
		ops  ops
		want string
	}{
		{"scrambled falls", scrambled, both(holderA, 9, holderA, 5), "valid"},
		{"scrambled twice", scrambled, both(holderA, 9, 0, 9), "no-overlap 1"},
		{"scrambled too wide", scrambled, ops{next(0, 0, 1, 1<<31)}, "well-formed 1"},

		{"outside the layout", steady, ops{next(0, 0, 1, 1<<50)}, "well-formed 1"},
		{"a range of Snowflake IDs", steady, ops{take(0, 1, id(5, 0, 1, 0), 2)}, "well-formed 1"},
		{"twice from the nodes", steady, both(0, id(5, 0, 1, 0), 1, id(5, 0, 1, 0)), "no-overlap 1"},
		{"steady falls", steady, both(holderA, id(6, 0, 1, 0), holderA, id(5, 0, 1, 0)), "rising 1"},
		{"wait falls", wait, both(holderA, id(6, 0, 1, 0), holderA, id(5, 0, 1, 0)), "rising 1"},
		{"bits falls", bits, both(holderA, id(6, 0, 1, 0), holderA, id(5, 1, 1, 0)), "valid"},
		{"node-minted falls", steady, both(1, id(6, 0, 1, 0), 1, id(5, 0, 2, 0)), "valid"},

		{"handed over at the next tick", steady, both(holderA, id(5, 0, 1, 0), holderB, id(6, 0, 1, 0)), "valid"},
		{"one tick, two workers", steady, both(holderA, id(5, 0, 1, 0), holderB, id(5, 0, 2, 0)), "valid"},
		{"the nodes are one holder", steady, both(0, id(5, 0, 1, 0), 1, id(5, 0, 1, 1)), "valid"},
		{"shared tick", steady, both(holderA, id(5, 0, 1, 0), holderB, id(5, 0, 1, 1)), "one-holder 1"},
		{"shared with a node", steady, both(holderA, id(5, 0, 1, 0), 0, id(5, 0, 1, 1)), "one-holder 1"},
		{"shared across rollbacks", bits, append(both(holderA, id(5, 0, 1, 0), holderB, id(5, 1, 1, 0)), next(0, 0, 1, id(5, 0, 2, 0))), "one-holder 1"},
	} {
		if r := History(ofKind(c.def, c.ops...)); brief(r) != c.want {
			t.Errorf("%s: got %s %q, want %s", c.name, brief(r), r.Doubts, c.want)
		}
	}
}

func TestDoubtsOfKinds(t *testing.T) {
	steady := snowflake(t, ids.ClockSteady)
	kept := ofKind(steady)
	for i := range kept.Ops {
		kept.Ops[i].Client = holderA
	}
	noSnowflake, noScrambled := sound(ids.Unique), sound(ids.Unique)
	noSnowflake.Sequences[0], noScrambled.Sequences[0] = steady, ids.DefineScrambledBits("s", 31)
	for name, h := range map[string]*history.History{"no reuse": kept, "no Snowflake ID": noSnowflake, "no scrambled ID": noScrambled} {
		if r := History(h); r.Verdict != Inconclusive || len(r.Doubts) != 1 {
			t.Errorf("%s: got %s %q, want one doubt", name, r.Verdict, r.Doubts)
		}
	}
}
