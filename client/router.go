package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// router chooses the node that calls go to.
type router struct {
	tasks   *taskGroup
	config  Config
	options []grpc.DialOption
	listed  []*node

	current atomic.Pointer[node]
	// trouble is the most telling failure since the last success. It explains
	// the wait to callers who depend on an attempt that is not their own.
	cause atomic.Pointer[failure]

	mu sync.Mutex
	// turn indexes the listed node that is, or last was, current.
	cursor int
	// discovered holds unlisted leaders, oldest first.
	discovered []*node
	// suspects maps endpoints that failed to the time from which they may be probed.
	suspects map[string]time.Time
	probing  bool
}

func newRouter(tasks *taskGroup, config Config) (*router, error) {
	r := &router{tasks: tasks, config: config, options: dialOptions(config), suspects: map[string]time.Time{}}
	for _, endpoint := range config.Endpoints {
		if indexOf(r.listed, endpoint) >= 0 {
			continue
		}
		n, err := r.dial(endpoint)
		if err != nil {
			return nil, errors.Join(err, r.close())
		}
		r.listed = append(r.listed, n)
	}
	r.current.Store(r.listed[0])
	return r, nil
}

func indexOf(nodes []*node, endpoint string) int {
	return slices.IndexFunc(nodes, func(n *node) bool { return n.endpoint == endpoint })
}

// failed moves on from n. Of many calls that fail there at once only the first
// moves, so that no node is skipped.
func (r *router) failed(n *node, f *failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cause.Store(moreInformative(r.cause.Load(), f))
	r.markSuspect(n.endpoint, cooldownAfterFailure)
	if r.current.Load() == n {
		r.cursor = (r.cursor + 1) % len(r.listed)
		r.current.Store(r.listed[r.cursor])
	}
}

func (r *router) succeeded() {
	if r.cause.Load() != nil {
		r.cause.Store(nil)
	}
}

// moveTo makes n current. The caller holds mu.
func (r *router) moveTo(n *node) {
	if i := slices.Index(r.listed, n); i >= 0 {
		r.cursor = i
	}
	delete(r.suspects, n.endpoint)
	r.current.Store(n)
}

// close ends every connection. No probe may be running.
func (r *router) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, n := range slices.Concat(r.listed, r.discovered) {
		if n.conn.GetState() != connectivity.Shutdown {
			errs = append(errs, n.conn.Close())
		}
	}
	return errors.Join(errs...)
}

const (
	// restAfterFailure and restAfterProbe are how long hints to an endpoint are
	// ignored after a call or a probe has failed there.
	cooldownAfterFailure = 2 * time.Second
	cooldownAfterProbe   = 15 * time.Second
	probeTimeout         = 2 * time.Second

	maxDiscovered = 8
	maxSuspects   = 64
)

// observe follows the leader hint in n's reply about sequence. It rejects the
// reply if n is unlisted and its address has passed to another cluster.
func (r *router) observeRoute(n *node, route *idraftv1.Route, sequence string) error {
	if n.cluster != "" && route != nil && route.GetCluster() != n.cluster {
		return ids.ErrUnavailable.Errorf("the node now belongs to another cluster")
	}
	leader := route.GetLeader()
	if leader == "" || leader == n.endpoint {
		return nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.Load() != n {
		return nil
	}
	i := indexOf(r.listed, leader)
	cooldownUntil, suspect := r.suspects[leader]
	switch {
	case i >= 0 && !suspect:
		r.moveTo(r.listed[i])
	case i < 0 && r.config.PinEndpoints, r.probing, time.Now().Before(cooldownUntil):
	case sequence != "" && route.GetCluster() != "":
		// A follower may reach a leader that this client cannot, so no caller
		// waits on an unknown or suspect endpoint before it has answered.
		r.probing = true
		r.tasks.spawn(func() { r.probe(n, leader, route.GetCluster(), sequence) })
	}
	return nil
}

// probe moves from the node from to endpoint, if that answers for cluster.
func (r *router) probe(from *node, endpoint, cluster, sequence string) {
	n := r.nodeFor(endpoint, cluster)
	verified := n != nil && r.servesCluster(n, cluster, sequence)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.probing = false
	isNew := n != nil && !slices.Contains(r.listed, n) && !slices.Contains(r.discovered, n)
	if verified && r.current.Load() == from {
		r.moveTo(n)
		if isNew {
			r.addDiscovered(n)
		}
		return
	}
	if !verified {
		r.markSuspect(endpoint, cooldownAfterProbe)
	}
	if isNew {
		_ = n.conn.Close() // fails only if already closed
	}
}

// candidate returns a node for endpoint, or nil if that is malformed.
func (r *router) nodeFor(endpoint, cluster string) *node {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range slices.Concat(r.listed, r.discovered) {
		if n.endpoint == endpoint && (n.cluster == "" || n.cluster == cluster) {
			return n
		}
	}
	n, err := r.dial(endpoint)
	if err != nil {
		return nil
	}
	n.cluster = cluster
	return n
}

func (r *router) servesCluster(n *node, cluster, sequence string) bool {
	ctx, cancel := context.WithTimeout(r.tasks.ctx, probeTimeout)
	defer cancel()
	reply, err := idraftv1.NewIDServiceClient(n.conn).Describe(ctx, &idraftv1.DescribeRequest{Sequence: sequence})
	return err == nil && reply.GetRoute().GetCluster() == cluster
}

// adopt keeps the connection of an unlisted leader. The caller holds mu.
func (r *router) addDiscovered(n *node) {
	if len(r.discovered) == maxDiscovered {
		_ = r.discovered[0].conn.Close() // fails only if already closed
		r.discovered = slices.Delete(r.discovered, 0, 1)
	}
	r.discovered = append(r.discovered, n)
}

// suspect ignores hints to endpoint for rest, and demands a probe after that.
// The caller holds mu.
func (r *router) markSuspect(endpoint string, cooldown time.Duration) {
	r.suspects[endpoint] = time.Now().Add(cooldown)
	if len(r.suspects) <= maxSuspects {
		return
	}
	oldest := endpoint
	for other, until := range r.suspects {
		if until.Before(r.suspects[oldest]) {
			oldest = other
		}
	}
	delete(r.suspects, oldest)
}
