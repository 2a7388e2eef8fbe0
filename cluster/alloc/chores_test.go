package alloc

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// keepKeys creates a gapless sequence for each count, with that many request keys, and returns
// the commands that expire them.
func (l testLeader) keepKeys(counts ...int) (commands []fsm.Command) {
	var imports []*fsm.Import
	var requests []Request
	for i, count := range counts {
		def := ids.DefineCounter(fmt.Sprintf("k%04d", i))
		def.Mode = ids.Gapless
		imports, commands = append(imports, &fsm.Import{Definition: def, Next: 1}), append(commands, &fsm.ExpireKeys{Name: def.Name})
		for key := range count {
			requests = append(requests, Request{Sequence: def.Name, Key: fmt.Sprint(key), Count: 1})
		}
	}
	_, err := l.Import(l.t.Context(), imports)
	must.Succeed(l.t, err)
	for _, result := range l.ask(requests...) {
		must.Succeed(l.t, result.Err)
	}
	return commands
}

func TestAnEntryOfChoresIsBoundedByWhatItDrops(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		commands := l.keepKeys(200, 200, 200, maxChoreCost+1, 1, 1, 1)
		wantEntries := func(want ...int) {
			t.Helper()
			var got []int
			_, err := l.commitChores(t.Context(), commands, func(results []fsm.Result) { got = append(got, len(results)) })
			if must.Succeed(t, err); !slices.Equal(got, want) {
				t.Errorf("the entries had %v commands, want %v", got, want)
			}
		}
		wantEntries(7) // no key has expired
		l.leapt.Add(int64(day - choreDelay/2))
		wantEntries(2, 1, 1, 3)
	})
}

func TestExpiryDropsEveryKeyAndLetsCallersGoBetween(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		const heavy = 2001 // more than one command drops
		l.keepKeys(append([]int{heavy, maxChoreCost, maxChoreCost}, slices.Repeat([]int{1}, choreBatch)...)...)
		l.leapt.Add(int64(2 * day))
		state, uptime := l.leadership.State(), l.leadership.Uptime()
		expire := func() { l.dropExpiredKeys(t.Context(), uptime) }
		overlap(expire, func() {
			// The three large sequences are the work of three entries.
			for i, name := range []string{"k0001", "k0002"} {
				must.Succeed(t, l.ask(Request{Sequence: "gapless", Key: fmt.Sprint(i), Count: 1})[0].Err)
				if _, _, err := state.Lookup(name, "", "0"); err != nil {
					t.Errorf("call %d has waited for the expiry of %s", i, name)
				}
			}
		})
		if left, err := state.Expired(uptime, "", 10); err != nil || len(left) > 0 {
			t.Errorf("%q still have expired keys: %v", left, err)
		}
	})
}

func TestChoresOfAllKindsTakeTurnsAndRest(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		var ends []time.Time
		chore := func(cmd fsm.Command) func() {
			return func() {
				_, err := l.commitChores(t.Context(), []fsm.Command{cmd}, func([]fsm.Result) { ends = append(ends, time.Now()) })
				must.Succeed(t, err)
			}
		}
		began := time.Now()
		overlap(chore(new(fsm.ExpireKeys)), chore(new(fsm.ClosePeriods)), chore(new(fsm.TrimLedger)))
		if took := ends[0].Sub(began); ends[1].Sub(ends[0]) < took+syncTime || ends[2].Sub(ends[1]) < 2*syncTime {
			t.Errorf("the first entry took %v, and the three ended at %v", took, ends)
		}
	})
}
