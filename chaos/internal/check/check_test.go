package check

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

type ops = []history.Op

// validHistory returns a history that is valid but for subject, whose operations are on
// sequence 0, with the values 10, 12, … 1000. Sequence 1 is filler that supplies the
// successes which a verdict needs.
func validHistory(mode ids.Mode, subject ...history.Op) *history.History {
	def, filler := ids.DefineCounter("s"), ids.DefineCounter("filler")
	def.Mode, def.Start, def.Increment, def.Max, filler.Mode = mode, 10, 2, 1000, mode
	h := &history.History{Ops: slices.Clone(subject), Run: history.Run{
		Nodes: []string{"n1", "n2"}, Duration: minSuccesses, Complete: true,
		Sequences: []ids.Definition{def, filler},
		Clients:   []history.Client{{Name: "stub"}, {Name: "a", Rising: true}, {Name: "b", Rising: true}},
		Snapshots: 1, Transfers: 1,
		Leaderships: []history.Leadership{{Term: 1}, {Term: 2}},
		Kinds:       []string{"kill"},
		Faults:      []history.Fault{{Kind: "kill", TookEffect: true}, {Kind: "kill"}},
		FinalStates: []history.FinalState{{Node: "n1", Served: true, StateHash: "x"}, {Node: "n2", Served: true, StateHash: "x"}},
	}}
	for i := range int64(minSuccesses) {
		op := take(time.Duration(i), time.Duration(i), i+1, 1)
		op.Sequence = 1
		h.Ops = append(h.Ops, op)
	}
	return h
}

func take(start, end time.Duration, first, count int64) history.Op {
	return history.Op{Call: history.Take, Outcome: history.OK, Start: start, End: end, First: first, Count: count}
}

func next(client uint16, start, end time.Duration, first int64) history.Op {
	op := take(start, end, first, 1)
	op.Call, op.Client = history.Next, client
	return op
}

func advance(start, end time.Duration, to int64) history.Op {
	return history.Op{Call: history.Advance, Outcome: history.OK, Start: start, End: end, First: to}
}

func keyed(key uint64, op history.Op) history.Op {
	op.Key = key
	return op
}

func withOutcome(outcome history.Outcome, op history.Op) history.Op {
	op.Outcome = outcome
	return op
}

func lost(key uint64, start, end time.Duration) history.Op {
	return keyed(key, withOutcome(history.Unknown, take(start, end, 0, 0)))
}

// summarize returns the verdict, or for a violation each rule and its count.
func summarize(r Result) string {
	if r.TooShort {
		return string(r.Verdict) + ", too short"
	}
	if r.Verdict != Violated {
		return string(r.Verdict)
	}
	var rules []string
	for _, v := range r.Violations {
		rules = append(rules, fmt.Sprint(v.Rule, " ", v.Count))
	}
	return strings.Join(rules, ", ")
}

