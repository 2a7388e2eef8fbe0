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

// The pause between attempts to get a lease doubles, from minLeaseBackoff to
// maxLeaseBackoff, while they fail or yield no usable lease.
const (
	minLeaseBackoff = 10 * time.Millisecond
	maxLeaseBackoff = time.Second
	// maxBackoffWhileWaiting is the longest pause while callers are waiting for a lease.
	maxBackoffWhileWaiting = 100 * time.Millisecond
)

// renewer is the goroutine that acquires, renews and releases the leases of one
// generator. It runs while there is a lease to renew or a caller that waits for
// one. Its own fields need no lock; mu is the generator's.
type renewer struct {
	*generator
	// lastUsed is when the renewer last found the generator's used flag set. It can
	// be later than the last call, which only delays the release of an idle lease.
	lastUsed time.Time
	// lastAttempt is when the last attempt ended, and backoff is the least pause
	// between that and the next.
	lastAttempt time.Time
	backoff     time.Duration
	// lostID is the ID of a lease that the cluster has refused to renew. Its
	// remaining ticks may still be used while another lease is being acquired.
	lostID string
}

// run keeps the generator supplied with a lease. An attempt is due when the minter
// wants its lease renewed, or when a caller is waiting, and in either case only
// after the backoff. It never holds mu during a call to the cluster.
func (r *renewer) run() {
	tasks := r.client.tasks
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for !tasks.stopped() {
		r.mu.Lock()
		now, held, callerWaiting := time.Now(), r.minter.Lease(), r.nextAttempt != nil
		if r.used {
			r.used, r.lastUsed = false, now
		}
		due := max(r.minter.RenewIn(), r.backoff-now.Sub(r.lastAttempt))
		if callerWaiting {
			due = min(r.backoff, maxBackoffWhileWaiting) - now.Sub(r.lastAttempt)
		}
		switch {
		case r.closed, !callerWaiting && held.ID == "":
			// There is nothing left to do. The next caller that needs a lease
			// starts a new renewer.
			r.renewerRunning = false
			r.mu.Unlock()
			return
		case !callerWaiting && now.Sub(r.lastUsed) > r.horizon:
			// No caller has come for a whole horizon, so free the worker for
			// others.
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
			// Begin an attempt. A routine renewal gets a future too, for callers
			// that run out of lease before it completes.
			r.inFlight, r.nextAttempt = r.nextAttempt, nil
			if !callerWaiting {
				r.inFlight = newFuture()
			}
			r.mu.Unlock()
			lease, err := r.attempt(held)
			for _, usage := range r.complete(held, lease, err, callerWaiting) {
				r.leases.release(tasks.ctx, usage)
			}
		}
	}
}

// attempt renews held. It acquires a new lease instead if there is none, or if the
// cluster refuses the renewal with ErrConflict. After any other error the lease is
// kept, and the next attempt renews it again. Callers go on minting on held meanwhile.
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
		// Granted or refused, so the next acquisition is a new request. If a refusal
		// hides a lease that an earlier attempt got, that lease expires unused.
		r.requestID = ""
	}
	return lease, err
}

// complete applies the outcome of an attempt, which is lease or err, and wakes the
// callers that wait for it. held is the lease from before the attempt, and
// callerWaiting says whether a caller had asked for the attempt.
//
// It returns the leases to release: the old one if a new one has replaced it, and
// the new one if it cannot be used, because the generator has closed or the minter
// rejects it.
func (r *renewer) complete(held, lease ids.Lease, err error, callerWaiting bool) (toRelease []leaseUsage) {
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
			// The minter keeps a lease that ends below the IDs already minted,
			// although it cannot mint on it. Renewing that lease would tie up a
			// worker for nothing, and would succeed, which would hide the error
			// from later callers.
			r.minter.Drop()
		}
	}
	if acquired && err != nil {
		toRelease = append(toRelease, leaseUsage{Lease: lease, lastTick: -1})
	}

	// Every attempt doubles the backoff, even one that succeeds, so that leases with
	// no usable tick cannot cause a busy loop. Only a routine renewal, after which the
	// next is not due at once, starts it again from the minimum.
	if err == nil && !callerWaiting && r.minter.RenewIn() > r.backoff {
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
	// releaseTimeout bounds the release of a lease, and with it [Client.Close].
	releaseTimeout = time.Second
	// maxHostBytes leaves room for the process ID in the 256 bytes of a holder's
	// name.
	maxHostBytes = 220
)

// leaseClient makes the lease RPCs of one sequence and checks their replies. The
// RPCs go through the failoverConn, so each is retried on other nodes until its
// timeout.
type leaseClient struct {
	service  idraftv1.IDServiceClient
	sequence string
	layout   ids.Layout
}

// leaseUsage is a lease on which nothing more will be minted, with the last tick
// that the generator used, or -1 for none. The worker's next holder may use the
// tick after it.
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

// release frees the worker of a lease, if there is a lease. It ignores errors,
// because a lease that is not released expires by itself.
func (l *leaseClient) release(ctx context.Context, usage leaseUsage) {
	if usage.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// lastTick counts all of the generator's leases, so it can lie beyond the end
	// of this one. Such a tick was used under an earlier lease.
	last := min(usage.lastTick, usage.Until-1)
	_, _ = l.service.ReleaseLease(ctx, &idraftv1.ReleaseLeaseRequest{
		Sequence: l.sequence, Worker: int64(usage.Worker), LeaseId: usage.ID, LastTick: new(int64(last)),
	})
}

// checkLease converts a lease from a reply. It refuses one that is incomplete, or
// whose worker or ticks do not fit the layout: its IDs would wrap around and
// collide with others.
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

// holderText returns the name under which operators see this process as a lease's
// holder. It keeps to the printable characters and the length that the cluster
// accepts.
func holderText(host string, pid int) string {
	host = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, host)
	return fmt.Sprintf("%.*s pid %d", maxHostBytes, host, pid)
}
