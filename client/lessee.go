package client

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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
