package client

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// A reply is late after patienceFactor times the usual latency, and at least minPatience.
	minPatience    = 50 * time.Millisecond
	patienceFactor = 4
	// minGrace is the least time by which another node's answer must come first. When a stalled
	// leader resumes, all nodes answer at about the same moment.
	minGrace = 10 * time.Millisecond
	// otherPings is how many pings one check sends to other nodes: enough for a cluster of five.
	otherPings = 4
)

// detector tells a silent node from a slow one, long before an attempt times out.
//
// Giving up an attempt may skip IDs and adds load, so lateness alone never does. It takes
// evidence: the node has left a ping unanswered, and another node has answered a later one. A
// ping needs a leader and a quorum round. So while the leader is slow no node answers first, and
// if it is silent, the others answer as soon as they have elected its successor.
type detector struct {
	router *router
	// latency is the smoothed duration of recent attempts, and 0 before the first reply.
	latency atomic.Int64
}

// observe records how long an answered attempt took. The estimate falls faster than it rises, so
// that one handshake or election is soon forgotten. Of concurrent samples, some may be lost.
func (d *detector) observe(took time.Duration) {
	switch usual := time.Duration(d.latency.Load()); {
	case usual == 0:
	case took < usual:
		took = usual - (usual-took)/2
	default:
		took = usual + (took-usual)/8
	}
	d.latency.Store(int64(max(took, 1)))
}

// patience returns how long a reply may take before it is late. Until one has come, nothing is
// known of the network, and none is late.
func (d *detector) patience() time.Duration {
	usual := time.Duration(d.latency.Load())
	if usual == 0 {
		return maxAttemptTimeout
	}
	return max(minPatience, patienceFactor*usual)
}

// watch is called for a late attempt, which began on n at that time and names sequence. It returns
// true once n has been found silent, and the router has moved to the node that answered. It
// returns false when ctx ends or the client closes.
//
// The late attempts on one node take turns to check it, and share the verdict. So the number of
// pings does not grow with the number of callers.
func (d *detector) watch(ctx context.Context, n *node, sequence string, began time.Time) bool {
	select {
	case n.checking <- struct{}{}:
		defer func() { <-n.checking }()
	case <-ctx.Done():
		return false
	}
	for !n.foundSilent.After(began) {
		if ctx.Err() != nil || d.router.tasks.stopped() {
			return false
		}
		if other := d.check(ctx, n, sequence); other != nil {
			n.foundSilent = time.Now()
			// The patience doubles, in case a slow link holds up the pings on every node in turn.
			d.latency.Store(int64(2 * d.patience() / patienceFactor))
			d.router.replace(n, other)
			break
		}
		d.router.tasks.sleep(ctx, time.Since(began)) // so each pause is twice the last
	}
	return true
}

// check pings n and, if that is late too, the other nodes in turn. It returns the one that answers
// while n still does not. It returns nil when the ping of n ends, in whatever way.
func (d *detector) check(ctx context.Context, n *node, sequence string) *node {
	others, patience := d.router.others(n), d.patience()
	if len(others) == 0 {
		return nil
	}
	unanswered, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_ = n.ping(unanswered, sequence)
	}()
	d.router.tasks.sleep(unanswered, patience)
	for i := 0; i < otherPings && unanswered.Err() == nil; i++ {
		// The other node may be silent too, or it may be holding the ping through an election.
		other := others[i%len(others)]
		if other.serves(unanswered, sequence, patienceFactor*patience<<i) {
			d.router.tasks.sleep(unanswered, minGrace+time.Duration(d.latency.Load()))
			if unanswered.Err() == nil {
				return other
			}
		}
	}
	<-unanswered.Done()
	return nil
}

// ping calls Peek, which takes no ID. The leader runs a quorum round before it answers, and also
// before it refuses, as it does for a sequence that is no counter.
func (n *node) ping(ctx context.Context, sequence string) error {
	_, err := idraftv1.NewIDServiceClient(n.conn).Peek(ctx, &idraftv1.PeekRequest{Sequence: sequence})
	return err
}

// serves reports whether the leader answers a ping through n in time.
func (n *node) serves(ctx context.Context, sequence string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := n.ping(ctx, sequence)
	if len(status.Convert(err).Details()) == 0 {
		return err == nil // such an error comes from gRPC or from a proxy
	}
	// A node makes these refusals by itself.
	own := []error{ids.ErrUnavailable, ids.ErrLimit, ids.ErrUnauthenticated, ids.ErrDenied}
	return !slices.ContainsFunc(own, func(reason error) bool { return errors.Is(idraftv1.FromStatus(err), reason) })
}
