package fsm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

func TestDamagedSnapshotLeavesTheOldState(t *testing.T) {
	m := newMachine(t)
	m.must(create("a", ids.Unique))
	sound := m.save()
	m.must(&Reserve{Name: "a", Count: 5})
	hash, meta := m.hash(), m.Meta()

	flipped := slices.Clone(sound)
	flipped[len(flipped)/2] ^= 1
	for _, data := range [][]byte{nil, flipped, sound[:len(sound)-1], slices.Concat(sound, []byte{0})} {
		if err := m.restore(data); !errors.Is(err, snapshot.ErrDamaged) {
			t.Fatalf("got %v", err)
		}
		if files, _ := os.ReadDir(filepath.Dir(m.path)); m.hash() != hash || m.Meta() != meta || len(files) != 1 {
			t.Fatalf("left %+v and the files %v", m.Meta(), files)
		}
	}
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 5, 6)
}

// grantMany keeps n keys on the gapless sequence "a".
func (m *machine) grantMany(n int) {
	commands := make([]Command, n)
	for i := range commands {
		commands[i] = grant("a", strconv.Itoa(i))
	}
	for entry := range slices.Chunk(commands, 500) {
		m.must(entry...)
	}
}

func TestOpenSnapshotBlocksNothingAndStaysFrozen(t *testing.T) {
	m := newMachine(t)
	m.must(create("a", ids.Gapless))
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
