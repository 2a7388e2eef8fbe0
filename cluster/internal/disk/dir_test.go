package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/internal/must"
)

const replaceAdvice = "start the node empty and run `idraft member replace`"

func TestDamagedLogFileIsRefused(t *testing.T) {
	page := os.Getpagesize()
	flip := func(text string) func(*testing.T, string) {
		return func(t *testing.T, path string) { flipBit(t, path, text) }
	}
	flipAt := func(offset int) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			edit(t, path, func(data []byte) []byte { data[offset] ^= 1; return data })
		}
	}
	cut := func(size int) func(*testing.T, string) {
		return func(t *testing.T, path string) { must.Succeed(t, os.Truncate(path, int64(size))) }
	}
	zeroData := func(t *testing.T, path string) {
		edit(t, path, func(data []byte) []byte { clear(data[2*page:]); return data })
	}
	remove := func(t *testing.T, path string) { must.Succeed(t, os.Remove(path)) }

	for _, test := range []struct {
		name   string
		damage func(t *testing.T, path string)
		cause  string
	}{
		{"flipped entry", flip("content of entry 3."), "log entry 3 has a bad checksum"},
		{"flipped identity", flip("the-cluster"), "the identity and vote have a bad checksum"},
		{"flipped name of the log's bucket", flip("logs"), "is malformed"},
		{"first meta page", flipAt(metaPages), "meta page 0 has a bad checksum"},
		{"second meta page", flipAt(page + metaPages), "meta page 1 has a bad checksum"},
		{"zeroed data pages", zeroData, "is malformed"},
		{"empty", cut(0), "cut short at 0 bytes"},
		{"cut", cut(3 * page), "cut short"},
		{"missing", remove, "raft.db: the file is missing"},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			must.Succeed(t, f.SetCluster("the-cluster", nil))
			f.store(1, 5)
			f.close()
			test.damage(t, filepath.Join(f.root, logFile))
			f.wantRefusal(test.cause)
		})
	}
}

func (f *fixture) wantRefusal(cause string) {
	f.t.Helper()
	f.close()
	err := f.open()
	wantError(f.t, err, cause, f.root, replaceAdvice)
	if !errors.Is(err, ErrDamaged) {
		f.t.Errorf("%v does not match ErrDamaged", err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, os.WriteFile(f.file(formatFile), []byte("idraft data directory, format 2\n"), 0o600))
	f.close()
	wantError(t, f.open(), "has format 2", "run the release that wrote it")
}

func TestIdentitySurvivesARestartButNotAWipe(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, f.SetCluster("the-cluster", nil))
	before := f.Identity()
	f.restart()
	if got := f.Identity(); got.Member != before.Member || got.Cluster != before.Cluster {
		t.Errorf("after a restart the node is %+v, want %+v", got, before)
	}

	f.close()
	must.Succeed(t, os.RemoveAll(f.root))
	must.Succeed(t, f.open())
	if got := f.Identity(); got.Member == before.Member || got.Cluster != "" {
		t.Errorf("after a wipe the node is %+v, want a new and empty one", got)
	}
}

func TestSecondLockIsRefused(t *testing.T) {
	_, err := Lock(newFixture(t).root)
	wantError(t, err, "in use by another process", "give this node its own directory")
}

func TestVoteIsOneWrite(t *testing.T) {
	f := newFixture(t)
	wantVote := func(term uint64, candidate string) {
		t.Helper()
		gotTerm, err := f.StableStore().GetUint64([]byte(keyVoteTerm))
		must.Succeed(t, err)
		gotCandidate, err := f.StableStore().Get([]byte(keyVoteFor))
		must.Succeed(t, err)
		if gotTerm != term || string(gotCandidate) != candidate {
			t.Fatalf("the vote is for %s in term %d, want %s in term %d", gotCandidate, gotTerm, candidate, term)
		}
	}

	votes := f.StableStore()
	must.Succeed(t, votes.SetUint64([]byte(keyVoteTerm), 4))
	must.Succeed(t, votes.Set([]byte(keyVoteFor), []byte("a")))
	must.Succeed(t, votes.SetUint64([]byte(keyVoteTerm), 5))
	f.restart() // before the candidate of term 5 is set
	wantVote(4, "a")

	votes, before := f.StableStore(), f.syncs.Load()
	must.Succeed(t, votes.SetUint64([]byte(keyVoteTerm), 5))
	must.Succeed(t, votes.Set([]byte(keyVoteFor), []byte("b")))
	if writes := f.syncs.Load() - before; writes != 1 {
		t.Errorf("a vote took %d writes", writes)
	}
	f.restart()
	wantVote(5, "b")
}

func TestTermSurvivesARestart(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, f.StableStore().SetUint64([]byte(keyTerm), 7))
	f.restart()
	if term, err := f.StableStore().GetUint64([]byte(keyTerm)); err != nil || term != 7 {
		t.Errorf("the term is %d, %v, want 7", term, err)
	}
}

func TestFailedWriteStopsTheNode(t *testing.T) {
	for name, write := range map[string]func(*Dir) error{
		"append":  func(d *Dir) error { return d.Log().StoreLogs(entries(1, 1)) },
		"compact": func(d *Dir) error { return d.Log().DeleteRange(1, 1) },
		"term":    func(d *Dir) error { return d.StableStore().SetUint64([]byte(keyTerm), 2) },
		"vote":    func(d *Dir) error { return d.StableStore().Set([]byte(keyVoteFor), []byte("a")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			must.Succeed(t, f.bolt.Close())
			if returns(func() error { return write(f.Dir) }) {
				t.Error("Raft was left to carry on")
			}
			f.wantFailure("a write to "+f.root+" failed", "then restart the node")

			_, err := f.beginSnapshot(1)
			wantError(t, err, "a write to "+f.root+" failed")
		})
	}
}

func TestStalledWriteStopsTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		lasting := func(d time.Duration) func() error {
			return func() error { time.Sleep(d); return nil }
		}
		for range 3 {
			must.Succeed(t, f.watchdog.write(lasting(stallLimit-2*stallTick)))
		}
		if len(f.failures) > 0 {
			t.Fatalf("slow writes stopped the node: %v", <-f.failures)
		}

		_ = f.watchdog.write(lasting(stallLimit + stallTick))
		f.wantFailure("has stalled for 10s", "check the disk")
		wantError(t, f.watchdog.write(lasting(0)), "has stalled")
	})
}
