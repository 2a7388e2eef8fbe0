package rig

import (
	"context"
	"errors"

	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/internal/poll"
)

// SetStoreFault puts a fault between every node and the store of its archive, in place of
// any earlier one. It holds for later processes too, and has taken effect on the running
// ones when SetStoreFault returns.
func (c *Cluster) SetStoreFault(ctx context.Context, fault storelink.Fault) error {
	for _, n := range c.Nodes() {
		n.mu.Lock()
		n.storeFault = fault
		p, number := n.child, int64(0)
		if p.alive() {
			number = p.send(command{Skew: n.skew, StoreFault: &fault})
		}
		n.mu.Unlock()
		err := poll.Until(ctx, startStopTimeout, "a fault of the store on "+n.Name(), func() error {
			if p.alive() && p.acked.Load() < number {
				return errors.New("the node has not acknowledged it")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