func TestRulesOfCounters(t *testing.T) {
	const unique, ordered, gapless = ids.Unique, ids.Ordered, ids.Gapless
	for _, c := range []struct {
		name     string
		mode     ids.Mode
		ops      ops
		want     string
		evidence []int
	}{
		{"whole sequence", unique, ops{take(0, 1, 10, 496)}, "valid", nil},
		{"past the max", unique, ops{take(0, 1, 10, 497)}, "well-formed 1", []int{0}},
		{"just above the max", unique, ops{take(0, 1, 1002, 1)}, "well-formed 1", []int{0}},
		{"count overflows", unique, ops{take(0, 1, 10, math.MaxInt64)}, "well-formed 1", []int{0}},
		{"below the start", unique, ops{take(0, 1, 8, 1)}, "well-formed 1", []int{0}},
		{"off the increment", unique, ops{take(0, 1, 11, 1)}, "well-formed 1", []int{0}},
		{"empty", unique, ops{take(0, 1, 10, 0)}, "well-formed 1", []int{0}},

		{"adjacent", unique, ops{take(0, 1, 10, 2), take(0, 1, 14, 1)}, "valid", nil},
		{"one ID shared", unique, ops{take(0, 1, 10, 3), next(1, 0, 1, 14)}, "no-overlap 1", []int{0, 1}},
		{"nested", unique, ops{take(0, 1, 10, 9), take(0, 1, 12, 1), take(0, 1, 20, 1)}, "no-overlap 2", []int{0, 1}},
		{"twice without a key", unique, ops{take(0, 1, 10, 1), take(0, 1, 10, 1)}, "no-overlap 1", []int{0, 1}},
		{"two keys, one range", gapless, ops{keyed(1, take(0, 1, 10, 1)), keyed(2, take(2, 3, 10, 1))}, "no-overlap 1", []int{0, 1}},
		{"only successes hold IDs", unique, ops{take(0, 1, 10, 1), withOutcome(history.Unknown, take(0, 1, 10, 1))}, "valid", nil},

		{"client falls", unique, ops{next(1, 0, 1, 20), next(1, 2, 3, 10)}, "rising 1", []int{0, 1}},
		{"concurrent Nexts", unique, ops{next(1, 0, 2, 20), next(1, 1, 3, 10)}, "valid", nil},
		{"two clients", unique, ops{next(1, 0, 1, 20), next(2, 2, 3, 10)}, "valid", nil},
		{"no promise to rise", unique, ops{next(0, 0, 1, 20), next(0, 2, 3, 10)}, "valid", nil},

		{"unique has no order", unique, ops{take(0, 1, 20, 1), take(2, 3, 10, 1)}, "valid", nil},
		{"ordered falls", ordered, ops{take(0, 1, 30, 1), take(0, 9, 20, 1), take(2, 3, 10, 1)}, "real-time-order 1", []int{0, 2}},
		{"gapless falls", gapless, ops{keyed(1, take(0, 1, 12, 1)), keyed(2, take(2, 3, 10, 1))}, "real-time-order 1", []int{0, 1}},
		{"equal times", ordered, ops{take(0, 1, 20, 1), take(1, 3, 10, 1)}, "valid", nil},
		{"lost attempt took it", gapless, ops{lost(1, 0, 1), keyed(2, take(2, 3, 12, 1)), keyed(1, take(4, 5, 10, 1))}, "valid", nil},
		{"resend does not stretch a request", gapless,
			ops{keyed(1, take(8, 9, 12, 1)), keyed(1, take(0, 1, 12, 1)), keyed(2, take(2, 3, 10, 1))}, "real-time-order 1", []int{1, 2}},

		{"advance kept", ordered, ops{advance(0, 1, 20), take(2, 3, 20, 1)}, "valid", nil},
		{"advance lost", ordered, ops{advance(0, 1, 21), advance(0, 9, 50), take(2, 3, 20, 5)}, "advance 1", []int{0, 2}},
		{"advance concurrent", ordered, ops{advance(0, 2, 50), take(2, 3, 20, 1)}, "valid", nil},
		{"advance unknown", ordered, ops{withOutcome(history.Unknown, advance(0, 1, 50)), take(2, 3, 20, 1)}, "valid", nil},
		{"advance on unique", unique, ops{advance(0, 1, 50), take(2, 3, 20, 1)}, "valid", nil},
		{"resend after advance", gapless, ops{keyed(1, take(0, 1, 10, 1)), advance(2, 3, 50), keyed(1, take(4, 5, 10, 1))}, "valid", nil},

		{"key forgotten", gapless, ops{keyed(1, take(0, 1, 10, 1)), keyed(1, take(2, 3, 12, 1))}, "same-answer 1", []int{0, 1}},
		{"hole", gapless, ops{keyed(1, take(0, 1, 10, 2)), keyed(2, take(2, 3, 16, 1))}, "no-hole 1", []int{0, 1}},
		{"hole at the start", gapless, ops{keyed(1, take(0, 1, 12, 1))}, "no-hole 1", []int{0}},
		{"hole of an advance", gapless, ops{withOutcome(history.Failed, advance(0, 1, 19)), keyed(1, take(2, 3, 20, 1))}, "valid", nil},
		{"hole past an advance", gapless, ops{advance(0, 1, 19), keyed(1, take(2, 3, 22, 1))}, "no-hole 1", []int{1}},
		{"hole and an open key", gapless, ops{lost(1, 0, 1), keyed(2, take(2, 3, 12, 1))}, "inconclusive", nil},
		{"hole and a lost Next", gapless, ops{withOutcome(history.Unknown, next(1, 0, 1, 0)), next(1, 2, 3, 12)}, "inconclusive", nil},
		{"open key and no hole", gapless, ops{lost(3, 4, 5), keyed(2, take(2, 3, 10, 1))}, "valid", nil},

		{"backwards", unique, ops{withOutcome(history.Backwards, take(0, 1, 0, 0))}, "backwards 1", []int{0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := History(validHistory(c.mode, c.ops...))
			if got := summarize(r); got != c.want {
				t.Fatalf("got %s, want %s: %+v", got, c.want, r)
			}
			var want ops
			for _, i := range c.evidence {
				want = append(want, c.ops[i])
			}
			for _, v := range r.Violations {
				t.Log(v.Summary)
				if v.Sequence != "s" || !slices.Equal(v.Evidence, want) {
					t.Errorf("got %+v, want the evidence %+v", v, want)
				}
			}
		})
	}
}

