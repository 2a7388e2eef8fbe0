package fsm

import (
	"bytes"
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// longKey returns keys that differ only at their ends.
func longKey(end string) string { return strings.Repeat("k", ids.MaxKeyBytes-len(end)) + end }

func TestLongKeysAreStoredAsDigestsFromTheirVersionOn(t *testing.T) {
	m := newMachine(t)
	edge := strings.Repeat("e", 64)
	m.commit(create("a", ids.Gapless), grant("a", longKey("old")))
	m.uptime = time.Hour
	m.commit(grant("a", longKey("1")), grant("a", longKey("2")), grant("a", edge), grant("a", edge+"+"), new(BeginDigests))

	digest := func(key string) string {
		sum := sha256.Sum256([]byte(key))
		return "\x00" + string(sum[:])
	}
	records := m.records()
	for _, stored := range []string{longKey("old"), digest(longKey("1")), edge, digest(edge + "+")} {
		if _, found := records["ka\x00"+stored]; !found {
			t.Errorf("no key is stored as %q", stored)
		}
	}
	saved := m.save()
	if bytes.Contains(saved, []byte(longKey("1"))) {
		t.Error("the snapshot holds a new key whole")
	}

	m.check(m.restore(saved))
	for i, key := range []string{longKey("old"), longKey("1"), longKey("2"), edge, edge + "+"} {
		m.wantKept("a", key, true)
		m.wantSpan(grant("a", key), ids.Position(i), ids.Position(i+1))
	}
	m.wantRefused(&Grant{Name: "a", Key: longKey("1"), Count: 2}, ids.ErrKeyReused, longKey("1"))
	m.wantKept("a", longKey("3"), false)

	m.uptime = 24*time.Hour + 1
	m.commit(&ExpireKeys{Name: "a"})
	m.wantKept("a", longKey("1"), true)
	m.wantSpan(grant("a", longKey("old")), 5, 6)
	m.uptime *= 3
	m.commit(&ExpireKeys{Name: "a"})
	if records := m.records(); len(records) != 1 {
		t.Errorf("%q is left, want only the sequence", records)
	}
}

func TestLongKeyBelongsToItsScope(t *testing.T) {
	m := newMachine(t)
	cmd := create("a", ids.Gapless)
	cmd.Definition.Scoped, cmd.Definition.MaxSeries = true, 2
	m.commit(cmd)
	for range 2 {
		m.wantSpan(&Grant{Name: "a", Series: ids.Series{Scope: "x"}, Key: longKey(""), Count: 1}, 0, 1)
		m.wantSpan(&Grant{Name: "a", Series: ids.Series{Scope: "y"}, Key: longKey(""), Count: 2}, 0, 2)
	}
}

func TestMergeFindsLongKeysInBothForms(t *testing.T) {
	a, b := fork(t, create("plain", ids.Gapless), grant("plain", longKey("whole")))
	b.commit(createLedger("a"), sale(longKey("sold"), 1, 1), sale(longKey("void"), 1, 1), cancel(2, "typo"))
	m, _ := merge(a, b)
	m.wantSpan(grant("plain", longKey("whole")), 0, 1)
	m.wantSpan(sale(longKey("sold"), 1, 2), 0, 1)
	m.wantRefused(sale(longKey("void"), 1, 2), ids.ErrConflict, "now void")
}
