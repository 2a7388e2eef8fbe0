package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/store"
)

const testURL = "file:///archive"

var testSettings = fsm.ArchiveSettings{URL: testURL, Headroom: DefaultHeadroom, Interval: DefaultInterval, Keep: DefaultKeep}

// testSite is a cluster of one leader, whose log is its FSM alone.
type testSite struct {
	*fsm.FSM
	t      *testing.T
	name   string
	store  store.Store
	writer *Writer
	// deposed is what Confirm returns.
	deposed error
	// observe, unless nil, gets the results of each entry.
	observe func([]fsm.Command, []fsm.Result)
	mu      sync.Mutex
}

// newTestSite returns a cluster that has a counter "orders", and no archive yet.
func newTestSite(t *testing.T, name string, s store.Store) *testSite {
	state, err := fsm.New(filepath.Join(t.TempDir(), "state.db"), func(err error) { t.Error(err) })
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, state.Close()) })
	site := &testSite{FSM: state, t: t, name: name, store: s}
	site.writer = &Writer{Log: site, Store: s, URL: testURL, Origin: site.origin, NewNonce: rand.Text, NewSpool: newTestSpool}
	site.do(&fsm.Open{})
	site.do(&fsm.Create{Definition: ids.DefineCounter("orders")})
	return site
}

// newArchivedSite returns a cluster that has stored so many records in a new archive.
func newArchivedSite(t *testing.T, name string, records int) *testSite {
	site := newTestSite(t, name, store.NewMemory(time.Now))
	site.do(&fsm.EnableArchive{Settings: testSettings, ID: "archive of " + name})
	for range records {
		site.write()
	}
	return site
}

func (s *testSite) origin() Origin                { return Origin{Cluster: s.name} }
func (s *testSite) Confirm(context.Context) error { return s.deposed }

func (s *testSite) Commit(commands ...fsm.Command) error { return s.apply(commands...).Err }

func (s *testSite) apply(commands ...fsm.Command) fsm.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := fsm.Entry{Time: fsm.Millis(time.Now().UnixMilli()), Commands: commands}
	results := s.Apply(&raft.Log{Index: s.Meta().Index + 1, Term: 1, Data: entry.Encode()}).(*fsm.Applied).Results
	if s.observe != nil {
		s.observe(commands, results)
	}
	return results[0]
}

func (s *testSite) do(cmd fsm.Command) fsm.Result {
	s.t.Helper()
	result := s.apply(cmd)
	must.Succeed(s.t, result.Err)
	return result
}

func (s *testSite) tryWrite() (Header, error) {
	return s.writer.Write(s.t.Context(), func(Sight) (bool, error) { return false, nil })
}

func (s *testSite) write() Header {
	s.t.Helper()
	h, err := s.tryWrite()
	must.Succeed(s.t, err)
	return h
}

func (s *testSite) ceiling(name string) ids.Position {
	s.t.Helper()
	sequence, err := s.Sequence(name)
	must.Succeed(s.t, err)
	return s.Archive().Ceiling(&sequence)
}

// content returns the bytes of a record.
func (s *testSite) content(number uint64) []byte {
	s.t.Helper()
	object, err := s.store.Open(s.t.Context(), Name(number))
	must.Succeed(s.t, err)
	defer object.Close()
	data, err := io.ReadAll(object)
	must.Succeed(s.t, err)
	return data
}

// replace puts other bytes in the place of a record, or none if data is nil.
func (s *testSite) replace(number uint64, data []byte) {
	s.t.Helper()
	must.Succeed(s.t, s.store.Remove(s.t.Context(), Name(number)))
	if data != nil {
		must.Succeed(s.t, s.store.Create(s.t.Context(), Name(number), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))))
	}
}

// damage flips one bit of a record.
func (s *testSite) damage(number uint64, at int) {
	data := s.content(number)
	data[(at+len(data))%len(data)] ^= 1
	s.replace(number, data)
}

func (s *testSite) numbers() (numbers []uint64) {
	s.t.Helper()
	records, err := list(s.t.Context(), s.store, 0)
	must.Succeed(s.t, err)
	for _, record := range records {
		numbers = append(numbers, record.number)
	}
	return numbers
}

// read returns the state in the archive, and the marks with which a restored cluster would start.
func (s *testSite) read(req Request) (*State, map[string]ids.Position, error) {
	state, err := Read(s.t.Context(), s.store, req)
	if err != nil {
		return nil, nil, err
	}
	var backup bytes.Buffer
	if err := state.Write(s.t.Context(), &backup, testURL, state.Label()); err != nil {
		return nil, nil, err
	}
	marks := make(map[string]ids.Position)
	_, err = fsm.ReadBackup(&backup, func(s fsm.Sequence) { marks[s.Name] = s.Mark })
	return state, marks, err
}

type testSpool struct{ bytes.Buffer }

func newTestSpool() (Spool, error) { return new(testSpool), nil }

func (*testSpool) Close() error { return nil }

func (s *testSpool) ReadAt(into []byte, at int64) (int, error) {
	return bytes.NewReader(s.Bytes()).ReadAt(into, at)
}

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, halts := errors.AsType[*UnplannedError](err); err == nil || halts {
		t.Fatalf("got %v, want an error that does not halt", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}
