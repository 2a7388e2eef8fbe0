package workload

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// note returns what req says for the ledger, if s has one.
func (s *sequence) note(req request) string {
	if !s.Ledger {
		return ""
	}
	return history.Note(req.key)
}

func (w *Workload) withLedger() []*sequence {
	return slices.DeleteFunc(slices.Clone(w.sequences), func(s *sequence) bool { return !s.Ledger })
}

// voidAtRandom starts a caller that voids the first number of answered requests, and then sends
// their keys again.
func (w *Workload) voidAtRandom(ctx context.Context) {
	w.repeat(lightPace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, randomTimeout(random))
		defer cancel()
		s, c := anyOf(random, w.withLedger()), anyOf(random, w.stubs)
		req, ok := s.requests.anyAnswered(random)
		if !ok || req.first == 0 || req.key%3 != 0 { // most numbers must stand, to test their retries
			return
		}
		op := history.Op{Call: history.Void, Client: c.index, Sequence: s.index, Key: req.key, Scope: req.scope, Period: req.series.Period, First: req.first}
		_ = w.record(op, func(*history.Op) error {
			_, err := idraftv1.NewIDServiceClient(c.Conn()).Void(ctx, &idraftv1.VoidRequest{
				Sequence: s.Name, Id: s.formatter.Text(req.series, req.first), Reason: history.Reason(req.key),
			})
			if errors.Is(err, ids.ErrNotFound) && w.cfg.losesHistory() {
				return unknown("the row may have been lost")
			}
			return err
		})
		_ = w.draw(ctx, issueViaStub(anyOf(random, w.stubs)), s, req)
	})
}

// ListLedgers returns the ledgers that it can list within longTimeout. Call it after
// [Workload.Finish].
func (w *Workload) ListLedgers(ctx context.Context) (ledgers []history.Ledger) {
	ctx, cancel := context.WithTimeout(ctx, longTimeout)
	defer cancel()
	for _, s := range w.withLedger() {
		rows, err := w.listLedger(ctx, s)
		for err != nil && clock.Sleep(ctx, 50*time.Millisecond) {
			rows, err = w.listLedger(ctx, s)
		}
		if err == nil {
			ledgers = append(ledgers, history.Ledger{Sequence: s.index, Rows: rows})
		}
	}
	return ledgers
}

func (w *Workload) listLedger(ctx context.Context, s *sequence) (rows []history.Row, _ error) {
	stream, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).ListLedger(ctx, &idraftv1.ListLedgerRequest{Name: s.Name})
	for err == nil {
		var part *idraftv1.ListLedgerResponse
		part, err = stream.Recv()
		for _, row := range part.GetRows() {
			period, err := parsePeriod(row.GetPeriod())
			if err != nil {
				return nil, err
			}
			rows = append(rows, history.Row{
				Scope: row.GetScope(), Period: period, Number: row.GetNumber(), Skipped: row.GetSkipped(),
				Key: row.GetKey(), Note: row.GetNote(), Reason: row.GetVoid().GetReason(),
			})
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return rows, nil
}
