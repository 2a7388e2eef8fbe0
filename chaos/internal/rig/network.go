package rig

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Flow is one direction of a connection between two nodes.
type Flow struct {
	From, To string
	// Reply is whether To opened the connection.
	Reply bool
}

// Rule disturbs the flows that it matches. With neither Reset nor Delay it is a
// black hole, whose bytes arrive after it is lifted, as TCP would resend them.
type Rule struct {
	Match func(Flow) bool
	Reset bool
	Delay time.Duration
}

type imposed struct {
	Rule
	hit    atomic.Bool
	lifted chan struct{}
}

// network is the proxies of a cluster and the rules that they follow.
type network struct {
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	rules []*imposed
}

func newNetwork() *network {
	ctx, cancel := context.WithCancel(context.Background())
	return &network{ctx: ctx, cancel: cancel}
}

// Impose applies a rule to the traffic between nodes until lift is called, which
// reports whether any traffic met it.
func (c *Cluster) Impose(rule Rule) (lift func() (hit bool)) { return c.network.impose(rule) }

func (n *network) impose(rule Rule) func() bool {
	r := &imposed{Rule: rule, lifted: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rules = append(n.rules, r)
	return func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.rules = slices.DeleteFunc(n.rules, func(other *imposed) bool { return other == r })
		close(r.lifted)
		return r.hit.Load()
	}
}

// verdict is what all rules together do to a flow.
type verdict struct {
	reset bool
	delay time.Duration
	// hole, unless nil, is closed when one black hole in the way is lifted.
	hole <-chan struct{}
}

func (n *network) judge(flow Flow) (v verdict) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.rules {
		if !r.Match(flow) {
			continue
		}
		r.hit.Store(true)
		switch {
		case r.Reset:
			v.reset = true
		case r.Delay > 0:
			v.delay += r.Delay
		default:
			v.hole = r.lifted
		}
	}
	return v
}

func (n *network) close() {
	n.cancel()
	n.workers.Wait()
}
