package fsm

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// wantChanges stores a record, which must hold those keys and no other.
func (a *archived) wantChanges(keys ...string) map[string]string {
	a.t.Helper()
	entries := a.store()
	if got := slices.Sorted(maps.Keys(entries)); a.wasFull || !slices.Equal(got, keys) {
		a.t.Fatalf("the record has %q, and full is %v; want the changes %q", got, a.wasFull, keys)
	}
	return entries
}

func (a *archived) wantFull() {
	a.t.Helper()
	if a.store(); !a.wasFull {
		a.t.Fatal("the record is not full")
	}
}

func TestRecordHoldsWhatHasChangedSinceTheLastPlan(t *testing.T) {
	a := newArchived(t, limited("a"), limited("b"), limited("c"))
	a.wantChanges("m")
	a.commit(reserveAll("a"))
	a.plan()
	a.create()
	a.commit(reserveAll("b")) // too late for this record
	a.confirm()
	a.wantChanges("m", "sb")
	a.wantChanges("m")
}

func TestDeletedKeysAreExportedWithNoValue(t *testing.T) {
	a := newArchived(t, create("a", ids.Gapless), grant("a", "k"), putToken("n", "h"))
	a.uptime += 1000 * 24 * time.Hour
	a.commit(&ExpireKeys{Name: "a"}, &RevokeToken{Name: "n"})
	for key, value := range a.wantChanges("ka\x00k", "m", "oa\x00\x00\x00\x00\x00\x00\x00\x00\x00", "sa", "th", "un") {
		if kept := key == "m" || key == "sa"; kept == (value == "") {
			t.Errorf("%q has the value %q", key, value)
		}
	}
}

func TestRecordIsFullAfterTheStateWasLoadedFromASnapshot(t *testing.T) {
	a := newArchived(t, limited("a"), limited("b"))
	a.commit(reserveAll("a"))
	a.check(a.restore(a.save()))
	a.wantFull()
	a.commit(reserveAll("b"))
	a.wantChanges("m", "sb")
}

func TestRecordIsFullAfterTooManyChanges(t *testing.T) {
	a := newArchived(t, limited("a"), limited("b"))
	a.commit(reserveAll("a"))
	// This one key takes as much memory as the changes may.
	a.changes.add([]byte(strings.Repeat("k", maxChangeBytes)), a.Meta().Index)
	if a.commit(reserveAll("a")); len(a.changes.log) != 0 {
		t.Error("the changes are still held")
	}
	a.wantFull()
	a.commit(reserveAll("b"))
	a.wantChanges("m", "sb")
}

// Export reads the log of changes without its lock.
func TestLaterChangesDoNotOverwriteThoseThatAreBeingExported(t *testing.T) {
	var c changes
	c.add([]byte("a"), 1)
	keys, _ := c.after(0)
	c.forget(1)
	if c.add([]byte("b"), 2); len(keys) != 1 || string(keys[0]) != "a" {
		t.Errorf("the keys have become %q", keys)
	}
}

func TestChangesTakeNoMemoryOnceStoredOrWithoutAnArchive(t *testing.T) {
	a := newArchived(t, limited("a"))
	a.commit(reserveAll("a"), reserveAll("a"))
	a.store()
	if keys, _ := a.changes.after(0); len(keys) != 1 || string(keys[0]) != string(metaKey) {
		t.Errorf("after a record, %q are still held", keys)
	}
	a.commit(reserveAll("a"), &DetachArchive{ID: "id"})
	a.commit(reserveAll("a"))
	if len(a.changes.log) != 0 {
		t.Errorf("without an archive, %q is still held", a.changes.log)
	}
}
