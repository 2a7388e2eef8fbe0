package budget

import (
	"context"
	"runtime"
)

// Go's scheduler has no priorities. If thousands of goroutines with bulk work were ready to
// run, each of Raft's heartbeats would queue behind them all, and the leader would be
// deposed. So bulk work waits for a turn first, parked, where it delays nobody.

// bulkBytes is the claim from which a call is bulk work.
const bulkBytes = 64 << 10

// takeTurn returns once the goroutines that were ready to run have run. Only one caller at
// a time is among them, so bulk work keeps that queue short, and still uses idle cores.
// It stops waiting when ctx ends, since the caller's memory may then be counted no more.
func (b *Budget) takeTurn(ctx context.Context) {
	select {
	case b.turn <- struct{}{}:
		runtime.Gosched()
		<-b.turn
	case <-ctx.Done():
	}
}

// TakeTurn must come before each piece of bulk work that claims no memory.
func (c *Conn) TakeTurn(ctx context.Context) { c.budget.takeTurn(ctx) }
