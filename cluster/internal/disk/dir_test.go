package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

const replaceCure = "start the node empty and run `idraft member replace`"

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
		{"first meta page", flipAt(metaPages), "meta page 0 has a bad checksum"},
		{"second meta page", flipAt(page + metaPages), "meta page 1 has a bad checksum"},
		{"zeroed data pages", zeroData, "raft.db is unreadable"},
		{"empty", cut(0), "cut short at 0 bytes"},
		{"cut", cut(3 * page), "cut short"},
		{"missing", remove, "raft.db: the file is missing"},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			must.Succeed(t, f.Enlist("the-cluster", nil))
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
	wantError(f.t, err, cause, f.root, replaceCure)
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

func TestIdentityLivesAndDiesWithTheLog(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, f.Enlist("the-cluster", nil))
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
