package archive_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

const (
	exploredURL = "file:///archive"
	// Every cluster issues from a counter, and from a Snowflake sequence with one worker.
	counterName   = "counter"
	snowflakeName = "snowflake"
	// liftPerRecord is how many values, and how many ticks, each record adds to the ceilings.
	liftPerRecord = 10
)

// span is the values or the ticks from from up to but not including to.
type span struct{ from, to int64 }

func (s span) with(from, to int64) span {
	switch {
	case from == to:
		return s
	case s == span{}:
		return span{from, to}
	}
	return span{min(s.from, from), max(s.to, to)}
}

func (s span) overlaps(other span) bool { return max(s.from, other.from) < min(s.to, other.to) }
func (s span) String() string           { return fmt.Sprintf("[%d, %d)", s.from, s.to) }

// logState is what the real FSM holds after one history of a cluster's log. It never changes.
type logState struct {
	// parent is the state before the last commit. If it is nil, the history begins with snapshot.
	parent   *logState
	snapshot []byte
	// entries lead here from the parent or the snapshot. refusal is the outcome of the first.
	entries []*raft.Log
	refusal error
	next    map[string]*logState

	archive fsm.Archive
	// stored counts the records that this cluster has confirmed.
	stored int
	// exports is what Export gives if it is asked for changes, and for a full record.
	exports map[bool]export
	// values and ticks are all that the cluster has issued.
	values, ticks span
}

type export struct {
	full    bool
	entries [][2][]byte
}

// stateCache works out each logState once, on one real FSM.
type stateCache struct {
	t       *testing.T
	machine *fsm.FSM
	// loaded is the state that machine is in.
	loaded *logState
	first  map[string]*logState
}

func newStateCache(t *testing.T) *stateCache {
	c := &stateCache{t: t, first: make(map[string]*logState)}
	var err error
	c.machine, err = fsm.New(filepath.Join(t.TempDir(), "state.db"), func(err error) { t.Error(err) })
	c.check(err)
	t.Cleanup(func() { c.check(c.machine.Close()) })
	return c
}

func (c *stateCache) check(err error) {
	if err != nil {
		c.t.Helper()
		c.t.Fatal(err)
	}
}

func encodeEntry(commands ...fsm.Command) string {
	return string((&fsm.Entry{Time: 1, Commands: commands}).Encode())
}

// lifts returns the commands that precede the plan of a record.
func lifts(number uint64) []fsm.Command {
	return []fsm.Command{
		&fsm.LiftCeiling{Name: counterName, To: ids.Position(number * liftPerRecord)},
		&fsm.CoverWorkers{Name: snowflakeName, Workers: []ids.Worker{0}, To: ids.Tick(number * liftPerRecord)},
	}
}

// enabled returns the state of a new cluster that has just enabled its archive.
func (c *stateCache) enabled() *logState {
	layout, err := ids.NewLayout("time:20,worker:1,sequence:2", time.Second, time.UnixMilli(1000))
	c.check(err)
	counter, snowflake := ids.DefineCounter(counterName), ids.DefineSnowflake(snowflakeName, layout)
	counter.RangeSize, counter.MaxRange, snowflake.Snowflake.LastWorker = 1, 1, 0
	var empty bytes.Buffer
	c.check(snapshot.NewWriter(&empty).Close())
	return c.begin(empty.Bytes(), append([]fsm.Command{
		&fsm.Open{}, &fsm.Create{Definition: counter}, &fsm.Create{Definition: snowflake},
		&fsm.EnableArchive{Settings: fsm.ArchiveSettings{URL: exploredURL}, ID: "archive"},
	}, lifts(1)...)...)
}

// begin returns the state of a cluster that has loaded a snapshot and committed its first entry.
func (c *stateCache) begin(snapshot []byte, commands ...fsm.Command) *logState {
	if c.first[string(snapshot)] == nil {
		c.check(c.machine.Restore(io.NopCloser(bytes.NewReader(snapshot))))
		c.first[string(snapshot)] = c.complete(&logState{snapshot: snapshot}, encodeEntry(commands...))
	}
	return c.first[string(snapshot)]
}

// after returns the state that follows s when an entry is committed.
func (c *stateCache) after(s *logState, entry string) *logState {
	next := s.next[entry]
	if next == nil {
		c.load(s)
		next = c.complete(&logState{parent: s, stored: s.stored, values: s.values, ticks: s.ticks}, entry)
		if next.archive.Stored != s.archive.Stored {
			next.stored++
		}
		s.next[entry] = next
	}
	return next
}

// load replays the whole history, since no snapshot tells the FSM which keys have changed.
func (c *stateCache) load(s *logState) {
	if c.loaded == s {
		return
	}
	entries := s.entries
	for s.parent != nil {
		s = s.parent
		entries = slices.Concat(s.entries, entries)
	}
	c.check(c.machine.Restore(io.NopCloser(bytes.NewReader(s.snapshot))))
	c.machine.ApplyBatch(entries)
}

// complete applies an entry, and has the cluster issue all that the FSM then allows.
func (c *stateCache) complete(s *logState, entry string) *logState {
	apply := func(entry string) fsm.Result {
		log := &raft.Log{Index: c.machine.Meta().Index + 1, Data: []byte(entry)}
		s.entries = append(s.entries, log)
		return c.machine.Apply(log).(*fsm.Applied).Results[0]
	}
	s.refusal = apply(entry).Err

	reserved := apply(encodeEntry(&fsm.Reserve{Name: counterName, Count: math.MaxUint64}))
	c.check(reserved.Err)
	s.values = s.values.with(int64(reserved.From), int64(reserved.To))

	// The cluster's clock always shows the moment at which the worker becomes free.
	snowflake, err := c.machine.Sequence(snowflakeName)
	c.check(err)
	for range maxRecords {
		workers, err := c.machine.Workers(snowflake)
		c.check(err)
		now := fsm.Millis(snowflake.Snowflake.Layout.Time(workers[0].FirstUnused).UnixMilli())
		leased := apply(encodeEntry(&fsm.Acquire{Name: snowflakeName, ID: "lease", Now: now}))
		if leased.Err != nil {
			break
		}
		s.ticks = s.ticks.with(int64(leased.Lease.From), int64(leased.Lease.Until))
	}

	s.archive, s.next = c.machine.Archive(), make(map[string]*logState)
	s.exports = map[bool]export{false: c.export(false), true: c.export(true)}
	c.loaded = s
	return s
}

func (c *stateCache) export(full bool) (e export) {
	begin := func(_ fsm.Archive, full bool) error { e.full = full; return nil }
	c.check(c.machine.Export(full, begin, func(key, value []byte) error {
		e.entries = append(e.entries, [2][]byte{bytes.Clone(key), bytes.Clone(value)})
		return nil
	}))
	return e
}
