package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/internal/turn"
)

// Member is a node's identity, addresses and command version, as it advertises them.
type Member = peer.Member

// MemberID is the random identity of a member.
type MemberID = raft.ServerID

// Device lets a test simulate the disk under a data directory.
type Device = disk.Device

// Config configures a Node. Every field is required, unless it says otherwise.
type Config struct {
	Name string
	// Dir is the data directory, from [Lock]. The Node closes it.
	Dir *os.File
	// Endpoint and PeerAddress are the addresses that the node advertises to clients and
	// to other members.
	Endpoint    string
	PeerAddress string
	// Listener is the peer port. The Node closes it.
	Listener net.Listener
	// Dial opens connections to other members.
	Dial peer.Dialer
	// Device is nil outside tests.
	Device Device
	// Credentials, unless nil, secure the connections between members.
	Credentials peer.Credentials
	// OpenStore opens the store of an archive. It may be nil if the cluster never has one.
	OpenStore store.Opener
	// Peers, which may be empty, are peer addresses at which to look for members that have
	// moved.
	Peers []string
	// RequiresTokens is whether the node has an admin token; see [Node.TokensRequired].
	RequiresTokens bool
	// ElectionTimeout is Raft's. A silent leader is usually replaced sooner; see silenceLimit.
	ElectionTimeout time.Duration
	// SnapshotEvery is the number of log entries between snapshots.
	SnapshotEvery uint64
	// Now is the wall clock.
	Now func() time.Time
	// UptimeClock is nil outside tests; see [Leadership.Uptime].
	UptimeClock func() time.Time
	Logger      *slog.Logger
	Metrics     prometheus.Registerer
	// Lead is called once for each Leadership, after the cluster has been bootstrapped. It
	// should serve until the Leadership ends, and must return soon after: the next Leadership
	// waits for it.
	Lead func(*Leadership)
}

// Node is one member of a cluster, or an empty node that waits to become one.
type Node struct {
	cfg     Config
	self    Member
	log     *slog.Logger
	metrics *metrics
	dir     *disk.Dir
	state   *fsm.FSM
	network *peer.Network
	watch   watch

	// ctx ends when the node fails or is closed. Its cause is the failure, or errStopping.
	ctx        context.Context
	stop       context.CancelCauseFunc
	goroutines sync.WaitGroup

	// joining is held while an empty node joins a cluster, and by Close, so that Raft
	// cannot be started while the node closes.
	joining turn.Lock
	// resuming allows one step of a resume or a takeover at a time. Nobody waits for it.
	resuming sync.Mutex
	// raft is nil while the node is empty, so an empty node cannot vote.
	raft atomic.Pointer[raft.Raft]
	// transport is set before raft, so it may be read once raft is not nil.
	transport *transport
	// proposals is held once by each proposal in flight. A leadership transfer acquires
	// all of it, to hold back new entries.
	proposals *semaphore.Weighted

	view atomic.Pointer[View]
	// leadership is the Leadership in which this node is serving, or nil.
	leadership atomic.Pointer[Leadership]
	// caughtUp is whether this node has applied all that the leader recently reported.
	caughtUp atomic.Bool
	// hasServed is whether this process has served as leader, or has caught up with one.
	hasServed atomic.Bool
	// lastLook is nil until this node has looked at the cluster's archive.
	lastLook atomic.Pointer[archiveLook]
	// currentAt is the time of the latest leader's report that this node has caught up
	// with.
	currentAt atomic.Pointer[time.Time]
	// deadLeaderTerm is the term of a leader that this node has just found dead or silent,
	// or 0. It is published in the node's Report during a fast election.
	deadLeaderTerm atomic.Uint64
	// leaving is set by Leave.
	leaving atomic.Bool
	// lag is nil unless the node is behind the leader.
	lag atomic.Pointer[lag]
	// laterLeader is the report of a leader that was discovered while Raft was blocked on
	// the disk, or nil. It counts only while its term is above Raft's own.
	laterLeader atomic.Pointer[Report]

	// sharedCalls lets concurrent callers share one request for reports, one test write,
	// or one meeting with a leader.
	sharedCalls singleflight.Group
}

