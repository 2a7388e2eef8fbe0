package e2e

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// lossyLink stands before a node's peer port, and loses one reply: to the first
// append with entries that follows a snapshot.
type lossyLink struct {
	to                string
	snapshotted, lost atomic.Bool
}

// The types of Raft's requests, which begin each of them.
const (
	appendRequest   = 0
	snapshotRequest = 2
)

func (l *lossyLink) serve(listener net.Listener) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		go l.carry(caller)
	}
}

func (l *lossyLink) carry(caller net.Conn) {
	defer caller.Close()
	callee, err := net.Dial("tcp", l.to)
	if err != nil {
		return
	}
	defer callee.Close()
	var doomed atomic.Bool
	go func() {
		defer callee.Close()
		_, _ = io.Copy(writerFunc(func(request []byte) (int, error) {
			switch {
			case request[0] == snapshotRequest && bytes.Contains(request, []byte("SnapshotVersion")):
				l.snapshotted.Store(true)
			case request[0] == appendRequest && bytes.Contains(request, []byte("AppendedAt")) && l.snapshotted.Load() && !l.lost.Swap(true):
				doomed.Store(true)
			}
			return callee.Write(request)
		}), caller)
	}()
	_, _ = io.Copy(writerFunc(func(reply []byte) (int, error) {
		if doomed.Load() {
			return 0, net.ErrClosed
		}
		return caller.Write(reply)
	}), callee)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// A restore sends each follower a snapshot and then entries.
func TestAFollowerCatchesUpThoughAReplyAfterItsSnapshotIsLost(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 1)
	old.create("invoices", ids.Gapless)
	backup := old.saveBackup()

	c := newSteadyCluster(t)
	follower := c.nodes[2]
	listener, err := net.Listen("tcp", follower.spare[0])
	must.Succeed(t, err)
	defer listener.Close()
	link := &lossyLink{to: follower.peer}
	go link.serve(listener)
	follower.flags = append(follower.flags, "--advertise-peer", follower.spare[0])
	each(c.nodes, (*node).start)

	c.cli("snapshot", "restore", backup, "--skip", "0").succeeds()
	if !link.lost.Load() {
		t.Error("no reply was lost")
	}
	c.nodes[1].kill()
	c.cli("next", "invoices").prints("1")
}
