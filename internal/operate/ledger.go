package operate

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ListLedger calls visit with each batch of a ledger's rows, and never with an empty one.
// timeout bounds the search for a node that answers, and each silence of that node, but not
// a listing that is making progress. If an error comes after a visit, the listing is incomplete.
func ListLedger(ctx context.Context, admin idraftv1.AdminServiceClient, request *idraftv1.ListLedgerRequest, timeout time.Duration,
	visit func([]*idraftv1.LedgerRow) error,
) error {
	search, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		// A stream does not fail over by itself.
		if err := findLedgerNode(search, admin, request.GetName()); err != nil {
			return err
		}
		begun := false
		err := streamLedger(ctx, admin, request, timeout, func(rows []*idraftv1.LedgerRow) error {
			begun = true
			return visit(rows)
		})
		if begun || !errors.Is(err, ids.ErrUnavailable) {
			return err
		}
		select {
		case <-time.After(roundPause):
		case <-search.Done():
			return err
		}
	}
}

// findLedgerNode moves the client to a node that answers. Any answer will do, since even a
// deleted sequence has its ledger.
func findLedgerNode(ctx context.Context, admin idraftv1.AdminServiceClient, name string) error {
	if _, err := admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name}); errors.Is(err, ids.ErrUnavailable) {
		return err
	}
	return nil
}

// ledgerScanTime is long enough for the client's attempts to grow to the seconds that a node
// takes to read the largest ledger.
const ledgerScanTime = time.Minute

// TrimLedger makes one call of a trim or of its count. timeout bounds the search for a node
// that answers. The call gets longer, since it may read the whole ledger.
func TrimLedger(ctx context.Context, admin idraftv1.AdminServiceClient, request *idraftv1.TrimLedgerRequest, timeout time.Duration) (*idraftv1.TrimLedgerResponse, error) {
	search, cancelSearch := context.WithTimeout(ctx, timeout)
	defer cancelSearch()
	if err := findLedgerNode(search, admin, request.GetName()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, max(timeout, ledgerScanTime))
	defer cancel()
	return admin.TrimLedger(ctx, request)
}

func streamLedger(ctx context.Context, admin idraftv1.AdminServiceClient, request *idraftv1.ListLedgerRequest, idleTimeout time.Duration,
	visit func([]*idraftv1.LedgerRow) error,
) error {
	w := newIdleWatchdog(ctx, idleTimeout)
	defer w.stop()
	stream, err := admin.ListLedger(w.ctx, request)
	if err != nil {
		return w.cause(err)
	}
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return w.cause(err)
		}
		w.timer.Stop() // a slow reader must not count against the node
		if len(batch.GetRows()) > 0 {
			if err := visit(batch.GetRows()); err != nil {
				return err
			}
		}
		w.reset()
	}
}
