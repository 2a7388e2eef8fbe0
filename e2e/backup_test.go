package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// startEmptyNodes returns running nodes that wait for a restore.
func startEmptyNodes(t testing.TB, size int) *cluster {
	t.Helper()
	c := newCluster(t, size)
	each(c.nodes, (*node).start)
	return c
}

func (c *cluster) saveBackup() (path string) {
	c.t.Helper()
	path = filepath.Join(c.dir, "backup")
	c.cli("snapshot", "save", path).succeeds()
	return path
}

func (c *cluster) wantAllEmpty() {
	c.t.Helper()
	for _, n := range c.nodes {
		if id := n.status().GetCluster(); id != "" {
			c.t.Fatalf("%s belongs to cluster %s", n.name, id)
		}
	}
}

func TestARestoreRepeatsNoIDIssuedAfterTheBackup(t *testing.T) {
	t.Parallel()
	old := startSteadyCluster(t)
	l := old.startLoad()

	// The backup must succeed although the first endpoint never answers.
	backup, silent := filepath.Join(old.dir, "backup"), old.nodes[2]
	silent.pause()
	runCLI(t, "snapshot", "save", backup, "--endpoints", silent.endpoint+","+old.nodes[1].endpoint).succeeds()
	silent.resume()
	info, err := os.Stat(backup)
	must.Succeed(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the backup has mode %v", info.Mode())
	}
	l.finish()
	each(old.nodes, (*node).wipe)

	c := startEmptyNodes(t, 3)
	lastIssued := l.highest[ids.Gapless] + 1 // load.finish takes one more ID
	c.cli("snapshot", "restore", backup, "--skip", "1000000", "--next", fmt.Sprint("gapless=", lastIssued+1)).succeeds()
	cl := c.client(client.Config{})
	wantNext(t, cl.Sequence("gapless"), lastIssued+1)
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered} {
		if id, err := cl.Sequence(mode.String()).Next(t.Context()); err != nil || id <= l.highest[mode] {
			t.Errorf("%v gave %d, %v after %d", mode, id, err, l.highest[mode])
		}
	}
	c.awaitSameState()

	// The state must outlive the node that was given it, and a restart of the rest.
	c.nodes[0].wipe()
	each(c.nodes[1:], (*node).restart)
	wantNext(t, cl.Sequence("gapless"), lastIssued+2)
}

func TestAStoppedSurvivorGivesABackup(t *testing.T) {
	t.Parallel()
	old := startSteadyCluster(t)
	old.create("invoices", ids.Gapless)
	backup := old.saveBackup()
	before, err := os.ReadFile(backup)
	must.Succeed(t, err)
	old.cli("range", "invoices", "41").succeeds()
	old.awaitSameState()
	survivor := old.nodes[2]
	each(old.except(survivor), (*node).wipe)

	old.cli("snapshot", "save", backup, "--timeout", "500ms").fails("--data")
	runCLI(t, "snapshot", "save", backup, "--data", survivor.dir).fails("in use")
	if after, err := os.ReadFile(backup); err != nil || string(after) != string(before) {
		t.Errorf("a failed save changed the file: %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(old.dir, ".*")); len(left) > 0 {
		t.Errorf("a failed save left %v", left)
	}

	survivor.kill()
	must.Succeed(t, os.WriteFile(filepath.Join(survivor.dir, "state.db"), []byte("never read"), 0o600))
	runCLI(t, "snapshot", "save", backup, "--data", survivor.dir).succeeds()
	c := startEmptyNodes(t, 1)
	c.cli("snapshot", "restore", backup, "--skip", "100").succeeds()
	c.cli("next", "invoices").prints("142")
}

func TestARestoreKeepsSecretsAndHoldsBackLeases(t *testing.T) {
	t.Parallel()
	const horizon = 3 * time.Second
	old := startCluster(t, 1)
	old.cli("sequence", "create", "codes", "--scramble-digits", "9").succeeds()
	old.cli("sequence", "create", "events", "--snowflake", "twitter", "--horizon", horizon.String()).succeeds()
	code := old.cli("next", "codes").succeeds()
	decoded := old.cli("decode", "codes", code).succeeds()
	old.cli("token", "create", "shop", "--role", "allocate", "--sequences", "codes").succeeds()
	tokens := old.cli("token", "list", "-o", "json").succeeds()
	backup := old.saveBackup()
	old.cli("next", "events").succeeds()
	old.nodes[0].wipe()

	c := startEmptyNodes(t, 1)
	began := time.Now().Truncate(time.Millisecond)
	var restored struct {
		Until time.Time `json:"leases_wait_until"`
	}
	must.Succeed(t, json.Unmarshal([]byte(c.cli("snapshot", "restore", backup, "--skip", "1000", "-o", "json").succeeds()), &restored))
	if restored.Until.Before(began.Add(horizon)) {
		t.Errorf("after a restore at %v, leases wait only until %v", began, restored.Until)
	}
	c.cli("decode", "codes", code).prints(decoded)
	c.cli("token", "list", "-o", "json").prints(tokens)

	var event struct{ Time time.Time }
	events := c.client(client.Config{Timeout: time.Second}).Sequence("events")
	must.Eventually(t, "a lease", func() error {
		id, err := events.Next(t.Context())
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(c.cli("decode", "events", strconv.FormatInt(id, 10), "-o", "json").succeeds()), &event)
	})
	if event.Time.Before(restored.Until.Truncate(time.Millisecond)) {
		t.Errorf("an ID of %v lies below the floor of %v", event.Time, restored.Until)
	}
}

