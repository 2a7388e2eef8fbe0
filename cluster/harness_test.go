package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
)

// simulate runs test in virtual time.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(must.Timeout) }) // lets the last timers end their goroutines
		test(t)
	})
}

// testNode is a node whose peer port a test can tamper with.
type testNode struct {
	*Node
	path string
	port *faultyListener
	disk freezableDisk
	// failedAppends and failedHeartbeats count the errors that Raft has seen.
	failedAppends, failedHeartbeats atomic.Int64
}

// Write receives the node's log lines, and counts Raft's errors among them.
func (n *testNode) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("failed to appendEntries")) {
		n.failedAppends.Add(1)
	}
	if bytes.Contains(line, []byte("failed to heartbeat")) {
		n.failedHeartbeats.Add(1)
	}
	return len(line), nil
}

// startNodes starts empty nodes named n1, n2, …, on a simulated network.
func startNodes(t *testing.T, count int) []*testNode {
	t.Helper()
	nodes := make([]*testNode, count)
	network := simnet.New(1, nil)
	for i := range nodes {
		name := fmt.Sprint("n", i+1)
		process := network.Start(name)
		listener, err := process.Listen("tcp", name+":7401")
		must.Succeed(t, err)
		n := &testNode{path: t.TempDir(), port: &faultyListener{Listener: listener}}
		dir, err := Lock(n.path)
		must.Succeed(t, err)
		n.Node, err = Open(Config{
			Name:            name,
			Dir:             dir,
			Device:          &n.disk,
			Endpoint:        "unused",
			PeerAddress:     listener.Addr().String(),
			Listener:        n.port,
			Dial:            process.Dial,
			ElectionTimeout: 500 * time.Millisecond,
			SnapshotEvery:   1000,
			Now:             time.Now,
			Logger:          slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{Level: slog.LevelDebug})),
			Metrics:         prometheus.NewRegistry(),
			Lead:            func(leadership *Leadership) { <-leadership.Context().Done() },
		})
		must.Succeed(t, err)
		t.Cleanup(func() { must.Succeed(t, n.Close()) })
		nodes[i] = n
	}
	return nodes
}

// bootstrap forms a cluster and returns its first Leadership, which is that of nodes[0].
func bootstrap(t *testing.T, nodes []*testNode) *Leadership {
	t.Helper()
	var founders []Member
	for _, n := range nodes {
		founders = append(founders, n.Self())
	}
	for _, n := range nodes {
		_, err := n.Bootstrap(BootstrapConfig{Founders: founders})
		must.Succeed(t, err)
	}
	var leadership *Leadership
	must.Eventually(t, "the cluster to open", must.Hold(func() bool {
		leadership = nodes[0].leadership.Load()
		return leadership != nil
	}))
	return leadership
}

// freezableDisk is a Device whose writes a test can hold back.
type freezableDisk struct{ thawed atomic.Pointer[chan struct{}] }

func (d *freezableDisk) freeze() (thaw func()) {
	thawed := make(chan struct{})
	d.thawed.Store(&thawed)
	return func() { close(thawed) }
}

func (*freezableDisk) Simulated() bool { return true }

func (d *freezableDisk) Write(write func() error) error {
	if thawed := d.thawed.Load(); thawed != nil {
		<-*thawed
	}
	return write()
}

// faultyListener injects faults into the connections that a node accepts.
type faultyListener struct {
	net.Listener
	// down makes every read fail.
	down   atomic.Bool
	onTerm atomic.Pointer[termFilter]
	// reportsAfter, unless nil, holds back the node's reports until it is closed.
	reportsAfter atomic.Pointer[chan struct{}]
}

// termFilter receives the term with which a node is about to answer a call, and returns
// the term to send. It may delay the reply, change it, or drop it by returning 0. Raft's
// own traffic is not affected.
type termFilter func(term uint64) uint64

func honest(term uint64) uint64 { return term }

func silent(uint64) uint64 { return 0 }

func ahead(term uint64) uint64 { return term + 1 }

// tooLate replies after the caller has given up.
func tooLate(term uint64) uint64 {
	time.Sleep(time.Second)
	return term
}

func (n *testNode) filterTerms(filter termFilter) { n.port.onTerm.Store(&filter) }

func (p *faultyListener) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &faultyConn{Conn: conn, port: p}, nil
}

type faultyConn struct {
	net.Conn
	port *faultyListener
}

func (c *faultyConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.port.down.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *faultyConn) Write(data []byte) (int, error) {
	if gate := c.port.reportsAfter.Load(); gate != nil && bytes.Contains(data, []byte(`"applied":`)) {
		<-*gate
	}
	header := []byte{0, 8} // of a frame that holds a term
	if filter := c.port.onTerm.Load(); filter != nil && len(data) == 10 && bytes.HasPrefix(data, header) {
		term := (*filter)(binary.BigEndian.Uint64(data[2:]))
		if term == 0 {
			return 0, net.ErrClosed
		}
		data = binary.BigEndian.AppendUint64(header, term)
	}
	return c.Conn.Write(data)
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(must.Timeout):
		t.Fatal("gave up waiting on a channel")
		panic("unreachable")
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want one that says %q", err, phrase)
		}
	}
}
