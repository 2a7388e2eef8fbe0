package fsm

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/idraft/idraft/ids"
)

// worker is one worker number of a Snowflake sequence. No tick below mark is
// ever leased again, and a lease lies at or above it.
type worker struct {
	number ids.Worker
	mark   ids.Tick
	// lease has no id if there is none. One that has run out stays until it is
	// replaced, and may still be renewed.
	lease lease
}

type lease struct {
	id, request, holder string
	from, until         ids.Tick
	length              time.Duration
}

func (w *worker) fields(c *codec) {
	number(c, &w.number)
	number(c, &w.mark)
	text(c, &w.lease.id)
	text(c, &w.lease.request)
	text(c, &w.lease.holder)
	number(c, &w.lease.from)
	number(c, &w.lease.until)
	number(c, &w.lease.length)
}

// unused returns the first tick that nobody can have used.
func (w *worker) unused() ids.Tick { return max(w.mark, w.lease.until) }

func workerKey(name string, w ids.Worker) []byte {
	return binary.BigEndian.AppendUint64(keyPrefix(tableWorker, name), uint64(w))
}

// workers yields, in order, the workers from first on that have ever been leased.
func (t *txn) workers(name string, first ids.Worker) iter.Seq[worker] {
	return func(yield func(worker) bool) {
		for key, sealed := range t.scan(keyPrefix(tableWorker, name), workerKey(name, first)) {
			var w worker
			if !t.unpack(key, sealed, &w) || !yield(w) {
				return
			}
		}
	}
}

// LeaseStatus is a lease as operators see it.
type LeaseStatus struct {
	Worker      ids.Worker
	Holder      string
	From, Until time.Time
}

// Leases returns up to limit leases of a Snowflake sequence that last past now.
func (f *FSM) Leases(s Sequence, now time.Time, limit int) (leases []LeaseStatus, err error) {
	layout := s.Snowflake.Layout
	err = f.view(func(t *txn) {
		for w := range t.workers(s.Name, 0) {
			if until := layout.Time(w.lease.until); w.lease.id != "" && until.After(now) && len(leases) < limit {
				leases = append(leases, LeaseStatus{Worker: w.number, Holder: w.lease.holder, From: layout.Time(w.lease.from), Until: until})
			}
		}
	})
	return leases, err
}
