package archive

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestAnEntryLiftsABoundedNumberOfCeilings(t *testing.T) {
	cover := &fsm.CoverWorkers{Workers: make([]ids.Worker, workersPerCommand)}
	for cmd, want := range map[fsm.Command]int{new(fsm.LiftCeiling): liftsPerEntry, cover: liftsPerEntry / workersPerCommand} {
		if got := fitEntry(slices.Repeat([]fsm.Command{cmd}, 1000)); got != want {
			t.Errorf("an entry takes %d of %T, want %d", got, cmd, want)
		}
	}
}

func TestACallerDoesNotWaitForLiftsThatCanWait(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, _ *fullStore) {
		const count = 3 * liftsPerEntry
		var creates, reserves []fsm.Command
		for i := range count {
			creates = append(creates, &fsm.Create{Definition: ids.DefineCounter(fmt.Sprint(i))})
			reserves = append(reserves, &fsm.Reserve{Name: fmt.Sprint(i), Count: 1})
		}
		must.Succeed(t, site.Commit(creates...))
		must.Succeed(t, site.keeper.AwaitRecord(t.Context(), ""))
		synctest.Wait()
		before := site.ceiling("0")
		lifted := func() (lifted int) {
			synctest.Wait()
			for i := range count {
				if site.ceiling(fmt.Sprint(i)) > before {
					lifted++
				}
			}
			return lifted
		}

		must.Succeed(t, site.Commit(reserves...))
		wanted := 2 * site.ceiling("orders")
		<-site.keeper.Lift("orders", 0, wanted).Done()
		if got := lifted(); got == 0 || got > liftsPerEntry || site.ceiling("orders") < wanted {
			t.Errorf("the record has lifted the awaited ceiling to %d of %d, and %d others", site.ceiling("orders"), wanted, got)
		}
		time.Sleep(DefaultInterval + time.Second)
		if got := lifted(); got != count {
			t.Errorf("an interval later %d of %d ceilings are lifted", got, count)
		}
	})
}
