package rig

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// StallDisks makes the writes of the nodes' running processes wait, as under fsfreeze,
// until the given time has passed. The function returned tells whether one has obeyed.
//
// A real freeze would outlive a harness that is killed, and so would its processes.
func (c *Cluster) StallDisks(nodes []*Node, lasting time.Duration) (took func() bool) {
	var obeyed []func() bool
	for _, n := range nodes {
		n.mu.Lock()
		if p := n.process; p.alive() {
			turn := p.send(order{Skew: n.skew, StallUntil: time.Now().Add(lasting)})
			obeyed = append(obeyed, func() bool { return p.obeyed.Load() >= turn })
		}
		n.mu.Unlock()
	}
	return func() bool { return slices.ContainsFunc(obeyed, func(has func() bool) bool { return has() }) }
}

// stallingDisk is a child's real disk, with a wait before each write.
type stallingDisk struct {
	// stopping ends a stall, so that SIGTERM still gives a clean exit.
	stopping context.Context
	until    atomic.Pointer[time.Time]
}

func (d *stallingDisk) Write(write func() error) error {
	if until := d.until.Load(); until != nil && time.Now().Before(*until) {
		select {
		case <-time.After(time.Until(*until)):
		case <-d.stopping.Done():
		}
	}
	return write()
}

func (*stallingDisk) Simulated() bool { return false }