func TestRulesOfRuns(t *testing.T) {
	type run = *history.History
	for _, c := range []struct {
		name   string
		change func(run)
		want   string
	}{
		{"unchanged", func(run) {}, "valid"},
		{"incidents", func(h run) { h.Incidents = make([]history.Incident, 2) }, "incident 2"},
		{"not served", func(h run) { h.FinalStates[1].Served = false }, "progress 1"},
		{"no final state", func(h run) { h.FinalStates = h.FinalStates[:1] }, "progress 1"},
		{"no hash", func(h run) { h.FinalStates[0].StateHash = "" }, "equal-state 1"},
		{"unequal", func(h run) { h.FinalStates[1].StateHash = "y" }, "equal-state 1"},
		{"external", func(h run) { h.External, h.FinalStates[1].StateHash, h.Faults = true, "y", nil }, "valid"},
		{"external not served", func(h run) { h.External, h.FinalStates[1].Served = true, false }, "inconclusive"},
		{"no snapshot was sent", func(h run) { h.Transfers = 0 }, "inconclusive, too short"},
		{"no failover", func(h run) { h.Leaderships = h.Leaderships[:1] }, "inconclusive, too short"},
		{"wrong answer", func(h run) { h.Ops = append(h.Ops, withOutcome(history.Wrong, take(0, 1, 0, 0))) }, "well-formed 1"},
		{"a client never served", func(h run) {
			h.Ops = append(h.Ops, slices.Repeat(ops{withOutcome(history.Unknown, next(1, 0, 1, 0))}, minAttempts)...)
		}, "inconclusive"},
		{"interrupted", func(h run) { h.Complete, h.FinalStates = false, nil }, "inconclusive"},
		{"interrupted with a hole", func(h run) { h.Complete, h.Ops = false, append(h.Ops, take(0, 1, 20, 1)) }, "inconclusive"},
		{"violation outweighs an interruption", func(h run) { h.Complete, h.Incidents = false, make([]history.Incident, 1) }, "incident 1"},
		{"violation outweighs too short", func(h run) { h.Transfers, h.Incidents = 0, make([]history.Incident, 1) }, "incident 1"},
		{"too short, then interrupted", func(h run) { h.Transfers, h.Complete, h.FinalStates = 0, false, nil }, "inconclusive"},
		{"not served, then too short", func(h run) { h.External, h.FinalStates[1].Served, h.Ops = true, false, h.Ops[:1] }, "inconclusive"},
		{"too short for two reasons", func(h run) { h.Transfers, h.Leaderships = 0, h.Leaderships[:1] }, "inconclusive, too short"},
		{"few successes", func(h run) { h.Ops = h.Ops[:minSuccesses-1] }, "inconclusive, too short"},
		{"a mode without a success", func(h run) { h.Sequences[0].Mode = ids.Unique }, "inconclusive"},
		{"no success in the second half", func(h run) { h.Duration *= 2 }, "inconclusive, too short"},
		{"a long stall", func(h run) { h.Duration = 3 * longestStall }, "inconclusive"},
		{"a long stall after few successes", func(h run) { h.Duration, h.Ops = 3*longestStall, h.Ops[:1] }, "inconclusive"},
		{"late successes only after healing", func(h run) { h.Duration, h.Ops = 500, append(h.Ops, take(501, 502, 10, 1)) }, "inconclusive, too short"},
		{"a kind never took effect", func(h run) { h.Kinds = append(h.Kinds, "pause") }, "inconclusive, too short"},
		{"most faults missed", func(h run) { h.Faults = append(h.Faults, history.Fault{Kind: "kill"}) }, "inconclusive, too short"},
		{"nothing at all", func(h run) { *h = history.History{Run: history.Run{Complete: true}} }, "inconclusive"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := validHistory(ids.Gapless)
			c.change(h)
			if r := History(h); summarize(r) != c.want {
				t.Errorf("got %s, want %s: %+v", summarize(r), c.want, r)
			}
		})
	}
}

