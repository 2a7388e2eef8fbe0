package client

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/idraft/idraft/ids"
)

// The rest between attempts for a lease doubles while they fail or do not help.
const (
	minLeaseRest = 10 * time.Millisecond
	maxLeaseRest = time.Second
	// maxAwaitedRest applies while callers wait.
	maxAwaitedRest = 100 * time.Millisecond
)

// keeper is the goroutine that keeps a generator in leases. It runs while there
// is one to renew or a caller who wants one.
type keeper struct {
	*generator
	// lastUsed is no earlier than the last call.
	lastUsed time.Time
	// landed is when the last attempt ended, and rest the least pause after it.
	landed time.Time
	rest   time.Duration
	// lost is the ID of a lease that the cluster will not renew.
	lost string
}

func (k *keeper) run() {
	life := k.client.life
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for !life.ended() {
		k.mu.Lock()
		now, held, awaited := time.Now(), k.minter.Lease(), k.wanted != nil
		if k.used {
			k.used, k.lastUsed = false, now
		}
		due := max(k.minter.RenewIn(), k.rest-now.Sub(k.landed))
		if awaited {
			due = min(k.rest, maxAwaitedRest) - now.Sub(k.landed)
		}
		switch {
		case k.closed, !awaited && held.ID == "":
			k.kept = false
			k.mu.Unlock()
			return
		case !awaited && now.Sub(k.lastUsed) > k.horizon:
			spent := k.drop()
			k.mu.Unlock()
			k.lessee.release(life.ctx, spent)
		case due > 0:
			k.mu.Unlock()
			timer.Reset(due)
			select {
			case <-timer.C:
			case <-k.wake:
			case <-life.ctx.Done():
			}
		default:
			if k.flying, k.wanted = k.wanted, nil; !awaited {
				k.flying = newFlight()
			}
			k.mu.Unlock()
			lease, err := k.attempt(held)
			for _, spent := range k.land(held, lease, err, awaited) {
				k.lessee.release(life.ctx, spent)
			}
		}
	}
}

// attempt renews held, or failing that acquires another lease. Minting goes on meanwhile.
func (k *keeper) attempt(held ids.Lease) (ids.Lease, error) {
	ctx := k.client.life.ctx
	if held.ID != "" && held.ID != k.lost {
		lease, err := k.lessee.renew(ctx, held)
		if !errors.Is(err, ids.ErrConflict) {
			return lease, err
		}
		k.lost = held.ID
	}
	if k.requestID == "" {
		k.requestID = rand.Text()
	}
	lease, err := k.lessee.acquire(ctx, k.requestID)
	if !errors.Is(err, ids.ErrUnavailable) {
		k.requestID = ""
	}
	return lease, err
}

// land adopts the outcome of an attempt and returns the leases to release.
func (k *keeper) land(held, lease ids.Lease, err error, awaited bool) (spent []spentLease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	fresh := err == nil && lease.ID != held.ID
	if k.closed {
		err = ErrClosed
	}
	if err == nil {
		if fresh {
			spent = append(spent, k.spent())
		}
		if err = k.minter.Adopt(lease); err != nil {
			// Renewing it would hold a worker in vain, and hide the error from later callers.
			k.minter.Drop()
		}
	}
	if fresh && err != nil {
		spent = append(spent, spentLease{Lease: lease, lastTick: -1})
	}

	if err == nil && !awaited && k.minter.RenewIn() > k.rest {
		k.rest = 0
	}
	k.landed, k.rest = time.Now(), min(max(2*k.rest, minLeaseRest), maxLeaseRest)
	if !errors.Is(err, ids.ErrUnavailable) {
		k.flying.refusal = err
	}
	close(k.flying.done)
	k.flying = nil
	return spent
}
