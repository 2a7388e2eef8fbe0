package disk

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/internal/must"
)

var founder = raft.Server{ID: "founder", Address: "address-of-the-founder"}

// fixture is a data directory that a test can close, damage and open again.
type fixture struct {
	*Dir
	t        *testing.T
	root     string
	syncs    atomic.Int64
	failures chan error
	device   Device
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, root: t.TempDir(), failures: make(chan error, 8)}
	t.Cleanup(f.close)
	must.Succeed(t, f.open())
	return f
}

func (f *fixture) open() error {
	lock, err := Lock(f.root)
	must.Succeed(f.t, err)
	f.Dir, err = Open(lock, Options{
		Device: f.device,
		OnFail: func(err error) { f.failures <- err },
		OnSync: func(time.Duration) { f.syncs.Add(1) },
	})
	return err
}

func (f *fixture) close() {
	if f.Dir != nil {
		must.Succeed(f.t, f.Close())
		f.Dir = nil
	}
}

func (f *fixture) restart() {
	f.t.Helper()
	f.close()
	must.Succeed(f.t, f.open())
}

func (f *fixture) store(first, last uint64) {
	f.t.Helper()
	must.Succeed(f.t, f.Log().StoreLogs(entries(first, last)))
}

func entries(first, last uint64) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, &raft.Log{Index: index, Term: 1, Data: fmt.Appendf(nil, "content of entry %d.", index)})
	}
	return logs
}

func (f *fixture) beginSnapshot(index uint64) (raft.SnapshotSink, error) {
	_, transport := raft.NewInmemTransport("")
	return f.Snapshots().Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{Servers: []raft.Server{founder}}, 1, transport)
}

func (f *fixture) snapshot(index uint64) (id string) {
	f.t.Helper()
	sink, err := f.beginSnapshot(index)
	must.Succeed(f.t, err)
	_, err = sink.Write([]byte("content of the snapshot"))
	must.Succeed(f.t, err)
	must.Succeed(f.t, sink.Close())
	return sink.ID()
}

func (f *fixture) wantLog(first, last uint64) {
	f.t.Helper()
	gotFirst, err := f.Log().FirstIndex()
	must.Succeed(f.t, err)
	gotLast, err := f.Log().LastIndex()
	must.Succeed(f.t, err)
	if gotFirst != first || gotLast != last {
		f.t.Fatalf("the log runs from %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
}

// wantFailure checks that the node has been told to stop, once.
func (f *fixture) wantFailure(phrases ...string) {
	f.t.Helper()
	if n := len(f.failures); n != 1 {
		f.t.Fatalf("%d failures were reported, want 1", n)
	}
	wantError(f.t, <-f.failures, phrases...)
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must.Succeed(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0) // in place, since it may be mapped
	must.Succeed(t, err)
	defer file.Close()
	data = change(data)
	_, err = file.Write(data)
	must.Succeed(t, err)
	must.Succeed(t, file.Truncate(int64(len(data))))
}

// flipBit damages every copy of text, since bbolt keeps old ones in free pages.
func flipBit(t *testing.T, path, text string) {
	t.Helper()
	flipped := []byte(text)
	flipped[len(flipped)-1] ^= 1
	edit(t, path, func(data []byte) []byte {
		if !bytes.Contains(data, []byte(text)) {
			t.Fatalf("%s does not contain %q", path, text)
		}
		return bytes.ReplaceAll(data, []byte(text), flipped)
	})
}

// returns reports whether call returned, as opposed to ending its goroutine.
func returns(call func() error) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = call()
		returned = true
	}()
	<-done
	return returned
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want one that says %q", err, phrase)
		}
	}
}
