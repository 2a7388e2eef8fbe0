package archive

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/must"
)

func TestPruningKeepsWhatARestoreNeeds(t *testing.T) {
	// Records 1, 11, 21 and so on are full, and the newest is 60.
	for name, c := range map[string]struct {
		apart, keep time.Duration
		base, first uint64
	}{
		"the time to keep":           {apart: day, keep: 25 * day, base: 51, first: 31},
		"the last day":               {apart: time.Hour, keep: time.Second, base: 51, first: 31},
		"the newest ten":             {apart: 30 * day, keep: day, base: 51, first: 51},
		"the cluster's own full one": {apart: 30 * day, keep: day, base: 21, first: 21},
		"everything":                 {apart: time.Minute, keep: day, base: 51, first: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				site := newArchivedSite(t, "a", 0)
				for number := uint64(1); number <= 60; number++ {
					time.Sleep(c.apart)
					site.do(&fsm.PlanRecord{Number: number, Nonce: Name(number)})
					_, _, err := site.writer.createPlanned(t.Context(), number%10 == 1)
					must.Succeed(t, err)
					site.write()
				}
				time.Sleep(1000 * day) // a time without records ages none
				must.Succeed(t, Prune(t.Context(), site.store, c.base, RetentionFor(c.keep)))
				if kept := site.numbers(); kept[0] != c.first || len(kept) != int(61-c.first) {
					t.Errorf("kept %v, want all from %d", kept, c.first)
				}
				_, _, err := site.read(Request{Record: c.first + 1})
				must.Succeed(t, err)
			})
		})
	}
}
