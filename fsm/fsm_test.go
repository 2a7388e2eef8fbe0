package fsm

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

func TestEntryLoggedInAnotherTermIsVoid(t *testing.T) {
	m := newMachine(t)
	m.uptime = time.Hour
	log := m.nextLog(&Open{}, create("a", ids.Unique))
	log.Term = 2
	if applied := m.applyLog(log); applied.Term != 2 || applied.Results != nil || m.Meta() != (Meta{Version: 1, Index: 1}) || len(m.records()) > 0 {
		t.Fatalf("got %+v and %+v", applied, m.Meta())
	}

	anyTerm := Entry{Uptime: time.Second, Commands: []Command{&Open{}}}
	if applied := m.applyLog(&raft.Log{Index: 2, Term: 2, Data: anyTerm.Encode()}); !m.Meta().Open || applied.Uptime != time.Second {
		t.Fatalf("an entry for any term gave %+v and %+v", applied, m.Meta())
	}
}

func TestUnreadableEntryStopsTheFSM(t *testing.T) {
	for name, test := range map[string]struct {
		data, text string
		newer      bool
	}{
		"version":            {"\x7f\x01\x00\x00\x00", "log entry 2: unknown command: it has command version 127", true},
		"opcode":             {"\x01\x01\x00\x00\x02\x01\x7f", "log entry 2: unknown command: opcode 127", true},
		"opcode, void entry": {"\x01\x09\x00\x00\x01\x7f", "opcode 127", true},
		"optional field":     {"\x01\x01\x00\x00\x02\x01\x00\x05color\x01a\x01", `no field "color"`, true},
		"opcode overflow":    {"\x01\x01\x00\x00\x01\x81\x02", "malformed", false},
		"cut short":          {"\x01\x01\x00\x00\x02\x01", "malformed", false},
		"empty":              {"", "malformed", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			sound := m.nextLog(&Open{})
			for i, response := range m.ApplyBatch([]*raft.Log{sound, {Index: 2, Term: 1, Data: []byte(test.data)}, {Index: 3, Term: 1, Data: sound.Data}}) {
				if response != nil {
					t.Errorf("entry %d was answered: %+v", i+1, response)
				}
			}
			m.wantStopped(test.text)
			if fault := m.faults[0]; errors.Is(fault, ErrUnknownCommand) != test.newer || strings.Contains(fault.Error(), "upgrade") != test.newer {
				t.Errorf("wrong cure: %v", fault)
			}
			if m.Meta() != (Meta{}) {
				t.Errorf("the state moved on to %+v", m.Meta())
			}
		})
	}
}

func TestNewIgnoresAnOldFile(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Unique))
	m.check(m.Close())
	f, err := New(m.path, func(err error) { t.Error(err) })
	m.check(err)
	defer f.Close()
	if _, err := f.Sequence("a"); !errors.Is(err, ids.ErrNotFound) {
		t.Errorf("replay would meet old state: %v", err)
	}
}
