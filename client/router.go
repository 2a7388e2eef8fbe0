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

// router chooses the node to which all of a client's calls go. It moves to the next
// listed node when an attempt fails, and to the leader when a reply names it.
// Followers forward calls, so reaching the leader only saves a hop.
type router struct {
	tasks   *taskGroup
	config  Config
	options []grpc.DialOption
	// listed holds the nodes of [Config.Endpoints], without duplicates. It never
	// changes.
	listed   []*node
	detector detector

	// current is the node for the next attempt. It changes only under mu.
	current atomic.Pointer[node]
	// cause is the most informative failure since the last success. A caller that
	// gives up while the batcher or another goroutine makes the attempts for it
	// puts this in its error.
	cause atomic.Pointer[failure]

	mu sync.Mutex
	// cursor is the index in listed of the current node. While a discovered node is
	// current, it stays at the listed node that was current before.
	cursor int
	// discovered holds the leaders that were found through hints and are not
	// listed, oldest first.
	discovered []*node
	// suspects maps each endpoint at which an attempt or a probe has failed to the
	// end of its cooldown. Until then hints to it are ignored, and afterwards they
	// are followed only if a probe succeeds.
	suspects map[string]time.Time
	// probing says that a probe is running. There is at most one.
	probing bool
}

func newRouter(tasks *taskGroup, config Config) (*router, error) {
	r := &router{tasks: tasks, config: config, options: dialOptions(config), suspects: map[string]time.Time{}}
	r.detector.router = r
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

// failed records that an attempt on n has failed, and makes the next listed node
// current. It moves only if n is still current. So when many calls fail on n at
// once, only the first moves the router, and no node is skipped.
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

// others returns the listed nodes but n, in the order in which they would be tried.
func (r *router) others(n *node) []*node {
	r.mu.Lock()
	defer r.mu.Unlock()
	ring := slices.Concat(r.listed[r.cursor+1:], r.listed[:r.cursor+1])
	return slices.DeleteFunc(ring, func(other *node) bool { return other == n })
}

// replace makes other current, if silent still is.
func (r *router) replace(silent, other *node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.markSuspect(silent.endpoint, cooldownAfterFailure)
	if r.current.Load() == silent {
		r.moveTo(other)
	}
}

// succeeded clears the cause once a node has answered.
func (r *router) succeeded() {
	if r.cause.Load() != nil {
		r.cause.Store(nil)
	}
}

// moveTo makes n current and no longer suspect. The caller holds mu.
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
	// cooldownAfterFailure and cooldownAfterProbe are how long hints to an endpoint
	// are ignored after a call or a probe has failed there. Followers go on naming
	// a dead or paused leader until they elect another.
	cooldownAfterFailure = 2 * time.Second
	cooldownAfterProbe   = 15 * time.Second
	probeTimeout         = 2 * time.Second

	maxDiscovered = 8
	maxSuspects   = 64
)

// observeRoute looks at the route in a reply from n, and follows its leader hint if
// n is still current. The router moves at once to a leader that is listed and not
// suspect. Any other leader must first pass a probe, which describes sequence; if
// the call named no sequence, there is no probe.
//
// It returns an error if n is a discovered node whose address now belongs to
// another cluster. The reply must then be discarded, since its IDs are that
// cluster's.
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
		// Ignore the hint.
	case sequence != "" && route.GetCluster() != "":
		// A follower may be able to reach a leader that this client cannot. So the
		// probe runs in the background, and calls stay on n until it has succeeded.
		r.probing = true
		r.tasks.spawn(func() { r.probe(n, leader, route.GetCluster(), sequence) })
	}
	return nil
}

// probe follows a hint that the node from gave. It checks that endpoint answers,
// and as a member of cluster. If so, that node becomes current, provided that from
// still is. If not, the endpoint becomes suspect.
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

// nodeFor returns the listed or discovered node for endpoint in cluster, or else a
// new one. It returns nil if endpoint is malformed.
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

// servesCluster reports whether n describes sequence in time, and in the name of
// cluster.
func (r *router) servesCluster(n *node, cluster, sequence string) bool {
	ctx, cancel := context.WithTimeout(r.tasks.ctx, probeTimeout)
	defer cancel()
	reply, err := idraftv1.NewIDServiceClient(n.conn).Describe(ctx, &idraftv1.DescribeRequest{Sequence: sequence})
	return err == nil && reply.GetRoute().GetCluster() == cluster
}

// addDiscovered keeps the connection to a leader that is not listed. If there are
// too many, it closes the oldest. The caller holds mu.
func (r *router) addDiscovered(n *node) {
	if len(r.discovered) == maxDiscovered {
		_ = r.discovered[0].conn.Close() // fails only if already closed
		r.discovered = slices.Delete(r.discovered, 0, 1)
	}
	r.discovered = append(r.discovered, n)
}

// markSuspect starts a cooldown for endpoint. If there are too many suspects, it
// forgets the one whose cooldown ends first. The caller holds mu.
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
