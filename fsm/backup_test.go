package fsm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// backUp opens the cluster, since only an open one has backups.
func (m *machine) backUp() []byte {
	m.t.Helper()
	m.commit(&Open{})
	var out bytes.Buffer
	m.check(m.WriteBackup(&out, Backup{Time: m.now.Time(), Cluster: "c", Release: "r", Endpoints: []string{"n1:7400", "n2:7400"}}))
	return out.Bytes()
}

func TestBackupRoundTrip(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), grant("a", "k"), create("b", ids.Unique), &Delete{Name: "b"}, putToken("app", "h"))
	data := m.backUp()

	seen := make(map[string]Sequence)
	got, err := ReadBackup(bytes.NewReader(data), func(s Sequence) { seen[s.Name] = s })
	want := Backup{
		Time: m.now.Time(), Cluster: "c", Release: "r", Endpoints: []string{"n1:7400", "n2:7400"},
		Index: 2, Tokens: 1, Version: FirstVersion, Digest: fmt.Sprintf("%x", sha256.Sum256(data)),
	}
	if err != nil || !reflect.DeepEqual(got, want) || !maps.Equal(seen, m.sequences()) {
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
	m.commit(create("a", ids.Unique))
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

func TestReplayUncommittedTakesOnlyMarksFromTheEntryInDoubt(t *testing.T) {
	var logs []*raft.Log
	for i, commands := range [][]Command{
		{create("a", ids.Gapless), &Grant{Name: "a", Key: "sure", Count: 2}},
		{
			&Grant{Name: "a", Key: "sure", Count: 2},
			&Grant{Name: "a", Key: "doubtful", Count: 3},
			&Create{Definition: ids.DefineScrambledBits("b", 31), ScrambleKey: "0123456789abcdef"},
		},
		nil, // a later leader's first entry proves nothing
	} {
		entry := Entry{Commands: commands}
		logs = append(logs, &raft.Log{Index: uint64(i + 1), Term: 1, Type: raft.LogCommand, Data: entry.Encode()})
	}
	m := newMachine(t)
	m.ReplayUncommitted(slices.Values(logs))

	if s, err := m.Sequence("a"); err != nil || s.Mark != 5 {
		t.Errorf("the mark is %d (%v), want 5", s.Mark, err)
	}
	if r, _, err := m.Lookup("a", "", "sure"); err != nil || r.Count != 2 {
		t.Errorf("the committed key has %+v (%v)", r, err)
	}
	_, _, keyErr := m.Lookup("a", "", "doubtful")
	_, sequenceErr := m.Sequence("b")
	if !errors.Is(keyErr, ids.ErrNotFound) || !errors.Is(sequenceErr, ids.ErrNotFound) {
		t.Errorf("the doubtful key gives %v and the scrambled sequence %v", keyErr, sequenceErr)
	}
}

func TestReplayUncommittedCountsEveryGrantInDoubt(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless))
	m.ReplayUncommitted(slices.Values([]*raft.Log{m.nextLog(grant("a", "first"), grant("a", "second"))}))
	m.wantSpan(grant("a", "new"), 2, 3)
}
