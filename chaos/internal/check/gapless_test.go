package check

import (
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

func TestRestoreExcusesOnlyWhatItLoses(t *testing.T) {
	got := func(at time.Duration, key uint64, id int64) history.Op {
		return history.Op{Call: history.Take, Outcome: history.OK, Start: at, End: at + 1, Key: key, First: id, Count: 1}
	}
	lost := history.Op{Call: history.Take, Outcome: history.Unknown, Start: 16, End: 19, Key: 3}
	def := ids.DefineCounter("invoices")
	def.Mode = ids.Gapless
	for name, c := range map[string]struct {
		ops  []history.Op
		want []string
	}{
		"the skip and a newer key": {[]history.Op{got(30, 2, 102)}, nil},
		"a lost answer":            {[]history.Op{lost, got(17, 4, 4), got(30, 3, 102)}, nil},
		"a key in the backup":      {[]history.Op{got(30, 1, 102)}, []string{"same-answer"}},
		"a third answer":           {[]history.Op{got(30, 2, 102), got(40, 2, 103)}, []string{"same-answer"}},
		"more than the skip":       {[]history.Op{got(30, 3, 104)}, []string{"no-hole"}},
		"a hole before":            {[]history.Op{got(17, 3, 4)}, []string{"no-hole"}},
		"a hole after":             {[]history.Op{got(30, 3, 102), got(40, 4, 104)}, []string{"no-hole"}},
	} {
		result := History(&history.History{
			Run: history.Run{
				Complete: true, Sequences: history.Definitions{def}, Clients: []history.Client{{Name: "c"}},
				Restore: &history.Restore{Backup: 10, At: 20, Skip: 100},
			},
			Ops: append(c.ops, got(1, 1, 1), got(12, 2, 2)),
		})
		var broken []string
		for _, v := range result.Violations {
			broken = append(broken, v.Rule)
		}
		if !slices.Equal(broken, c.want) {
			t.Errorf("%s: broke %v, want %v", name, broken, c.want)
		}
	}
}
