package fsm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// backUp opens the cluster, since only an open one has backups.
func (m *machine) backUp() []byte {
	m.t.Helper()
	m.must(&Open{})
	var out bytes.Buffer
	m.check(m.WriteBackup(&out, Backup{Time: m.now.Time(), Cluster: "c", Release: "r"}))
	return out.Bytes()
}

func TestBackupRoundTrip(t *testing.T) {
	m := newMachine(t)
	m.must(create("a", ids.Gapless), grant("a", "k"), create("b", ids.Unique), &Delete{Name: "b"}, putToken("app", "h"))
	data := m.backUp()

	seen := make(map[string]Sequence)
	got, err := ReadBackup(bytes.NewReader(data), func(s Sequence) { seen[s.Name] = s })
	want := Backup{Time: m.now.Time(), Cluster: "c", Release: "r", Index: 2, Tokens: 1, Digest: fmt.Sprintf("%x", sha256.Sum256(data))}
	if err != nil || got != want || !maps.Equal(seen, m.sequences()) {
		t.Fatalf("got %+v with %+v, %v; want %+v", got, seen, err, want)
	}

	records := m.records()
	m.recoverFrom(data, 0)
	if got := m.records(); !maps.Equal(got, records) {
		t.Fatalf("without a skip, %q came back as %q", records, got)
	}
}

func TestDamagedBackupIsRefused(t *testing.T) {
	m := newMachine(t)
	m.must(create("a", ids.Unique))
	sound := m.backUp()
	damaged := [][]byte{slices.Concat(sound, []byte{0})}
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 0x10
		damaged = append(damaged, sound[:i], flipped)
	}
	for _, data := range damaged {
		_, readErr := ReadBackup(bytes.NewReader(data), func(Sequence) {})
		for _, err := range []error{readErr, Recover(bytes.NewReader(data), io.Discard, m.recovery(1))} {
			if !errors.Is(err, snapshot.ErrDamaged) && !errors.Is(err, snapshot.ErrNewer) {
				t.Fatalf("%x: got %v", data, err)
			}
		}
	}
	if _, err := ReadBackup(bytes.NewReader(m.save()), func(Sequence) {}); !errors.Is(err, snapshot.ErrDamaged) {
		t.Errorf("a snapshot without a label: got %v", err)
	}
}

func TestNewerCommandVersionIsRefusedAsSuch(t *testing.T) {
	m := newMachine(t)
	var newer bytes.Buffer
	w := snapshot.NewWriter(&newer)
	m.check(w.Write(metaKey, append([]byte{byte(NewestVersion + 1)}, "fields of a later release"...)))
	m.check(w.Close())

	if _, err := ReadBackup(bytes.NewReader(newer.Bytes()), func(Sequence) {}); !errors.Is(err, snapshot.ErrNewer) {
		t.Errorf("as a backup: got %v", err)
	}
	if err := m.restore(newer.Bytes()); !errors.Is(err, ErrUnknownCommand) {
		t.Errorf("as a snapshot: got %v", err)
	}
	m.wantStopped("upgrade this node")
}
