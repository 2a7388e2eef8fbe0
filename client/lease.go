package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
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

const (
	releaseTimeout = time.Second
	// maxHostBytes leaves room for the process ID in a holder's 256 bytes.
	maxHostBytes = 220
)

// lessee makes the lease calls of one sequence and checks their replies.
type lessee struct {
	service  idraftv1.IDServiceClient
	sequence string
	layout   ids.Layout
}

// spentLease is a lease on which nothing more will be minted.
type spentLease struct {
	ids.Lease
	lastTick ids.Tick
}

func newLessee(conn grpc.ClientConnInterface, d *ids.Definition) lessee {
	return lessee{service: idraftv1.NewIDServiceClient(conn), sequence: d.Name, layout: d.Snowflake.Layout}
}

func (l *lessee) acquire(ctx context.Context, requestID string) (ids.Lease, error) {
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
	return l.accept(reply.GetLease())
}

func (l *lessee) renew(ctx context.Context, held ids.Lease) (ids.Lease, error) {
	reply, err := l.service.RenewLease(ctx, &idraftv1.RenewLeaseRequest{Sequence: l.sequence, Worker: int64(held.Worker), LeaseId: held.ID})
	if err != nil {
		return ids.Lease{}, err
	}
	lease, err := l.accept(reply.GetLease())
	if err == nil && (lease.ID != held.ID || lease.Worker != held.Worker || lease.Until < held.Until) {
		return ids.Lease{}, badReply("the renewal of worker %d of sequence %q does not extend its lease", held.Worker, l.sequence)
	}
	return lease, err
}

// release is best effort: a lease that is not released runs out.
func (l *lessee) release(ctx context.Context, spent spentLease) {
	if spent.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// A tick past the lease's end was used under an earlier lease.
	last := min(spent.lastTick, spent.Until-1)
	_, _ = l.service.ReleaseLease(ctx, &idraftv1.ReleaseLeaseRequest{
		Sequence: l.sequence, Worker: int64(spent.Worker), LeaseId: spent.ID, LastTick: new(int64(last)),
	})
}

// accept refuses a lease outside the layout, whose IDs would wrap onto those of others.
func (l *lessee) accept(x *idraftv1.Lease) (ids.Lease, error) {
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
