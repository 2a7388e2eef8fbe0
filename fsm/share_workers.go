package fsm

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
)

// Tag marks the ID or the request of an [Acquire] as the owner's. The owner of a lease is in its
// ID, and not in a field of its own, so that members of every release keep it. A lease from
// before shares bind is then counted, and ends with its token, like any other.
func (o Owner) Tag(text string) string {
	if o == "" || text == "" {
		return text
	}
	return string(o) + "." + text
}

// ownerOfLease undoes [Owner.Tag]. The random part of a lease's ID has no dot.
func ownerOfLease(id string) Owner {
	if owner, _, tagged := strings.Cut(id, "."); tagged {
		return Owner(owner)
	}
	return ""
}

// owner returns who has the worker's lease, or else who released it.
func (w *worker) owner() Owner {
	if w.lease.id == "" {
		return w.releasedBy
	}
	return ownerOfLease(w.lease.id)
}

// census counts the workers of one sequence at one tick, for one owner.
type census struct {
	// own and others count the workers that are not free.
	own, others int64
	// lapsed counts the owner's leases that have run out but could still be renewed, and reusable
	// is the first of their workers that can be leased now.
	lapsed   int64
	reusable *worker
	// freeSoon is whether the owner has released a worker that is free within shortWait.
	freeSoon bool
	// repeated is whether the request has a lease already.
	repeated bool
}

func (t *txn) takeCensus(s *Sequence, owner Owner, request string, at Millis) (c census) {
	layout := s.Snowflake.Layout
	now, soon := layout.TickAt(at.Time()), layout.TickAt(at.Time().Add(shortWait))
	// Only a cluster time that was wrongly ahead can have put a worker past this, perhaps for years.
	// That is not its owner's doing, and does not count against its share.
	reach := layout.TickAt(at.Time().Add(s.longestHorizon + shortWait))
	for w := range t.workers(s.Name, s.Snowflake.FirstWorker) {
		if w.number > s.Snowflake.LastWorker {
			break
		}
		c.repeated = c.repeated || request != "" && w.lease.request == request
		switch busy, own := w.firstUnused() > now, w.owner() == owner && w.firstUnused() <= reach; {
		case busy && own:
			c.own++
			c.freeSoon = c.freeSoon || w.lease.id == "" && w.mark <= max(soon, now+1)
		case busy:
			c.others++
		case own && w.lease.id != "":
			if c.lapsed++; c.reusable == nil && t.meta.Archive.covers(layout, &w, at) {
				c.reusable = new(w)
			}
		}
	}
	return c
}

// usableWorkers returns how many workers s can have in use.
func (t *txn) usableWorkers(s *Sequence) int64 {
	return min(int64(s.Snowflake.LastWorker-s.Snowflake.FirstWorker), int64(t.limits.workersPerSequence)-1) + 1
}

// minSharedWorkers is the fewest usable workers to which a default share applies. A smaller range
// is usually cut to the size of one fleet, which needs all of it.
const minSharedWorkers = 64

// pickWithinShare is pickWorker, held to the share of the new lease's owner.
//
// Invariant: an owner gains a lease only while its leases, lapsed ones included, are fewer than its
// share. Otherwise the new one replaces a lapsed one. So it cannot pass its share by letting leases
// run out and renewing them later, and neither a renewal nor a retry need be counted.
func (t *txn) pickWithinShare(s *Sequence, cmd *Acquire) (worker, error) {
	owner := ownerOfLease(cmd.ID)
	if owner == "" || !t.meta.SharesBind() {
		return t.pickWorker(s, cmd.Request, cmd.Now)
	}
	token, found := t.tokenOf(owner)
	if !found {
		return worker{}, errRevoked
	}
	c := t.takeCensus(s, owner, cmd.Request, cmd.Now)
	usable := t.usableWorkers(s)
	left := usable - c.others
	allowed := token.Shares.Workers.allowed(left, token.Role == RoleAdmin || usable < minSharedWorkers)
	switch {
	case c.repeated, c.own+c.lapsed < allowed, c.own >= left: // in the last case none is free, which pickWorker explains
		return t.pickWorker(s, cmd.Request, cmd.Now)
	case c.own < allowed && c.reusable != nil:
		return *c.reusable, nil
	case c.own < allowed: // the lapsed leases have reached their ceilings, and cannot be renewed
		return t.pickWorker(s, cmd.Request, cmd.Now)
	case c.own == allowed && c.freeSoon:
		return worker{}, ids.ErrUnavailable.Errorf("the share of workers of sequence %q has no room yet: one has just been released", s.Name)
	}
	return worker{}, errShare(&token, token.Shares.Workers, allowed, fmt.Sprintf("workers of sequence %q", s.Name), "release one", "--max-workers")
}

