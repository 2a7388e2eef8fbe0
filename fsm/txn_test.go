package fsm

import (
	"bytes"
	"os"
	"testing"

	"github.com/idraft/idraft/ids"
)

// flipBit damages the state file, under the running FSM, at an offset from each
// copy of pattern.
func (m *machine) flipBit(pattern string, offset int, bit byte) {
	m.t.Helper()
	data, err := os.ReadFile(m.path)
	m.check(err)
	file, err := os.OpenFile(m.path, os.O_WRONLY, 0)
	m.check(err)
	defer file.Close()
	if !bytes.Contains(data, []byte(pattern)) {
		m.t.Fatalf("the file does not hold %q", pattern)
	}
	for at := range data {
		if bytes.HasPrefix(data[at:], []byte(pattern)) {
			_, err := file.WriteAt([]byte{data[at+offset] ^ bit}, int64(at+offset))
			m.check(err)
		}
	}
}

func TestFlippedBitInARecordStopsTheFSM(t *testing.T) {
	for name, touch := range map[string]func(*machine) (answered bool){
		"apply": func(m *machine) bool { return m.Apply(m.nextLog(&Reserve{Name: "a", Count: 1})) != nil },
		"read":  func(m *machine) bool { _, err := m.Sequence("a"); return err == nil },
		"list":  func(m *machine) bool { _, err := m.Sequences("", 10); return err == nil },
		"save":  func(m *machine) bool { return m.openSnapshot().Persist(new(memorySink)) == nil },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			cmd := create("a", ids.Unique)
			cmd.Definition.Description = "the mark follows"
			m.commit(cmd, &Reserve{Name: "a", Count: 100})
			m.flipBit("the mark follows", len("the mark follows"), 64)
			if touch(m) {
				t.Error("the damaged mark was used")
			}
			m.wantStopped("bad checksum; check the disk")
		})
	}
}

// A record whose key is damaged must not pass for a missing one: creating its
// sequence again would put the mark back to 0.
func TestFlippedBitInAKeyStopsTheFSM(t *testing.T) {
	for _, name := range []string{"apples", "orders", "pears"} {
		for offset := range len(name) + 1 {
			for _, bit := range []byte{1, 16, 64} {
				m := newMachine(t)
				m.commit(create("apples", ids.Unique), create("orders", ids.Unique), create("pears", ids.Unique))
				m.flipBit(string(sequenceKey(name)), offset, bit)
				if response := m.Apply(m.nextLog(create(name, ids.Unique))); response != nil {
					t.Fatalf("%s, byte %d, bit %d: got %+v", name, offset, bit, response)
				}
				m.wantStopped("check the disk")
			}
		}
	}
}

func TestMarkPastTheCapacityStopsTheFSM(t *testing.T) {
	m := newMachine(t)
	s := m.commit(&Create{Definition: upTo(10)}).Sequence
	if m.update(func(t *txn) { t.take(counter{Sequence: s}, 11) }) == nil {
		t.Error("the mark was stored")
	}
	m.wantStopped("past its capacity")
}
