package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func atMost(n int64) Share { return Share{Set: true, Max: n} }

// addToken stores a token whose secret is new, and returns its owner.
func (m *machine) addToken(name string, shares Shares) Owner {
	hash := fmt.Sprintf("%08d and more", m.Meta().Index)
	m.commit(&PutToken{Token{Name: name, Hash: hash, Shares: shares}})
	return OwnerOf(hash)
}

// sharedWorld has that many workers, and shares that bind.
func sharedWorld(t *testing.T, workers ids.Worker) *world {
	w := newWorld(t, "twitter", func(s *ids.SnowflakeSettings) { s.LastWorker = workers - 1 })
	w.commit(&BeginShares{})
	return w
}

func (w *world) acquireFor(owner Owner, request string) *Acquire {
	w.leases++
	return &Acquire{Name: "a", ID: owner.Tag(fmt.Sprint(w.leases)), Request: owner.Tag(request), Now: w.now}
}

// hoard acquires leases until one is refused.
func (w *world) hoard(owner Owner) (leases []ids.Lease, refusal error) {
	for {
		r := w.try(w.acquireFor(owner, ""))
		if r.Err != nil {
			return leases, r.Err
		}
		leases = append(leases, r.Lease)
	}
}

func (w *world) wantHoard(owner Owner, count int, text string) []ids.Lease {
	w.t.Helper()
	leases, err := w.hoard(owner)
	if len(leases) != count || !errors.Is(err, ids.ErrLimit) || !strings.Contains(err.Error(), text) {
		w.t.Fatalf("got %d leases and then %v, want %d and %q", len(leases), err, count, text)
	}
	return leases
}

// renewAsLeader renews a lease after the check that the leader makes.
func (w *world) renewAsLeader(lease ids.Lease) error {
	cmd := &Renew{Name: "a", Worker: lease.Worker, ID: lease.ID, Now: w.now, Grow: true}
	if err := w.CheckRenewal(cmd); err != nil {
		return err
	}
	return w.try(cmd).Err
}

func TestDefaultShareLeavesWorkersForOthers(t *testing.T) {
	w := sharedWorld(t, 64)
	w.wantHoard(w.addToken("shop", Shares{}), 56,
		`token "shop" has reached its default share of 56 workers of sequence "a": release one, or raise the share with `+"`idraft token update \"shop\" --max-workers N`")
	w.wantHoard(Anonymous, 7, "callers without a token have reached their default share of 7 workers")
	w.wantHoard(w.addToken("small", Shares{}), 1, "no worker is free")

	w = sharedWorld(t, 64)
	w.commit(&PutToken{Token{Name: "ops", Hash: "an admin's", Role: RoleAdmin}})
	w.wantHoard(OwnerOf("an admin's"), 64, "no worker is free")
	w.now += 60_000
	w.wantHoard(w.addToken("fleet", Shares{Workers: atMost(Unlimited)}), 64, "no worker is free")
}

func TestFewWorkersHaveNoDefaultShare(t *testing.T) {
	for _, workers := range []int{2, 63} {
		w := sharedWorld(t, ids.Worker(workers))
		w.wantHoard(w.addToken("shop", Shares{}), workers, "no worker is free")
		if w.WorkersRunShort("a", w.now, 1) {
			t.Errorf("%d workers would raise the command version", workers)
		}
		w.now += 60_000
		w.wantHoard(w.addToken("held", Shares{Workers: atMost(1)}), 1, "its share of 1 workers")
	}
}

// Members of the first release apply these entries too.
func TestSharesOfWorkersDoNotBindAtTheFirstVersion(t *testing.T) {
	w := newWorld(t, "twitter", func(s *ids.SnowflakeSettings) { s.LastWorker = 63 })
	shop := w.addToken("shop", Shares{})
	leases := w.wantHoard(shop, 64, "no worker is free")
	w.commit(&Release{Name: "a", Worker: leases[0].Worker, ID: leases[0].ID, Last: -1})
	if version := w.Meta().Version; version != FirstVersion {
		t.Errorf("the state has version %d", version)
	}
	w.commit(&BeginShares{})
	w.wantHoard(shop, 0, "default share of 56 workers")
}