// closeTimeout bounds Close, which a hung disk would block for ever.
const closeTimeout = 5 * time.Second

var errStopping = ids.ErrUnavailable.Errorf("the node is stopping")

// Lock creates a data directory if need be, and keeps other processes out of it.
func Lock(path string) (*os.File, error) { return disk.Lock(path) }

// Open starts a node on its data directory. It starts Raft only if the node already
// belongs to a cluster.
func Open(cfg Config) (*Node, error) {
	n := &Node{cfg: cfg, log: cfg.Logger, joining: turn.New(), proposals: semaphore.NewWeighted(maxProposals)}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.metrics = newMetrics(n)
	n.view.Store(newView(Member{}))

	var err error
	n.dir, err = disk.Open(cfg.Dir, disk.Options{OnFail: n.stop, OnSync: n.metrics.observeSync, Device: cfg.Device})
	if err != nil {
		return nil, errors.Join(err, cfg.Listener.Close())
	}
	if n.state, err = fsm.New(n.dir.StatePath(), n.stop); err != nil {
		return nil, errors.Join(err, cfg.Listener.Close(), n.dir.Close())
	}
	n.self = Member{
		ID:          n.dir.Identity().Member,
		Name:        cfg.Name,
		Endpoint:    cfg.Endpoint,
		PeerAddress: cfg.PeerAddress,
		Version:     fsm.NewestVersion,
	}
	n.network = peer.Serve(peer.Config{
		Self: n.self, Listener: cfg.Listener, Dial: cfg.Dial, Credentials: cfg.Credentials,
		Answer: n.answer, AddressOf: n.configuredAddress, Logger: n.log,
		OnCopy: n.stopAsCopy, LastWord: n.lastWord, HearLastWord: n.hearLastWord,
	})
	// A node that fails closes its peer connections at once, so that the others find it
	// dead and elect a new leader.
	context.AfterFunc(n.ctx, n.network.Close)

	if err := n.openWatch(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	if n.dir.Identity().Cluster == "" {
		n.log.Info("the node is empty and waits to be made a member")
	} else if err := n.startRaft(true); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Self returns this node as it advertises itself.
func (n *Node) Self() Member { return n.self }

// ClusterID returns the identity of the cluster, or "" if the node is empty.
func (n *Node) ClusterID() string { return n.network.Cluster() }

// State returns this node's copy of the replicated state. It may be stale, except on a
// leader after [Leadership.Confirm].
func (n *Node) State() *fsm.FSM { return n.state }

// Forwarded returns a listener for the connections that other members open with
// DialForward.
func (n *Node) Forwarded() net.Listener { return n.network.Listener(peer.Forward) }

// DialForward opens a connection on which to forward requests to a member.
func (n *Node) DialForward(ctx context.Context, to Member) (net.Conn, error) {
	return n.network.Dial(ctx, to, peer.Forward)
}

// Done is closed when the node has failed, or is closing.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns nil unless the node has failed. The error says what went wrong and how to
// repair it.
func (n *Node) Err() error {
	if err := context.Cause(n.ctx); !errors.Is(err, errStopping) {
		return err
	}
	return nil
}

// Close stops the node. To stop without an outage, call [Node.Leave] first.
func (n *Node) Close() error {
	n.stop(errStopping)
	closed := make(chan error, 1)
	go func() {
		n.joining.Lock()
		defer n.joining.Unlock()
		n.network.Close()
		var err error
		if r := n.raft.Load(); r != nil {
			err = r.Shutdown().Error()
			n.observe()
			_ = n.save() // a node whose disk has failed stores nothing more
		}
		n.goroutines.Wait()
		closed <- errors.Join(err, n.state.Close(), n.dir.Close())
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("the node did not stop within %v", closeTimeout)
	}
}

// sleep waits for d and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
