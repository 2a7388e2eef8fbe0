package client

import (
	"cmp"
	"context"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Void marks an ID of a sequence that keeps a ledger as void, and returns its row. The ID is
// never issued again, and its request key is refused from then on. Repeating the call is
// harmless: the row keeps its first reason.
//
// id is in its text form. The handle's scope and date say what the ID does not show. Unless
// the client's token is an admin's, it must be the one that took the ID.
func (s *Sequence) Void(ctx context.Context, id, reason string) (ids.LedgerRow, error) {
	if err := cmp.Or(s.checkLedgerID(id), ids.CheckReason(reason)); err != nil {
		return ids.LedgerRow{}, err
	}
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Void(ctx, &idraftv1.VoidRequest{
		Sequence: s.name, Series: idraftv1.NewSeriesChoice(s.scope, s.date), Id: id, Reason: reason,
	})
	if err != nil {
		return ids.LedgerRow{}, err
	}
	return reply.GetRow().AsLedgerRow(), nil
}

// LedgerByID returns the ledger's row for an ID in its text form, or fails with
// [ids.ErrNotFound]. An ID that shows no period has a row for each period that issued it,
// oldest first, unless the handle has a date. Unless the client's token is an admin's, it
// finds only the IDs that it took.
func (s *Sequence) LedgerByID(ctx context.Context, id string) ([]ids.LedgerRow, error) {
	if err := s.checkLedgerID(id); err != nil {
		return nil, err
	}
	return s.lookupLedger(ctx, &idraftv1.LookupLedgerRequest{By: &idraftv1.LookupLedgerRequest_Id{Id: id}})
}

// LedgerByKey returns the ledger's rows for the IDs that were issued under a request key in
// the handle's scope. A key with more than 1,000 IDs is refused. It is otherwise like
// [Sequence.LedgerByID].
func (s *Sequence) LedgerByKey(ctx context.Context, key string) ([]ids.LedgerRow, error) {
	if err := cmp.Or(s.checkLedgerNames(), ids.CheckKey(key)); err != nil {
		return nil, err
	}
	return s.lookupLedger(ctx, &idraftv1.LookupLedgerRequest{By: &idraftv1.LookupLedgerRequest_Key{Key: key}})
}

func (s *Sequence) lookupLedger(ctx context.Context, request *idraftv1.LookupLedgerRequest) ([]ids.LedgerRow, error) {
	request.Sequence, request.Series = s.name, idraftv1.NewSeriesChoice(s.scope, s.date)
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).LookupLedger(ctx, request)
	if err != nil {
		return nil, err
	}
	rows := make([]ids.LedgerRow, len(reply.GetRows()))
	for i, row := range reply.GetRows() {
		rows[i] = row.AsLedgerRow()
	}
	return rows, nil
}

func (s *Sequence) checkLedgerID(id string) error {
	if id == "" || !utf8.ValidString(id) {
		return ids.ErrInvalid.Errorf("%.80q is no ID", id)
	}
	return s.checkLedgerNames()
}

// checkLedgerNames refuses text that a message cannot carry. The cluster checks the rest:
// the definition is not fetched, since a deleted sequence has none and still has its ledger.
func (s *Sequence) checkLedgerNames() error {
	if !utf8.ValidString(s.scope) {
		return ids.ErrInvalid.Errorf("the scope %.80q is not valid UTF-8", s.scope)
	}
	return ids.CheckName(s.name)
}