func TestRetryOfALeaseIsNotHeldToTheShare(t *testing.T) {
	w := sharedWorld(t, 8)
	shop := w.addToken("shop", Shares{Workers: atMost(1)})
	first := w.commit(w.acquireFor(shop, "r")).Lease
	w.wantRefused(w.acquireFor(shop, "other"), ids.ErrLimit, "its share of 1 workers")
	w.commit(&UpdateToken{Name: "shop", Workers: new(atMost(0))})
	if again := w.commit(w.acquireFor(shop, "r")).Lease; again.ID != first.ID {
		t.Errorf("the retry got %+v, and the first attempt %+v", again, first)
	}
}

func TestLapsedLeasesCannotBeRenewedPastTheShare(t *testing.T) {
	w := sharedWorld(t, 8)
	shop := w.addToken("shop", Shares{Workers: atMost(2)})
	w.commit(w.acquireFor("", ""), w.acquireFor("", "")) // so that lower workers become free
	leases := w.wantHoard(shop, 2, "share")
	w.now += 60_000
	leases = append(leases, w.wantHoard(shop, 2, "share")...)
	renewed := slices.DeleteFunc(leases, func(l ids.Lease) bool {
		return w.try(&Renew{Name: "a", Worker: l.Worker, ID: l.ID, Now: w.now}).Err != nil
	})
	if len(renewed) != 2 {
		t.Errorf("it holds %+v", renewed)
	}
}

func TestWorkerReleasedAheadOfTimeStillCounts(t *testing.T) {
	w := sharedWorld(t, 8)
	shop := w.addToken("shop", Shares{Workers: atMost(1)})
	lease := w.commit(w.acquireFor(shop, "")).Lease
	w.commit(&Release{Name: "a", Worker: lease.Worker, ID: lease.ID, Last: lease.Until - 1})
	w.wantRefused(w.acquireFor(shop, ""), ids.ErrLimit, "share")
	w.now += 9_000
	w.wantRefused(w.acquireFor(shop, ""), ids.ErrUnavailable, "just been released")
	w.now += 1_000
	w.commit(w.acquireFor(shop, ""))
}

func TestWorkerParkedByAWildClockDoesNotCount(t *testing.T) {
	const year = 365 * 24 * 3600 * 1000
	w := sharedWorld(t, 8)
	shop := w.addToken("shop", Shares{Workers: atMost(1)})
	w.now += year
	w.wantHoard(shop, 1, "share")
	w.now -= year
	w.wantHoard(shop, 1, "share")
}

func TestLoweredShareEndsTheLeasesBeyondIt(t *testing.T) {
	w := sharedWorld(t, 64)
	w.commit(w.acquireFor("", ""))
	leases := w.wantHoard(Anonymous, 55, "share")
	w.commit(&UpdateToken{Name: AnonymousName, Workers: new(atMost(2))})
	for i, lease := range leases {
		if err := w.renewAsLeader(lease); i < 2 && err != nil || i >= 2 && !errors.Is(err, ids.ErrConflict) {
			t.Errorf("the renewal of lease %d: %v", i, err)
		}
	}
}

func TestRevokedTokensWorkersAreFreeWhenTheirLeasesEnd(t *testing.T) {
	w := sharedWorld(t, 2)
	old := w.addToken("shop", Shares{Workers: atMost(2)})
	leases := w.wantHoard(old, 2, "no worker is free")
	w.commit(&RevokeToken{Name: "shop"})
	successor := w.addToken("shop", Shares{Workers: atMost(2)})
	if err := w.renewAsLeader(leases[0]); !errors.Is(err, ids.ErrConflict) {
		t.Errorf("a renewal gives %v", err)
	}
	w.wantRefused(w.acquireFor(old, ""), ids.ErrUnauthenticated, "revoked")
	end := w.settings.Layout.Time(leases[0].Until)
	if count, until, err := w.Holding(old, w.now.Time()); count != 2 || !until.Equal(end) || err != nil {
		t.Errorf("it holds %d until %v, %v; want 2 until %v", count, until, err, end)
	}
	w.now = Millis(end.UnixMilli()) - 1
	w.wantHoard(successor, 0, "no worker is free")
	w.now++
	if next := w.wantHoard(successor, 2, "no worker is free"); next[0].From != leases[0].Until {
		t.Errorf("%+v follows %+v", next[0], leases[0])
	}
}

