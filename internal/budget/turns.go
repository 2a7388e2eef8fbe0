package budget

import "runtime"

// Go's scheduler has no priorities. If thousands of goroutines with bulk work were ready to
// run, each of Raft's heartbeats would queue behind them all, and the leader would be
// deposed. So bulk work waits for a turn first, parked, where it delays nobody.

// BulkBytes is the size from which a call is bulk work.
const BulkBytes = 64 << 10

// takeTurn returns once the goroutines that were ready to run have run. Only one caller at
// a time is among them, so bulk work keeps that queue short, and still uses idle cores.
// It stops waiting when done is closed, since the caller's memory may then be counted no more.
func (b *Budget) takeTurn(done <-chan struct{}) {
	select {
	case b.turn <- struct{}{}:
		runtime.Gosched()
		<-b.turn
	case <-done:
	}
}

// TakeTurn must come before each piece of bulk work that claims no memory.
func (c *Conn) TakeTurn() { c.budget.takeTurn(c.done) }
