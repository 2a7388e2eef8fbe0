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

// patience bounds a wait for something that must happen.
const patience = 20 * time.Second

// simulate runs test in virtual time.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(patience) }) // lets the last timers end their goroutines
		test(t)
	})
}

// testNode is a node whose peer port a test can tamper with.
type testNode struct {
	*Node
	path string
	port *tappedPort
	// failedAppends and failedHeartbeats count the errors that Raft has seen.
	failedAppends, failedHeartbeats atomic.Int64
}

// Write reads the node's log.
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
		n := &testNode{path: t.TempDir(), port: &tappedPort{Listener: listener}}
		dir, err := Lock(n.path)
		must.Succeed(t, err)
		n.Node, err = Open(Config{
			Name:            name,
			Dir:             dir,
			Endpoint:        "unused",
			PeerAddress:     listener.Addr().String(),
			Listener:        n.port,
			Dial:            process.Dial,
			ElectionTimeout: 500 * time.Millisecond,
			SnapshotEvery:   1000,
			Now:             time.Now,
			Logger:          slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{Level: slog.LevelDebug})),
			Metrics:         prometheus.NewRegistry(),
			Lead:            func(term *Term) { <-term.Context().Done() },
		})
		must.Succeed(t, err)
		t.Cleanup(func() { must.Succeed(t, n.Close()) })
		nodes[i] = n
	}
	return nodes
}

// form founds a cluster and returns its first Term, which is that of nodes[0].
func form(t *testing.T, nodes []*testNode) *Term {
	t.Helper()
	var founders []Member
	for _, n := range nodes {
		founders = append(founders, n.Self())
	}
	for _, n := range nodes {
		_, err := n.Bootstrap(BootstrapConfig{Founders: founders})
		must.Succeed(t, err)
	}
	var term *Term
	eventually(t, "the cluster opens", func() bool {
		term = nodes[0].term.Load()
		return term != nil
	})
	return term
}

// tappedPort sits on the connections that a node accepts.
type tappedPort struct {
	net.Listener
	// down breaks them all.
	down   atomic.Bool
	onTerm atomic.Pointer[termTap]
	// reportsAfter, unless nil, holds back the node's reports until it is closed.
	reportsAfter atomic.Pointer[chan struct{}]
}

// termTap gets the term that a node is about to report, while Raft's own traffic
// flows on. It may delay the reply, change it, or drop it by returning 0.
type termTap func(term uint64) uint64

func honest(term uint64) uint64 { return term }
func silent(uint64) uint64      { return 0 }
func ahead(term uint64) uint64  { return term + 1 }

// tooLate replies after the caller has given up.
func tooLate(term uint64) uint64 {
	time.Sleep(time.Second)
	return term
}

func (n *testNode) tap(tap termTap) { n.port.onTerm.Store(&tap) }

func (p *tappedPort) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &tappedConn{Conn: conn, port: p}, nil
}

type tappedConn struct {
	net.Conn
	port *tappedPort
}

func (c *tappedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.port.down.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *tappedConn) Write(data []byte) (int, error) {
	if gate := c.port.reportsAfter.Load(); gate != nil && bytes.Contains(data, []byte(`"applied":`)) {
		<-*gate
	}
	header := []byte{0, 8} // of a frame that holds a term
	if tap := c.port.onTerm.Load(); tap != nil && len(data) == 10 && bytes.HasPrefix(data, header) {
		term := (*tap)(binary.BigEndian.Uint64(data[2:]))
		if term == 0 {
			return 0, net.ErrClosed
		}
		data = binary.BigEndian.AppendUint64(header, term)
	}
	return c.Conn.Write(data)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-ticker.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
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
