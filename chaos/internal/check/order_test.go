package check

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// simulatedCounter models sequence 0 of validHistory: it may skip values, and remembers keys.
type simulatedCounter struct {
	mark   int64
	answer [8]int64
}

// counterModel sees single calls, so it is independent of how the checker groups them
// into requests. An indeterminate call carries the range that its key got in the end,
// and either takes that range or does nothing.
func counterModel() porcupine.Model {
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{simulatedCounter{}} },
		Step: func(state, input, _ any) []any {
			c, op := state.(simulatedCounter), input.(history.Op)
			var after []any
			if op.Outcome != history.OK || c.answer[op.Key] == op.First {
				after = append(after, c)
			}
			if c.answer[op.Key] == 0 && op.First >= c.mark {
				c.mark = op.First + 2*op.Count
				if op.Key != 0 {
					c.answer[op.Key] = op.First
				}
				after = append(after, c)
			}
			return after
		},
		Equal: func(a, b any) bool { return a == b },
	}
	return model.ToModel()
}

// smallHistory draws disjoint ranges at roughly rising times, on a clock so
// coarse that ties are common.
func smallHistory(random *rand.Rand) ops {
	var calls ops
	first := int64(10)
	for i := range 2 + random.IntN(5) {
		count, key := 1+random.Int64N(3), uint64(random.IntN(2)*(i+1))
		attempts := 1
		if key != 0 {
			attempts += random.IntN(3)
		}
		for attempt := range attempts {
			start := time.Duration(i + random.IntN(8))
			op := keyed(key, take(start, start+time.Duration(random.IntN(4)), first, count))
			if attempt > 0 && random.IntN(2) == 0 {
				op.Outcome = history.Unknown
			}
			calls = append(calls, op)
		}
		first += 2 * (count + random.Int64N(2))
	}
	return calls
}

func TestRealTimeOrderAgreesWithPorcupine(t *testing.T) {
	const histories = 5000
	model, linearizable := counterModel(), 0
	for seed := range uint64(histories) {
		calls := smallHistory(rand.New(rand.NewPCG(seed, 0)))
		var operations []porcupine.Operation
		for _, op := range calls {
			end := op.End
			if op.Outcome == history.Unknown {
				end = never
			}
			operations = append(operations, porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(end)})
		}
		want := porcupine.CheckOperations(model, operations)
		r := History(validHistory(ids.Ordered, calls...))
		if (r.Verdict == Valid) != want || !want && r.Violations[0].Rule != "real-time-order" {
			t.Fatalf("seed %d: got %s, but linearizable is %v: %+v", seed, summarize(r), want, calls)
		}
		if want {
			linearizable++
		}
	}
	t.Logf("%d of %d histories were linearizable", linearizable, histories)
	if min(linearizable, histories-linearizable) < histories/5 {
		t.Error("too few of one kind for a comparison")
	}
}
