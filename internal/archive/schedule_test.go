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

// makeLiftsDue creates count sequences whose ceilings should rise, but have most of their headroom
// left. The function that it returns counts those that have risen.
func (s keptSite) makeLiftsDue(count int) (lifted func() int) {
	var creates, reserves []fsm.Command
	for i := range count {
		creates = append(creates, &fsm.Create{Definition: ids.DefineCounter(fmt.Sprint(i))})
		reserves = append(reserves, &fsm.Reserve{Name: fmt.Sprint(i), Count: 1})
	}
	must.Succeed(s.t, s.Commit(creates...))
	must.Succeed(s.t, s.keeper.AwaitRecord(s.t.Context(), ""))
	synctest.Wait()
	before := s.ceiling("0")
	must.Succeed(s.t, s.Commit(reserves...))
	return func() (lifted int) {
		synctest.Wait()
		for i := range count {
			if s.ceiling(fmt.Sprint(i)) > before {
				lifted++
			}
		}
		return lifted
	}
}

func TestACallerDoesNotWaitForLiftsThatCanWait(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, _ *fullStore) {
		const count = 3 * liftsPerEntry
		lifted := site.makeLiftsDue(count)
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

func TestCallersDoNotPutLiftsOffBeyondTheInterval(t *testing.T) {
	withArchive(t, testSettings, func(t *testing.T, site keptSite, _ *fullStore) {
		const count = 3 * liftsPerEntry
		lifted := site.makeLiftsDue(count)
		for range 2 {
			time.Sleep(DefaultInterval * 2 / 3)
			must.Succeed(t, site.keeper.AwaitRecord(t.Context(), ""))
		}
		if got := lifted(); got != count {
			t.Errorf("after more than an interval %d of %d ceilings are lifted", got, count)
		}
	})
}
