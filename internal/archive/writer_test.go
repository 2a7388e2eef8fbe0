package archive

import (
	"errors"
	"fmt"
	"testing"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestRecordsAreFullNowAndThen(t *testing.T) {
	site := newArchivedSite(t, "a", 0)
	for number := uint64(1); number <= 2*maxChangeRecords+3; number++ {
		want := Changes
		if number%(maxChangeRecords+1) == 1 {
			want = Full
		}
		if h := site.write(); h.Number != number || h.Kind != want {
			t.Fatalf("got %+v, want record %d to be %s", h, number, want)
		}
	}
}

func TestARecordOfChangesLeavesIdleSequencesOut(t *testing.T) {
	sizeWith := func(idle int) int {
		site := newArchivedSite(t, "a", 0)
		for i := range idle {
			site.do(&fsm.Create{Definition: ids.DefineCounter(fmt.Sprint("idle-", i))})
		}
		site.write()
		site.do(&fsm.Reserve{Name: "orders", Count: 5})
		return len(site.content(site.write().Number))
	}
	// The counts and the times in a record vary by a few bytes.
	if few, many := sizeWith(1), sizeWith(500); many > few+16 {
		t.Errorf("a record takes %d bytes beside 1 idle sequence, and %d beside 500", few, many)
	}
}

func TestALostRecordIsHealedByAFullOne(t *testing.T) {
	for name, lose := range map[string]func(*testSite){
		"the full one is missing": func(s *testSite) { s.replace(1, nil) },
		"an older one is missing": func(s *testSite) { s.replace(2, nil) },
		"the newest is missing":   func(s *testSite) { s.replace(3, nil) },
		"the newest is damaged":   func(s *testSite) { s.damage(3, 40) },
	} {
		t.Run(name, func(t *testing.T) {
			site := newArchivedSite(t, "a", 3)
			lose(site)
			if h := site.write(); h.Kind != Full {
				t.Errorf("the next record is %s", h.Kind)
			}
			if _, marks, err := site.read(Request{}); err != nil || marks["orders"] != site.ceiling("orders") {
				t.Errorf("a restore gives %v, %v", marks, err)
			}
		})
	}
}

func TestNothingIsWrittenPastARecordOfUnknownOrigin(t *testing.T) {
	foreign := newArchivedSite(t, "other", 4)
	for name, c := range map[string]struct {
		spoil func(*testSite)
		want  []string
	}{
		"garbage above":         {func(s *testSite) { s.replace(9, []byte("notes")) }, []string{Name(9), "cannot be read", "move it away"}},
		"a misnamed copy":       {func(s *testSite) { s.replace(4, s.content(3)) }, []string{Name(4), "holds record 3"}},
		"a foreign one above":   {func(s *testSite) { s.replace(4, foreign.content(4)) }, []string{Name(4), `"other"`, "move it away"}},
		"a foreign one instead": {func(s *testSite) { s.replace(3, foreign.content(3)) }, []string{Name(3), `"other"`}},
		"no records at all": {func(s *testSite) {
			for _, number := range s.numbers() {
				s.replace(number, nil)
			}
		}, []string{"no records", "mount", "disable --force"}},
	} {
		t.Run(name, func(t *testing.T) {
			site := newArchivedSite(t, "a", 3)
			c.spoil(site)
			before := len(site.numbers())
			_, err := site.tryWrite()
			wantMessage(t, err, c.want...)
			if len(site.numbers()) != before || site.Archive().Latest() != 3 {
				t.Errorf("the archive holds %v, and the cluster has planned %d", site.numbers(), site.Archive().Latest())
			}
		})
	}
}

func TestATakeoverHaltsOnlyALeaderThatIsConfirmed(t *testing.T) {
	site := newArchivedSite(t, "a", 2)
	_, _, err := site.read(Request{Claim: &Claim{Origin: Origin{Cluster: "b"}, Nonce: "n"}})
	must.Succeed(t, err)

	site.deposed = errors.New("deposed")
	_, err = site.tryWrite()
	wantMessage(t, err, "deposed")

	site.deposed = nil
	_, err = site.tryWrite()
	if unplanned, ok := errors.AsType[*UnplannedError](err); !ok || unplanned.Record.Cluster != "b" || unplanned.Record.Number != 3 {
		t.Errorf("got %v, want the takeover by b", err)
	}
}

func TestAPlannedRecordIsFinishedAsItWasCreated(t *testing.T) {
	site := newArchivedSite(t, "a", 1)
	before := site.ceiling("orders")
	site.do(&fsm.LiftCeiling{Name: "orders", To: 2 * before})
	site.do(&fsm.PlanRecord{Number: 2, Nonce: "planned"})
	_, _, err := site.writer.createPlanned(t.Context(), true)
	must.Succeed(t, err)

	whole := site.content(2)
	site.damage(2, -1)
	_, err = site.tryWrite()
	wantMessage(t, err, Name(2), "move it away")
	if got := site.ceiling("orders"); got != before {
		t.Errorf("a damaged record has lifted the ceiling from %d to %d", before, got)
	}

	site.replace(2, whole)
	if h := site.write(); h.Nonce != "planned" || site.Archive().Base != 2 || site.ceiling("orders") != 2*before {
		t.Errorf("got %+v and %+v, with a ceiling of %d", h, site.Archive(), site.ceiling("orders"))
	}
}

func TestAMemberWithOtherStorageIsFoundOut(t *testing.T) {
	site, elsewhere := newArchivedSite(t, "a", 2), newArchivedSite(t, "b", 0)
	if h, err := Newest(t.Context(), site.store, site.Archive()); err != nil || h.Number != 2 || IsUnplanned(site.Archive(), h) {
		t.Errorf("got %+v, %v", h, err)
	}
	_, err := Newest(t.Context(), elsewhere.store, site.Archive())
	wantMessage(t, err, Name(2), "same storage")
}

func TestLongIntervalsStillGiveAFullRecordEachDay(t *testing.T) {
	site, settings := newArchivedSite(t, "a", 1), testSettings
	settings.Interval = day / 2
	site.do(&fsm.ChangeArchive{Settings: settings})
	if got := [...]Kind{site.write().Kind, site.write().Kind, site.write().Kind}; got != [...]Kind{Changes, Changes, Full} {
		t.Errorf("got %v", got)
	}
}