func grantFor(owner Owner, name, key string) *Grant {
	return &Grant{Name: name, Key: key, Count: 1, Owner: owner}
}

func (m *machine) wantKeys(name string, kept bool, keys ...string) {
	m.t.Helper()
	for _, key := range keys {
		if _, _, err := m.Lookup(name, "", key); (err == nil) != kept {
			m.t.Errorf("the lookup of key %q gives %v", key, err)
		}
	}
}

func TestShareOfKeysRefusesOnlyNewOnes(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), create("b", ids.Gapless))
	shop := m.addToken("shop", Shares{Keys: atMost(2)})
	m.commit(grantFor(shop, "a", "1"), grantFor(shop, "b", "2"))
	m.wantRefused(grantFor(shop, "a", "3"), ids.ErrLimit, `token "shop" has reached its share of 2 request keys`)
	m.commit(&UpdateToken{Name: "shop", Keys: new(atMost(0))})
	m.wantSpan(grantFor(shop, "a", "1"), 0, 1)

	m.commit(&RevokeToken{Name: "shop"})
	successor := m.addToken("shop", Shares{Keys: atMost(1)})
	m.wantSpan(grantFor(successor, "a", "1"), 0, 1)
	m.wantSpan(grantFor(successor, "a", "3"), 1, 2) // the refusal has left no gap
}

func TestKeysPushOutOnlyThoseOfTheirOwner(t *testing.T) {
	m := newMachine(t)
	m.limits.keysPerSequence = 2
	m.commit(create("a", ids.Gapless))
	shop, greedy := m.addToken("shop", Shares{}), m.addToken("greedy", Shares{})
	m.commit(grant("a", "nobody's"), grantFor(shop, "a", "shop's"))
	for i := range 5 {
		m.commit(grantFor(greedy, "a", fmt.Sprint(i)))
	}
	m.wantKeys("a", true, "nobody's", "shop's", "3", "4")
	m.wantKeys("a", false, "0", "1", "2")
}

func TestDefaultShareLeavesKeysForOthers(t *testing.T) {
	m := newMachine(t)
	m.limits.keys = 16
	m.commit(create("a", ids.Gapless))
	for i := range 14 {
		m.commit(grantFor(Anonymous, "a", fmt.Sprint(i)))
	}
	m.wantRefused(grantFor(Anonymous, "a", "more"), ids.ErrLimit, "default share of 14 request keys")
	m.commit(grantFor(m.addToken("shop", Shares{}), "a", "shop's"))
}

func TestOwnedKeysExpireAndLeaveNoRecord(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), create("b", ids.Gapless), create("c", ids.Gapless))
	shop := m.addToken("shop", Shares{Keys: atMost(2)})
	before := slices.Sorted(maps.Keys(m.records()))
	m.commit(grantFor(shop, "a", "1"), grantFor(Anonymous, "a", "2"), grant("b", "3"), grantFor(shop, "c", "4"), grant("c", "5"))
	m.uptime += time.Hour
	m.commit(grantFor(Anonymous, "a", "late"))
	expire := func(limit int, want ...string) {
		t.Helper()
		names, err := m.Expired(m.uptime, "", limit)
		if err != nil || !slices.Equal(names, want) {
			t.Fatalf("expired are %q, %v; want %q", names, err, want)
		}
		for _, name := range names {
			m.commit(&ExpireKeys{Name: name})
		}
	}
	expire(8)
	m.uptime = ids.DefineCounter("").KeyRetention + 1
	expire(2, "a", "b")
	expire(2, "c")
	m.wantKeys("a", true, "late")
	m.uptime += time.Hour
	expire(2, "a")
	if after := slices.Sorted(maps.Keys(m.records())); !slices.Equal(after, before) || m.Meta().keys != 0 {
		t.Errorf("%q are left, and %d keys", after, m.Meta().keys)
	}
}

