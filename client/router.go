package client

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/connectivity"
)

// router chooses the node that calls go to.
type router struct {
	life     *lifetime
	pinned   bool
	security security
	connect  func(ctx context.Context, network, address string) (net.Conn, error)
	listed   []*node

	current atomic.Pointer[node]
	// trouble is the most telling failure since the last success. It explains
	// the wait to callers who depend on an attempt that is not their own.
	trouble atomic.Pointer[failure]

	mu sync.Mutex
	// turn indexes the listed node that is, or last was, current.
	turn int
	// discovered holds unlisted leaders, oldest first.
	discovered []*node
	// suspects maps endpoints that failed to the time from which they may be probed.
	suspects map[string]time.Time
	probing  bool
}

func newRouter(life *lifetime, config Config) (*router, error) {
	r := &router{life: life, pinned: config.PinEndpoints, security: newSecurity(config), connect: config.Dial, suspects: map[string]time.Time{}}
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
	r.trouble.Store(moreTelling(r.trouble.Load(), f))
	r.suspect(n.endpoint, restAfterFailure)
	if r.current.Load() == n {
		r.turn = (r.turn + 1) % len(r.listed)
		r.current.Store(r.listed[r.turn])
	}
}

func (r *router) succeeded() {
	if r.trouble.Load() != nil {
		r.trouble.Store(nil)
	}
}

// moveTo makes n current. The caller holds mu.
func (r *router) moveTo(n *node) {
	if i := slices.Index(r.listed, n); i >= 0 {
		r.turn = i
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