// WorkersRunShort reports whether a default share could refuse one of that many more leases.
func (f *FSM) WorkersRunShort(name string, now Millis, more int64) (short bool) {
	_ = f.view(func(t *txn) { // a fault stops the node
		if s, err := t.snowflake(name, now); err == nil {
			c, usable := t.takeCensus(&s, "", "", now), t.usableWorkers(&s)
			short = usable >= minSharedWorkers && c.own+c.others+more > defaultShare(usable)
		}
	})
	return short
}

// CheckRenewal refuses to renew a lease whose token has been revoked, whoever asks. It also refuses
// the leases that lie beyond a share which an admin has lowered: those of the highest workers.
//
// The leader calls it before it proposes cmd, so it needs no command version. Uniqueness does not
// depend on it. Nor does it end the lease: the holder may mint until then without asking anyone, so
// the worker is not free any earlier.
func (f *FSM) CheckRenewal(cmd *Renew) (err error) {
	owner := ownerOfLease(cmd.ID)
	if owner == "" {
		return nil
	}
	fault := f.view(func(t *txn) {
		token, found := t.tokenOf(owner)
		if !found {
			err = ids.ErrConflict.Errorf("the lease on worker %d of sequence %q was taken with a token that has been revoked: acquire a new one", cmd.Worker, cmd.Name)
		} else if share := token.Shares.Workers; share.Set && t.holdsBelow(cmd, owner, share.Max) {
			err = ids.ErrConflict.Errorf("the lease on worker %d of sequence %q lies beyond the share of %q, which is now %d workers", cmd.Worker, cmd.Name, token.Name, share.Max)
		}
	})
	if fault != nil {
		return fault
	}
	return err
}

// holdsBelow reports whether owner has n or more running leases on workers below that of cmd.
func (t *txn) holdsBelow(cmd *Renew, owner Owner, n int64) bool {
	s, err := t.snowflake(cmd.Name, cmd.Now)
	if err != nil || int64(cmd.Worker-s.Snowflake.FirstWorker) < n {
		return false
	}
	now := s.Snowflake.Layout.TickAt(cmd.Now.Time())
	for w := range t.workers(s.Name, s.Snowflake.FirstWorker) {
		if n == 0 || w.number >= cmd.Worker {
			break
		}
		if w.lease.until > now && w.owner() == owner {
			n--
		}
	}
	return n == 0
}

// Holding returns how many workers of all sequences an owner keeps from others at that time, and
// when the last of them is free.
func (f *FSM) Holding(owner Owner, now time.Time) (workers int64, until time.Time, err error) {
	err = f.view(func(t *txn) {
		var s Sequence
		for key, stored := range t.scan([]byte{tableWorker}, []byte{tableWorker}) {
			var w worker
			if !t.decodeRecord(key, stored, &w) || w.owner() != owner {
				continue
			}
			if name, _, _ := bytes.Cut(key[1:], []byte{0}); string(name) != s.Name {
				s = Sequence{}
				t.get(sequenceKey(string(name)), &s)
			}
			if s.Kind != ids.Snowflake || s.deleted {
				continue
			}
			if free := s.Snowflake.Layout.Time(w.firstUnused()); free.After(now) {
				if workers++; free.After(until) {
					until = free
				}
			}
		}
	})
	return workers, until, err
}