func TestADamagedBackupLeavesTheNodesEmpty(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 1)
	old.create("orders", ids.Unique)
	backup := old.saveBackup()
	c := startEmptyNodes(t, 1)
	for _, damage := range []func([]byte) []byte{
		flipMiddle,
		func(b []byte) []byte { return b[:len(b)-1] },
		func(b []byte) []byte { return append(b, 0) },
		func([]byte) []byte { return nil },
	} {
		damaged := filepath.Join(c.dir, "damaged")
		rewriteFile(t, backup, damaged, damage)
		runCLI(t, "snapshot", "inspect", damaged).fails("damaged snapshot")
		c.cli("snapshot", "restore", damaged, "--skip", "1").fails("damaged snapshot")
		c.wantAllEmpty()
	}
}

// cutOffNode forwards a restore's preliminary checks to a node, and refuses the request
// that would change the node. A restore through it therefore stops halfway.
type cutOffNode struct {
	idraftv1.UnimplementedAdminServiceServer
	node idraftv1.AdminServiceClient
}

func (n cutOffNode) Status(ctx context.Context, r *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	return n.node.Status(ctx, r)
}

func (n cutOffNode) ProbeArchive(ctx context.Context, r *idraftv1.ProbeArchiveRequest) (*idraftv1.ProbeArchiveResponse, error) {
	return n.node.ProbeArchive(ctx, r)
}

func (n cutOffNode) Found(ctx context.Context, r *idraftv1.FoundRequest) (*idraftv1.FoundResponse, error) {
	if !r.GetDryRun() {
		return nil, status.Error(codes.FailedPrecondition, "cut off")
	}
	return n.node.Found(ctx, r)
}

func TestOnlyTheSameRestoreResumesOneThatWasCutOff(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 1)
	old.create("invoices", ids.Gapless)
	backup := old.saveBackup()
	old.cli("snapshot", "restore", backup, "--skip", "100").fails("needs empty nodes")
	old.nodes[0].wipe()

	c := startEmptyNodes(t, 3)
	listener, err := net.Listen("tcp", c.nodes[2].spare[0])
	must.Succeed(t, err)
	server := grpc.NewServer()
	idraftv1.RegisterAdminServiceServer(server, cutOffNode{node: c.nodes[2].admin()})
	go func() { _ = server.Serve(listener) }() // ends with Stop
	defer server.Stop()
	endpoints := strings.Join([]string{listener.Addr().String(), c.nodes[1].endpoint, c.nodes[0].endpoint}, ",")
	runCLI(t, "snapshot", "restore", backup, "--skip", "100", "--endpoints", endpoints).fails("unfinished", "cut off")
	c.nodes[0].restart()

	c.cli("cluster", "init").fails("nothing was changed", "snapshot restore")
	c.cli("snapshot", "restore", backup, "--skip", "99").fails("same nodes, backup and skips")
	if _, err := c.client(client.Config{Timeout: 500 * time.Millisecond}).Sequence("invoices").Next(t.Context()); !errors.Is(err, ids.ErrUnavailable) {
		t.Errorf("a half-restored cluster answered: %v", err)
	}

	c.cli("snapshot", "restore", backup, "--skip", "100").succeeds()
	c.cli("next", "invoices").prints("101")
	wantText(t, c.cli("snapshot", "restore", backup, "--skip", "100", "-o", "json").succeeds(), `"already": true`)
	c.cli("next", "invoices").prints("102")
}

// lossyLink is a proxy in front of a node's peer port. It loses one reply: the one to
// the first AppendEntries with entries that follows an InstallSnapshot.
type lossyLink struct {
	to                string
	snapshotted, lost atomic.Bool
}

// The first byte of a Raft request gives its type.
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
		go l.relay(caller)
	}
}

func (l *lossyLink) relay(caller net.Conn) {
	defer caller.Close()
	callee, err := net.Dial("tcp", l.to)
	if err != nil {
		return
	}
	defer callee.Close()
	var loseReply atomic.Bool
	go func() {
		defer callee.Close()
		_, _ = io.Copy(writerFunc(func(request []byte) (int, error) {
			switch {
			case request[0] == snapshotRequest && bytes.Contains(request, []byte("SnapshotVersion")):
				l.snapshotted.Store(true)
			case request[0] == appendRequest && bytes.Contains(request, []byte("AppendedAt")) && l.snapshotted.Load() && !l.lost.Swap(true):
				loseReply.Store(true)
			}
			return callee.Write(request)
		}), caller)
	}()
	_, _ = io.Copy(writerFunc(func(reply []byte) (int, error) {
		if loseReply.Load() {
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
