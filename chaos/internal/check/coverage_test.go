package check

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

func TestARunMustCoverPeriodsShardsAndTheLedger(t *testing.T) {
	nextYear := ids.Daily.Add(monday, 365)
	covering := func() *history.History {
		h := withSeries(ids.Ordered, at(0, monday, 10), at(2, nextYear, 10))
		sharded, booked := ids.DefineCounter("sharded"), ids.DefineCounter("booked")
		sharded.Shards, booked.Mode, booked.Ledger = 7, ids.Gapless, true
		h.Sequences = append(h.Sequences, sharded, booked)
		for i := range int64(minSuccesses) {
			inShard, inLedger := take(60, 61, 7*(i+1), 1), keyed(uint64(i+1), take(60, 61, i+1, 1))
			inShard.Sequence, inShard.ShardKey, inLedger.Sequence = 2, 1, 3
			h.Ops = append(h.Ops, inShard, inLedger)
		}
		h.Kinds, h.Faults = []string{"date"}, []history.Fault{{Kind: "date", TookEffect: true}}
		h.Ledgers = []history.Ledger{{Sequence: 3}}
		for i := range uint64(minSuccesses) {
			h.Ledgers[0].Rows = append(h.Ledgers[0].Rows, history.Row{Number: int64(i + 1), Key: strconv.FormatUint(i+1, 10), Note: history.Note(i + 1)})
		}
		return h
	}
	want := Coverage{OrderedSeries: 4, Turned: 1, Closed: 1, YearsAhead: 1, ShardedIDs: minSuccesses, LedgerRows: minSuccesses}
	if r := History(covering()); r.Verdict != Valid || r.Coverage != want {
		t.Errorf("got %+v, want a valid run with %+v", r, want)
	}

	without := func(leftOut func(history.Op) bool) func(*history.History) {
		return func(h *history.History) { h.Ops = slices.DeleteFunc(h.Ops, leftOut) }
	}
	for why, edit := range map[string]func(*history.History){
		"seen to turn":  without(func(op history.Op) bool { return op.Period == tuesday }),
		"seen to close": without(func(op history.Op) bool { return op.Outcome == history.Closed }),
		"years ahead":   without(func(op history.Op) bool { return op.Period == nextYear }),
		"shard key": func(h *history.History) {
			for i := range h.Ops {
				h.Ops[i].ShardKey = 0
			}
		},
		// Another gapless sequence supplies the successes.
		"row of a ledger": func(h *history.History) {
			h.Sequences, h.Ledgers = append(h.Sequences, h.Sequences[3]), nil
			h.Sequences[3].Ledger = false
		},
	} {
		h := covering()
		edit(h)
		if r := History(h); !r.TooShort || len(r.WhyInconclusive) != 1 || !strings.Contains(r.WhyInconclusive[0], why) {
			t.Errorf("the run is %s because of %q, want %q", summarize(r), r.WhyInconclusive, why)
		}
	}
}
