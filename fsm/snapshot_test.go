package fsm

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

func TestDamagedSnapshotStopsTheNode(t *testing.T) {
	source := newMachine(t)
	source.commit(create("a", ids.Unique))
	sound := source.save()
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2] ^= 1

	for _, data := range [][]byte{nil, flipped, sound[:len(sound)-1], slices.Concat(sound, []byte{0})} {
		var fault error
		f, err := New(filepath.Join(t.TempDir(), "state.db"), func(err error) { fault = err })
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		if err := f.Restore(io.NopCloser(bytes.NewReader(data))); err == nil || !errors.Is(fault, snapshot.ErrDamaged) {
			t.Fatalf("Restore returned %v and reported %v", err, fault)
		}
		if files, _ := os.ReadDir(filepath.Dir(f.path)); f.Meta() != (Meta{}) || len(files) != 1 {
			t.Fatalf("left %+v and the files %v", f.Meta(), files)
		}
	}
}

// grantMany keeps n keys on the gapless sequence "a".
func (m *machine) grantMany(n int) {
	commands := make([]Command, n)
	for i := range commands {
		commands[i] = grant("a", strconv.Itoa(i))
	}
	for entry := range slices.Chunk(commands, 500) {
		m.commit(entry...)
	}
}

func TestOpenSnapshotBlocksNothingAndStaysFrozen(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless))
	want := m.save()
	open := m.openSnapshot()
	watchdog := time.AfterFunc(30*time.Second, open.Release)

	m.grantMany(restoreBatch/2 + 1) // grows the file, and takes two batches to restore
	hash := m.hash()
	m.check(m.restore(m.save()))
	if !watchdog.Stop() {
		t.Fatal("Apply or Restore waited for the open snapshot")
	}
	if m.hash() != hash {
		t.Error("the state changed by being restored")
	}
	m.wantSpan(grant("a", "17"), 17, 18)
	if !bytes.Equal(m.persist(open), want) {
		t.Error("the open snapshot saw later changes")
	}
}
