package alloc

import (
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
)

// syncTime is how long each write to the disk takes, so that calls can overlap.
const syncTime = time.Millisecond

type steadyDisk struct{}

func (steadyDisk) Simulated() bool { return true }

func (steadyDisk) Write(write func() error) error {
	time.Sleep(syncTime)
	return write()
}

// testLeader is the Leader of a cluster of one node.
type testLeader struct {
	*Leader
	t *testing.T
	// skew is how far the node's wall clock is ahead.
	skew *atomic.Int64
	// leapt is how far its uptime is ahead.
	leapt *atomic.Int64
}

// lead runs test in virtual time, on a new cluster with a counter named after each mode.
func lead(t *testing.T, test func(*testing.T, testLeader)) {
	leadRestored(t, nil, func(t *testing.T, l testLeader) {
		for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
			def := ids.DefineCounter(mode.String())
			def.Mode = mode
			l.create(def)
		}
		test(t, l)
	})
}

// leadRestored runs test in virtual time, on a cluster that starts from the output of [fsm.Recover],
// or empty if state is nil.
func leadRestored(t *testing.T, state io.Reader, test func(*testing.T, testLeader)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // lets the last timers end their goroutines
		process := simnet.New(1, nil).Start("n1")
		listener, err := process.Listen("tcp", "n1:7401")
		must.Succeed(t, err)
		dir, err := cluster.Lock(t.TempDir())
		must.Succeed(t, err)
		log, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
		allocator, skew, leapt := New(metrics), new(atomic.Int64), new(atomic.Int64)
		node, err := cluster.Open(cluster.Config{
			Name:            "n1",
			Dir:             dir,
			Endpoint:        "unused",
			PeerAddress:     listener.Addr().String(),
			Listener:        listener,
			Dial:            process.Dial,
			Device:          steadyDisk{},
			ElectionTimeout: 500 * time.Millisecond,
			SnapshotEvery:   1000,
			Now:             func() time.Time { return time.Now().Add(time.Duration(skew.Load())) },
			UptimeClock:     func() time.Time { return time.Now().Add(time.Duration(leapt.Load())) },
			Logger:          log,
			Metrics:         metrics,
			Lead:            allocator.Lead,
		})
		must.Succeed(t, err)
		t.Cleanup(func() { must.Succeed(t, node.Close()) })
		founding := cluster.BootstrapConfig{Founders: []cluster.Member{node.Self()}}
		if state != nil {
			founding.Restore = "backup"
		}
		_, err = node.Restore(founding, state)
		must.Succeed(t, err)
		time.Sleep(2 * time.Second)

		l := testLeader{Leader: allocator.Leader(), t: t, skew: skew, leapt: leapt}
		if l.Leader == nil {
			t.Fatal("the node does not lead")
		}
		test(t, l)
	})
}

func (l testLeader) create(def ids.Definition) {
	l.t.Helper()
	_, err := l.Create(l.t.Context(), fsm.Create{Definition: def})
	must.Succeed(l.t, err)
}

// ask sends one batch, and fails the test if the batch fails as a whole.
func (l testLeader) ask(requests ...Request) []Result {
	l.t.Helper()
	results, err := l.Ranges(l.t.Context(), requests)
	must.Succeed(l.t, err)
	return results
}

func (l testLeader) next(sequence string) int64 {
	l.t.Helper()
	result := l.ask(Request{Sequence: sequence, Count: 1})[0]
	must.Succeed(l.t, result.Err)
	return result.Range.First
}

func (l testLeader) wantNext(sequence string, want int64) {
	l.t.Helper()
	if id := l.next(sequence); id != want {
		l.t.Fatalf("%s gave %d, want %d", sequence, id, want)
	}
}

func (l testLeader) wantRefused(req Request, reason ids.Reason) {
	l.t.Helper()
	if got := l.ask(req)[0]; !errors.Is(got.Err, reason) {
		l.t.Fatalf("%+v got %+v, want %q", req, got, reason)
	}
}

// setClock sets the node's wall clock, and waits until cluster time has followed.
func (l testLeader) setClock(text string) {
	l.t.Helper()
	const settle = 2 * time.Second
	at, err := time.Parse(time.RFC3339, text)
	must.Succeed(l.t, err)
	l.skew.Store(int64(time.Until(at) - settle))
	time.Sleep(settle)
}

// leap lets time pass at once, by the wall clock and in uptime, and waits until the leader has
// looked for periods to close.
func (l testLeader) leap(d time.Duration) {
	l.skew.Add(int64(d))
	l.leapt.Add(int64(d))
	time.Sleep(3 * closeInterval)
}

// fillQueue makes the queue count as full for the rest of the test.
func (l testLeader) fillQueue() {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.queue.commands += maxWaiting
}

// overlap starts each call once the one before is blocked, and returns when all have
// finished.
func overlap(calls ...func()) {
	var running sync.WaitGroup
	for _, call := range calls {
		running.Go(call)
		synctest.Wait()
	}
	running.Wait()
}
