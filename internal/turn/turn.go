// Package turn provides a lock for code that holds it while waiting for a disk or the
// network.
//
// The simulation runs under testing/synctest, whose virtual time advances only when every
// goroutine is durably blocked. A goroutine that waits for a [sync.Mutex] does not count as
// that, so time would stop and the holder's own wait would never end. A goroutine that waits
// for a channel does count, so this lock is a channel.
package turn

// Lock is a mutual exclusion lock. Make it with [New].
type Lock chan struct{}

// New returns a Lock that nobody holds.
func New() Lock { return make(Lock, 1) }

// Lock waits for the lock.
func (l Lock) Lock() { l <- struct{}{} }

// Unlock releases the lock.
func (l Lock) Unlock() { <-l }