func TestFigures(t *testing.T) {
	h := validHistory(ids.Gapless, lost(1, 0, 1), keyed(1, take(2, 3, 10, 5)), keyed(1, take(4, 5, 10, 5)),
		withOutcome(history.Failed, advance(0, 1, 0)))
	h.Seed, h.Notes, h.Leaderships = 7, []string{"note"}, []history.Leadership{{Term: 2}, {Term: 5}, {Term: 2}}
	want := Result{
		Verdict: Valid, Seed: 7, Nodes: 2, Seconds: h.Duration.Seconds(),
		Operations: 104, OK: 102, Failed: 1, Unknown: 1, IDs: 105, Faults: 2, FaultsTook: 1, Terms: 2,
		Violations: []Violation{}, WhyInconclusive: []string{}, Notes: h.Notes,
	}
	if got := History(h); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestJSONKeepsTheHighestID(t *testing.T) {
	h := validHistory(ids.Unique, keyed(1, take(0, 1, math.MaxInt64-1, 1)), next(1, 2, 3, math.MaxInt64-1))
	h.Sequences[0].Max = math.MaxInt64
	want := History(h)
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(data), `{"call":"take","outcome":"ok","first":"9223372036854775806","count":1,"key":"1",`) {
		t.Errorf("unreadable evidence in %s", data)
	}
	var got Result
	if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

// Clients 0 and 1 of validHistory are unbuffered, so nodes mint their Snowflake IDs.
// These two clients hold leases of their own.
const holderA, holderB = 3, 4

// validHistoryOf is validHistory for a sequence defined by def. The filler passes
// worker 0 from one holder to another, as a valid run must.
func validHistoryOf(def ids.Definition, subject ...history.Op) *history.History {
	h := validHistory(ids.Unique)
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

func TestRulesOfScrambledAndSnowflakeSequences(t *testing.T) {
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
		if r := History(validHistoryOf(c.def, c.ops...)); summarize(r) != c.want {
			t.Errorf("%s: got %s %q, want %s", c.name, summarize(r), r.WhyInconclusive, c.want)
		}
	}
}

func TestKindsWithoutEvidenceAreInconclusive(t *testing.T) {
	steady := snowflake(t, ids.ClockSteady)
	kept := validHistoryOf(steady)
	for i := range kept.Ops {
		kept.Ops[i].Client = holderA
	}
	noSnowflake, noScrambled := validHistory(ids.Unique), validHistory(ids.Unique)
	noSnowflake.Sequences[0], noScrambled.Sequences[0] = steady, ids.DefineScrambledBits("s", 31)
	for name, h := range map[string]*history.History{"no reuse": kept, "no Snowflake ID": noSnowflake, "no scrambled ID": noScrambled} {
		if r := History(h); r.Verdict != Inconclusive || len(r.WhyInconclusive) != 1 {
			t.Errorf("%s: got %s %q, want one reason", name, r.Verdict, r.WhyInconclusive)
		}
	}
}

// BenchmarkTenMillion is the costliest shape: shuffled operations, all on one
// gapless sequence, each with a random key of its own.
func BenchmarkTenMillion(b *testing.B) {
	const n = 10_000_000
	h := validHistory(ids.Gapless)
	h.Sequences, h.Duration, h.Ops = h.Sequences[1:], n, make([]history.Op, n)
	random := rand.New(rand.NewPCG(1, 0))
	for i := range h.Ops {
		at := time.Duration(i)
		h.Ops[i] = keyed(random.Uint64(), next(uint16(i%3), at-time.Duration(random.IntN(50)), at, int64(i+1)))
	}
	for b.Loop() {
		b.StopTimer()
		random.Shuffle(n, func(i, j int) { h.Ops[i], h.Ops[j] = h.Ops[j], h.Ops[i] })
		runtime.GC()
		b.StartTimer()
		if r := History(h); r.Verdict != Valid || r.IDs != n {
			b.Fatalf("%+v", r)
		}
	}
	// Sys never falls, so it bounds the peak, the operations included.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
}
