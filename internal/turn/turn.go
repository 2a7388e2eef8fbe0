// Package turn has a lock for code that waits on a disk or the network while it
// holds one. A goroutine that waits for a [sync.Mutex] stops the virtual time of
// testing/synctest, so the holder's own wait would never end in the simulation.
package turn

// Lock admits one holder at a time. Make it with [New].
type Lock chan struct{}

// New returns a Lock that nobody holds.
func New() Lock { return make(Lock, 1) }

// Lock waits for the lock.
func (l Lock) Lock() { l <- struct{}{} }

// Unlock releases it.
func (l Lock) Unlock() { <-l }
