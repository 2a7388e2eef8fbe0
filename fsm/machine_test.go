package fsm

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

// machine is an FSM with a stand-in for Raft's log and the leader's clocks.
type machine struct {
	*FSM
	t      *testing.T
	now    Millis
	uptime time.Duration
	// faults are the calls to onFail.
	faults []error
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, now: 1_700_000_000_000}
	f, err := New(filepath.Join(t.TempDir(), "state.db"), func(err error) { m.faults = append(m.faults, err) })
	m.check(err)
	m.FSM = f
	f.keysLimit = 4 * bufferedOverhead // so that keys are found in the buffer, in the file and in both
	t.Cleanup(func() { m.check(f.Close()) })
	return m
}

func (m *machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err, m.faults)
	}
}

// nextLog returns the log entry that would apply commands next.
func (m *machine) nextLog(commands ...Command) *raft.Log {
	entry := Entry{Term: 1, Time: m.now, Uptime: m.uptime, Commands: commands}
	return &raft.Log{Index: m.Meta().Index + 1, Term: 1, Data: entry.Encode()}
}

func (m *machine) applyLog(log *raft.Log) *Applied {
	m.t.Helper()
	applied, ok := m.Apply(log).(*Applied)
	if !ok {
		m.t.Fatalf("the FSM stopped: %v", m.faults)
	}
	return applied
}

func (m *machine) try(cmd Command) Result {
	m.t.Helper()
	return m.applyLog(m.nextLog(cmd)).Results[0]
}

// commit applies commands in one entry, wants each to succeed, and returns the last result.
func (m *machine) commit(commands ...Command) (last Result) {
	m.t.Helper()
	for _, last = range m.applyLog(m.nextLog(commands...)).Results {
		m.check(last.Err)
	}
	return last
}

func (m *machine) wantSpan(cmd Command, from, to ids.Position) {
	m.t.Helper()
	if r := m.commit(cmd); r.From != from || r.To != to {
		m.t.Fatalf("%+v got [%d, %d), want [%d, %d)", cmd, r.From, r.To, from, to)
	}
}

func (m *machine) wantRefused(cmd Command, reason ids.Reason, text string) {
	m.t.Helper()
	if err := m.try(cmd).Err; !errors.Is(err, reason) || !strings.Contains(err.Error(), text) {
		m.t.Fatalf("%+v: got %v, want %q with %q", cmd, err, reason, text)
	}
}

// wantStopped expects one fault with that text, and an FSM that does nothing more.
func (m *machine) wantStopped(text string) {
	m.t.Helper()
	if response := m.Apply(m.nextLog(&Open{})); response != nil {
		m.t.Fatalf("the FSM still applies entries: %+v", response)
	}
	if _, err := m.Sequence("a"); !errors.Is(err, ids.ErrUnavailable) {
		m.t.Fatalf("a read gives %v", err)
	}
	if state, err := m.Snapshot(); err == nil {
		state.Release()
		m.t.Fatal("the FSM still takes snapshots")
	}
	if len(m.faults) != 1 || !strings.Contains(m.faults[0].Error(), text) {
		m.t.Fatalf("got faults %v, want one with %q", m.faults, text)
	}
}

func (m *machine) hash() string {
	m.t.Helper()
	hash, err := m.Hash()
	m.check(err)
	return hash
}

// records returns every stored value but Meta, by key.
func (m *machine) records() map[string]string {
	m.t.Helper()
	records := make(map[string]string)
	m.check(m.viewKeys(func(t *txn) {
		for key, stored := range t.keys.over(t.bucket) {
			records[string(key)] = string(stored[:len(stored)-4])
		}
	}))
	delete(records, string(metaKey))
	return records
}

type memorySink struct {
	raft.SnapshotSink
	data bytes.Buffer
}

func (s *memorySink) Write(data []byte) (int, error) { return s.data.Write(data) }

func (m *machine) openSnapshot() raft.FSMSnapshot {
	m.t.Helper()
	state, err := m.Snapshot()
	m.check(err)
	m.t.Cleanup(state.Release)
	return state
}

func (m *machine) persist(state raft.FSMSnapshot) []byte {
	m.t.Helper()
	defer state.Release()
	var sink memorySink
	m.check(state.Persist(&sink))
	return sink.data.Bytes()
}

func (m *machine) save() []byte { return m.persist(m.openSnapshot()) }

func (m *machine) restore(data []byte) error { return m.Restore(io.NopCloser(bytes.NewReader(data))) }

func create(name string, mode ids.Mode) *Create {
	def := ids.DefineCounter(name)
	def.Mode = mode
	return &Create{Definition: def}
}

func grant(name, key string) *Grant { return &Grant{Name: name, Key: key, Count: 1} }
