package fsm

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func (m *machine) wantKept(name, key string, want bool) {
	m.t.Helper()
	if _, _, err := m.Lookup(name, "", key); want && err != nil || !want && !errors.Is(err, ids.ErrNotFound) {
		m.t.Fatalf("looking up %q gives %v, want kept = %v", key, err, want)
	}
}

func (m *machine) wantExpired(limit int, want ...string) {
	m.t.Helper()
	if got, err := m.Expired(m.uptime, "", limit); err != nil || !slices.Equal(got, want) {
		m.t.Fatalf("got %q, %v, want %q", got, err, want)
	}
}

func TestKeyGetsItsRangeAgain(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless))
	m.wantSpan(&Grant{Name: "a", Key: "k", Count: 3}, 0, 3)
	m.commit(&Delete{Name: "a"}, create("a", ids.Gapless))
	m.check(m.restore(m.save()))

	m.wantSpan(&Grant{Name: "a", Key: "k", Count: 3, Seen: 99}, 0, 3)
	m.wantSpan(&Grant{Name: "a", Key: "k"}, 0, 3)
	m.wantRefused(&Grant{Name: "a", Key: "k", Count: 4}, ids.ErrKeyReused, "first used with count 3, not 4")
	if r, _, err := m.Lookup("a", "", "k"); err != nil || r != (ids.Range{First: 1, Count: 3, Increment: 1}) {
		t.Errorf("Lookup gives %+v, %v", r, err)
	}
	m.wantKept("a", "new", false)
	m.wantRefused(&Grant{Name: "a", Key: "new", Seen: 4}, ids.ErrBackwards, "seen 4 values")
	m.wantSpan(&Grant{Name: "a", Key: "new", Seen: 3}, 3, 1003)
}

func TestKeysOfSimilarNamesStayApart(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), create("ab", ids.Gapless), grant("a", "bc"))
	m.wantKept("ab", "c", false)
}

func TestKeysExpireByUptimeAlone(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), grant("a", "old"))

	m.now += 1000 * usagePeriod
	m.uptime = 24 * time.Hour
	m.wantExpired(10)
	m.commit(grant("a", "young"), &ExpireKeys{Name: "a"})
	m.wantKept("a", "old", true)

	m.now = 0
	m.uptime++
	m.wantExpired(10, "a")
	m.commit(&ExpireKeys{Name: "a"})
	m.wantExpired(10)
	m.wantKept("a", "old", false)
	m.wantKept("a", "young", true)
	m.wantSpan(grant("a", "old"), 2, 3)
}

func TestExpiryIsBoundedAndReachesTombstones(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), create("a b", ids.Gapless), grant("a b", "k"), &Delete{Name: "a b"})
	m.grantMany(dropPerExpiry + 1)
	m.uptime = 25 * time.Hour
	m.wantExpired(1, "a")
	for name, want := range map[string]int{"a": dropPerExpiry, "a b": 1, "missing": 0} {
		if got := m.Drops(&ExpireKeys{Name: name}, m.uptime); got != want {
			t.Errorf("%q would drop %d keys, want %d", name, got, want)
		}
	}
	m.wantExpired(10, "a", "a b")
	m.commit(&ExpireKeys{Name: "a"}, &ExpireKeys{Name: "a b"})
	m.wantExpired(10, "a")
	m.commit(&ExpireKeys{Name: "a"})
	if records := len(m.records()); records != 2 {
		t.Errorf("%d records are left, want the two sequences", records)
	}
}

// A pass asks for one page after another, so a page that read on to the end of either table of
// queues would make the pass quadratic. Damage to the last queue shows whether it is read.
func TestExpiredReadsNoFurtherThanItsPage(t *testing.T) {
	for _, owners := range [][2]Owner{{"", Anonymous}, {Anonymous, ""}} {
		m := newMachine(t)
		keep := func(owner Owner, names ...string) {
			for _, name := range names {
				m.commit(create(name, ids.Gapless), &Grant{Name: name, Key: "key of " + name, Count: 1, Owner: owner})
			}
		}
		keep(owners[0], "a", "c", "e")
		keep(owners[1], "b")
		m.uptime = 25 * time.Hour
		keep(owners[1], "d", "x", "y", "z")
		m.wantExpired(10, "a", "b", "c", "e")
		m.flipBit("key of z", 0, 1)
		m.wantExpired(3, "a", "b", "c")
	}
}

func TestKeyLimits(t *testing.T) {
	m := newMachine(t)
	m.limits.keysPerSequence, m.limits.keys = 2, 3
	m.commit(create("a", ids.Gapless), create("b", ids.Gapless), grant("a", "1"), grant("a", "2"), grant("b", "1"))
	m.wantRefused(grant("b", "2"), ids.ErrLimit, "limit of 3 request keys")
	m.wantSpan(grant("b", "1"), 0, 1)

	m.commit(grant("a", "3")) // takes the place of the sequence's oldest
	m.wantKept("a", "1", false)
	m.wantKept("a", "2", true)
}
