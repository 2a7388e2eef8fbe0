package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The rest between attempts for a lease doubles while they fail or do not help.
const (
	minLeaseBackoff = 10 * time.Millisecond
	maxLeaseBackoff = time.Second
	// maxAwaitedRest applies while callers wait.
	maxAwaitedBackoff = 100 * time.Millisecond
)

// keeper is the goroutine that keeps a generator in leases. It runs while there
// is one to renew or a caller who wants one.
type renewer struct {
	*generator
	// lastUsed is no earlier than the last call.
	lastUsed time.Time
	// landed is when the last attempt ended, and rest the least pause after it.
	lastAttempt time.Time
	backoff     time.Duration
	// lost is the ID of a lease that the cluster will not renew.
	lostID string
}

func (r *renewer) run() {
	tasks := r.client.tasks
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for !tasks.stopped() {
		r.mu.Lock()
		now, held, awaited := time.Now(), r.minter.Lease(), r.requested != nil
		if r.used {
			r.used, r.lastUsed = false, now
		}
		due := max(r.minter.RenewIn(), r.backoff-now.Sub(r.lastAttempt))
		if awaited {
			due = min(r.backoff, maxAwaitedBackoff) - now.Sub(r.lastAttempt)
		}
		switch {
		case r.closed, !awaited && held.ID == "":
			r.renewerRunning = false
			r.mu.Unlock()
			return
		case !awaited && now.Sub(r.lastUsed) > r.horizon:
			usage := r.drop()
			r.mu.Unlock()
			r.leases.release(tasks.ctx, usage)
		case due > 0:
			r.mu.Unlock()
			timer.Reset(due)
			select {
			case <-timer.C:
			case <-r.wake:
			case <-tasks.ctx.Done():
			}
		default:
			if r.inFlight, r.requested = r.requested, nil; !awaited {
				r.inFlight = newFuture()
			}
			r.mu.Unlock()
			lease, err := r.attempt(held)
			for _, usage := range r.complete(held, lease, err, awaited) {
				r.leases.release(tasks.ctx, usage)
			}
		}
	}
}

// attempt renews held, or failing that acquires another lease. Minting goes on meanwhile.
func (r *renewer) attempt(held ids.Lease) (ids.Lease, error) {
	ctx := r.client.tasks.ctx
	if held.ID != "" && held.ID != r.lostID {
		lease, err := r.leases.renew(ctx, held)
		if !errors.Is(err, ids.ErrConflict) {
			return lease, err
		}
		r.lostID = held.ID
	}
	if r.requestID == "" {
		r.requestID = rand.Text()
	}
	lease, err := r.leases.acquire(ctx, r.requestID)
	if !errors.Is(err, ids.ErrUnavailable) {
		r.requestID = ""
	}
	return lease, err
}

// land adopts the outcome of an attempt and returns the leases to release.
func (r *renewer) complete(held, lease ids.Lease, err error, awaited bool) (toRelease []leaseUsage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	acquired := err == nil && lease.ID != held.ID
	if r.closed {
		err = ErrClosed
	}
	if err == nil {
		if acquired {
			toRelease = append(toRelease, r.usage())
		}
		if err = r.minter.Adopt(lease); err != nil {
			// Renewing it would hold a worker in vain, and hide the error from later callers.
			r.minter.Drop()
		}
	}
	if acquired && err != nil {
		toRelease = append(toRelease, leaseUsage{Lease: lease, lastTick: -1})
	}

	if err == nil && !awaited && r.minter.RenewIn() > r.backoff {
		r.backoff = 0
	}
	r.lastAttempt, r.backoff = time.Now(), min(max(2*r.backoff, minLeaseBackoff), maxLeaseBackoff)
	if !errors.Is(err, ids.ErrUnavailable) {
		r.inFlight.refusal = err
	}
	close(r.inFlight.done)
	r.inFlight = nil
	return toRelease
}

const (
	releaseTimeout = time.Second
	// maxHostBytes leaves room for the process ID in a holder's 256 bytes.
	maxHostBytes = 220
)

// lessee makes the lease calls of one sequence and checks their replies.
type leaseClient struct {
	service  idraftv1.IDServiceClient
	sequence string
	layout   ids.Layout
}

// spentLease is a lease on which nothing more will be minted.
type leaseUsage struct {
	ids.Lease
	lastTick ids.Tick
}

func (l *leaseClient) acquire(ctx context.Context, requestID string) (ids.Lease, error) {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown host"
	}
	reply, err := l.service.AcquireLease(ctx, &idraftv1.AcquireLeaseRequest{
		Sequence: l.sequence, Holder: holderText(host, os.Getpid()), RequestId: requestID,
	})
	if err != nil {
		return ids.Lease{}, err
	}
	return l.checkLease(reply.GetLease())
}

func (l *leaseClient) renew(ctx context.Context, held ids.Lease) (ids.Lease, error) {
	reply, err := l.service.RenewLease(ctx, &idraftv1.RenewLeaseRequest{Sequence: l.sequence, Worker: int64(held.Worker), LeaseId: held.ID})
	if err != nil {
		return ids.Lease{}, err
	}
	lease, err := l.checkLease(reply.GetLease())
	if err == nil && (lease.ID != held.ID || lease.Worker != held.Worker || lease.Until < held.Until) {
		return ids.Lease{}, badReply("the renewal of worker %d of sequence %q does not extend its lease", held.Worker, l.sequence)
	}
	return lease, err
}

// release is best effort: a lease that is not released runs out.
func (l *leaseClient) release(ctx context.Context, usage leaseUsage) {
	if usage.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// A tick past the lease's end was used under an earlier lease.
	last := min(usage.lastTick, usage.Until-1)
	_, _ = l.service.ReleaseLease(ctx, &idraftv1.ReleaseLeaseRequest{
		Sequence: l.sequence, Worker: int64(usage.Worker), LeaseId: usage.ID, LastTick: new(int64(last)),
	})
}

// accept refuses a lease outside the layout, whose IDs would wrap onto those of others.
func (l *leaseClient) checkLease(x *idraftv1.Lease) (ids.Lease, error) {
	switch lease := x.AsLease(); {
	case lease.ID == "" || !x.GetClusterTime().IsValid():
		return ids.Lease{}, badReply("a lease of sequence %q lacks its identity or time", l.sequence)
	case lease.Worker < 0 || lease.Worker >= l.layout.Workers() || lease.From < 0 || lease.From >= lease.Until || lease.Until > l.layout.Ticks():
		return ids.Lease{}, badReply("a lease of worker %d, ticks %d to %d, does not fit the layout of sequence %q",
			lease.Worker, lease.From, lease.Until, l.sequence)
	default:
		return lease, nil
	}
}

// holderText names this process to operators, in text that the cluster admits.
func holderText(host string, pid int) string {
	host = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, host)
	return fmt.Sprintf("%.*s pid %d", maxHostBytes, host, pid)
}
