package archive

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/snapshot"
)

// newLiftedSite returns a cluster with four records, in which the ceiling of "orders" is the
// record's number in billions.
func newLiftedSite(t *testing.T, name string) *testSite {
	site := newArchivedSite(t, name, 0)
	for i := range ids.Position(4) {
		site.do(&fsm.LiftCeiling{Name: "orders", To: (i + 1) * 1e9})
		site.write()
	}
	return site
}

func TestAStateIsTheFullRecordWithItsChanges(t *testing.T) {
	site := newArchivedSite(t, "a", 0)
	site.do(&fsm.PutToken{Token: fsm.Token{Name: "old", Hash: "1"}})
	site.write()
	for _, name := range []string{"a-first", "orders-2", "z-last"} {
		site.do(&fsm.Create{Definition: ids.DefineCounter(name)})
		site.do(&fsm.PutToken{Token: fsm.Token{Name: name, Hash: name}})
		site.do(&fsm.Raise{Name: "orders", To: int64(2 * site.ceiling("orders"))})
		site.write()
	}
	site.do(&fsm.RevokeToken{Name: "old"})
	site.do(&fsm.RevokeToken{Name: "z-last"})
	var want, got bytes.Buffer
	// The record holds the state as it is between the plan and the confirmation.
	site.do(&fsm.PlanRecord{Number: 5, Nonce: "last"})
	must.Succeed(t, site.WriteState(&want))
	site.write()

	state, err := Read(t.Context(), site.store, Request{})
	must.Succeed(t, err)
	must.Succeed(t, state.Write(t.Context(), &got, "", nil))
	if !bytes.Equal(got.Bytes(), want.Bytes()) || state.NeedsSkip != "" {
		t.Errorf("the archive gives\n%q (%s), want\n%q", got.Bytes(), state.NeedsSkip, want.Bytes())
	}
}

func TestARestoreNeverFallsBackToAnOlderRecord(t *testing.T) {
	foreign, sibling := newLiftedSite(t, "other"), newLiftedSite(t, "a")
	foreign.replace(2, nil)
	foreign.write() // a full record 5
	for name, c := range map[string]struct {
		spoil func(*testSite)
		want  []string
	}{
		"the newest is damaged":   {func(s *testSite) { s.damage(4, 40) }, []string{Name(4), "damaged", "--record 3", "--skip"}},
		"its digest is damaged":   {func(s *testSite) { s.damage(4, -1) }, []string{Name(4), "damaged", "--record 3"}},
		"it is empty":             {func(s *testSite) { s.replace(4, []byte{}) }, []string{Name(4), "cut short"}},
		"an older one is damaged": {func(s *testSite) { s.damage(2, -1) }, []string{Name(2), "damaged", "--record 1"}},
		"the full one is damaged": {func(s *testSite) { s.damage(1, -1) }, []string{Name(1), "damaged", "snapshot restore"}},
		"an older one is missing": {func(s *testSite) { s.replace(3, nil) }, []string{Name(3), "missing", "--record 2"}},
		"one is of another past":  {func(s *testSite) { s.replace(2, sibling.content(2)) }, []string{Name(2), "builds on"}},
		"an older one is foreign": {func(s *testSite) { s.replace(2, foreign.content(1)) }, []string{Name(2), "damaged"}},
		"the newest is foreign":   {func(s *testSite) { s.replace(4, foreign.content(4)) }, []string{Name(4), `"other"`, "different archives"}},
		"a foreign full is above": {func(s *testSite) { s.replace(5, foreign.content(5)) }, []string{Name(5), `"other"`, "different archives"}},
		"the newest is too new":   {func(s *testSite) { s.replace(5, newerRecord(t, s)) }, []string{Name(5), "format 2", "the release that wrote it"}},
	} {
		t.Run(name, func(t *testing.T) {
			site := newLiftedSite(t, "a")
			c.spoil(site)
			_, _, err := site.read(Request{})
			wantMessage(t, err, c.want...)
		})
	}
}

// newerRecord returns a record 5 in the next format.
func newerRecord(t *testing.T, site *testSite) []byte {
	header, err := json.Marshal(Header{Format: format + 1, Archive: site.Archive().ID, Kind: Full, Number: 5, Origin: site.origin()})
	must.Succeed(t, err)
	var record bytes.Buffer
	w := snapshot.NewWriter(&record)
	must.Succeed(t, w.Write([]byte(headerKey), header))
	must.Succeed(t, w.Close())
	return record.Bytes()
}

func TestAnOlderRecordThatIsAskedForNeedsASkip(t *testing.T) {
	site := newLiftedSite(t, "a")
	site.damage(4, 40)
	state, marks, err := site.read(Request{Record: 3, Claim: &Claim{Nonce: "n"}})
	must.Succeed(t, err)
	if marks["orders"] != 3e9 || state.NeedsSkip == "" || state.Takeover.Number != 5 {
		t.Errorf("got %v with %+v", marks, state)
	}
	_, _, err = site.read(Request{Record: 6})
	wantMessage(t, err, "no record 6", "newest is 5")
}

func TestTakeoversLeaveTheStateAsItIs(t *testing.T) {
	site := newLiftedSite(t, "a")
	for want := uint64(5); want < 8; want++ {
		state, marks, err := site.read(Request{Claim: &Claim{Nonce: "n"}})
		must.Succeed(t, err)
		if marks["orders"] != 4e9 || state.NeedsSkip != "" || state.Newest.Number != 4 || state.Takeover.Number != want {
			t.Errorf("got %v with %+v, want takeover %d", marks, state, want)
		}
	}
}

func TestAClosedArchiveNeedsASkipEvenAfterATakeover(t *testing.T) {
	site := newLiftedSite(t, "a")
	_, err := site.writer.Write(t.Context(), func(Sight) (bool, error) { return true, nil })
	must.Succeed(t, err)
	for range 2 {
		if state, _, err := site.read(Request{Claim: &Claim{Nonce: "n"}}); err != nil || state.NeedsSkip == "" || site.Archive().On() {
			t.Errorf("got %+v, %v, and the cluster has %+v", state, err, site.Archive())
		}
	}
}

func TestAnotherArchiveIsNotTakenOver(t *testing.T) {
	site := newLiftedSite(t, "a")
	_, _, err := site.read(Request{ID: "another", Claim: &Claim{Nonce: "n"}})
	wantMessage(t, err, "another archive")
	if got := site.numbers(); !slices.Equal(got, []uint64{1, 2, 3, 4}) {
		t.Errorf("the archive holds %v", got)
	}
	_, _, err = newArchivedSite(t, "b", 0).read(Request{})
	wantMessage(t, err, "no records", "URL")
}