func TestUpdateTokenChangesOnlyWhatItStates(t *testing.T) {
	m := newMachine(t)
	want := Token{Name: "shop", Hash: "h", Patterns: []string{"a"}, Rate: 5, Created: m.now, Shares: Shares{Workers: atMost(1), Keys: atMost(2)}}
	m.commit(&PutToken{want}, &PutToken{Token{Name: "ops", Hash: "i", Role: RoleAdmin}})
	for _, step := range []struct {
		cmd    Command
		effect func()
	}{
		{&UpdateToken{Name: "shop", Rate: new(int64(0))}, func() { want.Rate = 0 }},
		{&UpdateToken{Name: "shop", Patterns: []string{"b"}, Workers: &Share{}}, func() { want.Patterns, want.Shares.Workers = []string{"b"}, Share{} }},
		{putToken("shop", "h"), func() { want.Patterns = nil }}, // as a repeated import sends it
	} {
		m.commit(step.cmd)
		step.effect()
		if got, _ := m.TokenNamed("shop"); !reflect.DeepEqual(got, want) {
			t.Errorf("after %+v the token is %+v, want %+v", step.cmd, got, want)
		}
	}
	m.wantRefused(&UpdateToken{Name: "none"}, ids.ErrNotFound, "no token")
	m.wantRefused(&UpdateToken{Name: "ops", Patterns: []string{"a"}}, ids.ErrInvalid, "admin")
	m.wantRefused(&UpdateToken{Name: AnonymousName, Rate: new(int64(1))}, ids.ErrInvalid, "shares only")
}

func TestRestoreAndMergeKeepShares(t *testing.T) {
	shop := OwnerOf("the hash of shop")
	later, earlier := fork(t, create("a", ids.Gapless), &PutToken{Token{Name: "shop", Hash: "the hash of shop"}})
	later.commit(&UpdateToken{Name: "shop", Keys: new(atMost(1))}, &UpdateToken{Name: AnonymousName, Keys: new(atMost(0))}, grantFor(shop, "a", "1"))

	var state bytes.Buffer
	later.check(Recover(bytes.NewReader(later.save()), &state, Recovery{Skip: func(Sequence) ids.Position { return 0 }}))
	restored := newMachine(t)
	restored.check(restored.restore(state.Bytes()))
	resumed, notes := merge(later, earlier)
	if !strings.Contains(notes, `Token "shop" has other rights`) {
		t.Errorf("the notes are %q", notes)
	}
	for _, m := range []*machine{restored, resumed} {
		m.wantRefused(grantFor(shop, "a", "2"), ids.ErrLimit, "share of 1 request keys")
		m.wantRefused(grantFor(Anonymous, "a", "2"), ids.ErrLimit, "share of 0 request keys")
	}
}

// These bytes are on users' disks.
func TestEncodingsOfSharesArePinned(t *testing.T) {
	const field = "\x00\x06shares"
	shares := Shares{Workers: atMost(2), Keys: atMost(3)}
	for _, test := range []struct {
		without, with coded
		added         string
	}{
		{&Meta{}, &Meta{Anonymous: shares}, "\x01\x02\x01\x03"},
		{&PutToken{}, &PutToken{Token{Shares: shares}}, "\x01\x02\x01\x03"},
		{&Grant{}, &Grant{Owner: "o"}, "\x01o"},
		{&worker{}, &worker{releasedBy: "o"}, "\x01o"},
	} {
		want := string(encode(test.without)) + field + test.added
		if got := string(encode(test.with)); got != want || newestField(test.with).Since != 2 {
			t.Errorf("%+v is written as %x, want %x at version 2", test.with, got, want)
		}
		if err := decode([]byte(want), test.without); err != nil || !reflect.DeepEqual(test.without, test.with) {
			t.Errorf("%x is read as %+v, %v", want, test.without, err)
		}
	}
	m := newMachine(t)
	m.commit(create("s", ids.Gapless), grantFor(Anonymous, "s", "k"))
	records := m.records()
	for key, want := range map[string]string{"canonymous\x00": "\x01", "canonymous\x00s": "\x01", "ps\x00anonymous\x00" + strings.Repeat("\x00", 8): "\x01k\x00"} {
		if records[key] != want {
			t.Errorf("record %q is %q, want %q", key, records[key], want)
		}
	}
	if id := OwnerOf("12345678 and more").Tag("ID"); id != "3132333435363738.ID" {
		t.Errorf("a lease has the ID %q", id)
	}
}
