package rpc

import (
	"cmp"
	"context"
	"slices"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/calendar"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// rowsPerMessage bounds a message of ListLedger, and the transaction that reads it.
	rowsPerMessage = 256
	// bytesPerRow is the memory that a row with the longest texts takes until it is sent.
	bytesPerRow = 4 << 10
	// maxScans bounds the ledgers that a node lists or counts at once.
	maxScans = 16
	// maxIDBytes is longer than any ID.
	maxIDBytes = 1024
)

// errNotOwn refuses what would let one caller without a token read or void the numbers of another.
// They cannot be told apart, and gapless IDs are easy to guess.
var errNotOwn = ids.ErrDenied.Errorf("a caller without a token may only look a number up by its request key: to void one, or to look it up by its ID, use a token")

func checkID(id string) error {
	if id == "" || len(id) > maxIDBytes {
		return ids.ErrInvalid.Errorf("an ID is from 1 to %d bytes long, not %d", maxIDBytes, len(id))
	}
	return nil
}

// checkCaller refuses a caller that may not name a number by its ID, if byID is set. It runs on
// the leader, which has the last word on whether tokens are required; see uncheckedHeader.
func (r *router) checkCaller(ctx context.Context, byID bool) error {
	switch token := alloc.CallerOf(ctx).Token; {
	case token == auth.Anyone && r.node.TokensRequired():
		return errAdminTokenMissing
	case token == fsm.AnonymousName && byID:
		return errNotOwn
	}
	return nil
}

func (s *idService) LookupLedger(ctx context.Context, req *idraftv1.LookupLedgerRequest) (*idraftv1.LookupLedgerResponse, error) {
	find, what, whatErr := (*alloc.Leader).RowsOfID, req.GetId(), checkID(req.GetId())
	switch req.GetBy().(type) {
	case *idraftv1.LookupLedgerRequest_Key:
		find, what, whatErr = (*alloc.Leader).RowsOfKey, req.GetKey(), ids.CheckKey(req.GetKey())
	case nil:
		whatErr = ids.ErrInvalid.Errorf("give the ID or the request key to look for")
	}
	if err := cmp.Or(ids.CheckName(req.GetSequence()), whatErr, s.requireIf(true, fsm.LedgerFeature)); err != nil {
		return nil, err
	}
	resp, err := onLeader(ctx, s.router, idraftv1.IDService_LookupLedger_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.LookupLedgerResponse, error) {
			if err := s.checkCaller(ctx, req.GetId() != ""); err != nil {
				return nil, err
			}
			choice, err := parseLedgerChoice(ctx, leader, req.GetSequence(), req.GetSeries())
			if err != nil {
				return nil, err
			}
			rows, err := find(leader, ctx, req.GetSequence(), choice, what)
			return &idraftv1.LookupLedgerResponse{Rows: formatRows(rows)}, err
		})
	// How many rows there are is known only now. A lookup takes no ID, so a late refusal loses nothing.
	if claim := budget.ClaimOf(ctx); err == nil && claim != nil {
		err = claim.Cover(ctx, int64(len(resp.GetRows()))*bytesPerRow, budget.TokenHolder)
	}
	return resp, err
}

// parseLedgerChoice is parseChoice for a date that may be a year or a month. Callers cannot turn
// that into a day themselves, since a deleted sequence has a ledger and tells them no definition.
func parseLedgerChoice(ctx context.Context, leader *alloc.Leader, name string, m *idraftv1.SeriesChoice) (alloc.Choice, error) {
	choice, err := parseChoice(m)
	if err == nil {
		return choice, nil
	}
	ledger, err := leader.Ledger(ctx, name)
	if err == nil {
		choice.Date, err = ledger.ParsePeriod(m.GetDate())
	}
	return choice, err
}

func formatRows(rows []ids.LedgerRow) []*idraftv1.LedgerRow {
	messages := make([]*idraftv1.LedgerRow, len(rows))
	for i, row := range rows {
		messages[i] = idraftv1.NewLedgerRow(row)
	}
	return messages
}

func (s *idService) Void(ctx context.Context, req *idraftv1.VoidRequest) (*idraftv1.VoidResponse, error) {
	err := cmp.Or(ids.CheckName(req.GetSequence()), checkID(req.GetId()), ids.CheckReason(req.GetReason()), s.requireIf(true, fsm.LedgerFeature))
	if err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Void_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.VoidResponse, error) {
			if err := s.checkCaller(ctx, true); err != nil {
				return nil, err
			}
			row, err := voidID(ctx, leader, req)
			return &idraftv1.VoidResponse{Row: idraftv1.NewLedgerRow(row)}, err
		})
}

// voidID returns a row that is void, or else an error.
func voidID(ctx context.Context, leader *alloc.Leader, req *idraftv1.VoidRequest) (ids.LedgerRow, error) {
	choice, err := parseLedgerChoice(ctx, leader, req.GetSequence(), req.GetSeries())
	if err != nil {
		return ids.LedgerRow{}, err
	}
	row, err := leader.Void(ctx, req.GetSequence(), choice, req.GetId(), req.GetReason())
	if err != nil || row.Void != nil {
		return row, err
	}
	// The number's first row is a recovery's. A merge may have brought back its own.
	rows, err := leader.RowsOfID(ctx, req.GetSequence(), choice, req.GetId())
	if i := slices.IndexFunc(rows, func(r ids.LedgerRow) bool { return r.Void != nil }); i >= 0 {
		return rows[i], nil
	}
	return ids.LedgerRow{}, cmp.Or(err, ids.ErrNotFound.Errorf("%q has no row to void: %s", req.GetId(), row.Unknown))
}

// days is the days of issue from one date, up to but not including another. A zero date sets no
// bound. Lists and trims both select by it, so a trim drops only what the list of its days shows.
type days struct{ from, before ids.Date }

// in returns the days as times, by the zone of a sequence.
func (d days) in(l *fsm.Ledger) (fsm.Interval, error) {
	zone, err := calendar.For(l.Definition)
	if err != nil {
		return fsm.Interval{}, err
	}
	interval := fsm.Always
	if d.from != 0 {
		interval.From = fsm.Millis(zone.Start(d.from).UnixMilli())
	}
	if d.before != 0 {
		interval.To = fsm.Millis(zone.Start(d.before).UnixMilli())
	}
	return interval, nil
}

// parseDays reads the first and the last day of a list.
func parseDays(first, last string) (days, error) {
	from, fromErr := ids.ParseDate(first)
	to, toErr := ids.ParseDate(last)
	switch next := ids.Daily.Add(to, 1); {
	case fromErr != nil || toErr != nil:
		return days{}, cmp.Or(fromErr, toErr)
	case to == 0 || next == to: // the last date that exists has no day after it
		return days{from: from}, nil
	case to < from:
		return days{}, ids.ErrInvalid.Errorf("the first day to list, %v, is after the last, %v", from, to)
	default:
		return days{from: from, before: next}, nil
	}
}

// scanLedger calls step until a scan is done. begin checks the request against the ledger, and
// returns the times of issue to scan.
//
// It scans this node's own state, once that holds all that the leader had applied at the call.
// From then on it reads nothing from a leader, so a change of leader cannot shorten a list.
func (s *adminService) scanLedger(ctx context.Context, name string, begin func(*fsm.Ledger) (fsm.Interval, error), step func(*fsm.LedgerScan) error) error {
	defer s.ledgerScans.Add(-1)
	if s.ledgerScans.Add(1) > maxScans {
		return ids.ErrLimit.Errorf("the node is reading %d ledgers already: try again later, or ask another node", maxScans)
	}
	scan, err := s.beginScan(ctx, name, begin)
	for err == nil && !scan.Done() {
		if ctx.Err() != nil {
			return ids.ErrUnavailable.Errorf("the call ended before the ledger of %q was read to its end", name)
		}
		err = step(scan)
	}
	return err
}

func (s *adminService) beginScan(ctx context.Context, name string, begin func(*fsm.Ledger) (fsm.Interval, error)) (*fsm.LedgerScan, error) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit(ctx))
	defer cancel()
	if err := s.node.Sync(ctx); err != nil {
		return nil, err
	}
	ledger, err := s.node.State().Ledger(name)
	if err != nil {
		return nil, err
	}
	interval, err := begin(ledger)
	if err != nil {
		return nil, err
	}
	return s.node.State().ScanLedger(ledger, interval)
}

func (s *adminService) ListLedger(req *idraftv1.ListLedgerRequest, stream idraftv1.AdminService_ListLedgerServer) error {
	ctx := stream.Context()
	if _, err := s.authorizeListing(ctx, req); err != nil {
		return err
	}
	d, err := parseDays(req.GetFrom(), req.GetTo())
	if err := cmp.Or(ids.CheckName(req.GetName()), err, s.requireIf(true, fsm.LedgerFeature)); err != nil {
		return err
	}
	var period ids.Date
	begin := func(l *fsm.Ledger) (_ fsm.Interval, err error) {
		period, err = l.ParsePeriod(req.GetDate())
		if err := cmp.Or(err, checkSeriesFilter(l.Definition, req.GetScope(), period)); err != nil {
			return fsm.Interval{}, err
		}
		return d.in(l)
	}
	return s.scanLedger(ctx, req.GetName(), begin, func(scan *fsm.LedgerScan) error {
		// A list lasts as long as its reader likes, so its token may be revoked meanwhile.
		rights, err := s.authorizeListing(ctx, req)
		if err != nil {
			return err
		}
		if err := coverMessage(ctx, rankOf(readers, rights)); err != nil {
			return err
		}
		rows, err := scan.Rows(req.GetScope(), rowsPerMessage)
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(row ids.LedgerRow) bool { return period != 0 && row.Series.Period != period })
		// Even a message without rows is sent, to show the client that the search goes on.
		return stream.Send(&idraftv1.ListLedgerResponse{Rows: formatRows(rows)})
	})
}

// authorizeListing checks the right to the ledger, since the interceptor of a stream sees no request.
func (s *adminService) authorizeListing(ctx context.Context, req *idraftv1.ListLedgerRequest) (auth.Rights, error) {
	rights, err := s.authorizer.authorize(ctx, readers)
	return rights, cmp.Or(err, rights.MayRead(req.GetName()))
}

// coverMessage claims the memory for the next message of a list, and lets other calls go first.
// A gRPC stream releases the claim as it sends the message.
func coverMessage(ctx context.Context, rank budget.Rank) error {
	claim := budget.ClaimOf(ctx)
	if claim == nil {
		return nil
	}
	if claim.Conn != nil {
		claim.Conn.TakeTurn()
	}
	return claim.Cover(ctx, rowsPerMessage*bytesPerRow, rank)
}

func (s *adminService) TrimLedger(ctx context.Context, req *idraftv1.TrimLedgerRequest) (*idraftv1.TrimLedgerResponse, error) {
	before, err := ids.ParseDate(req.GetBefore())
	if err == nil && before == 0 {
		err = ids.ErrInvalid.Errorf("give the first day to keep, as in 2027-03-01")
	}
	if err := cmp.Or(ids.CheckName(req.GetName()), err, s.requireIf(true, fsm.LedgerFeature)); err != nil {
		return nil, err
	}
	if req.GetDryRun() {
		return s.planTrim(ctx, req.GetName(), days{before: before})
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_TrimLedger_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.TrimLedgerResponse, error) {
			ledger, err := leader.Ledger(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			interval, err := days{before: before}.in(ledger)
			if err != nil {
				return nil, err
			}
			rows, more, err := leader.TrimLedger(ctx, ledger.Trim(interval.To))
			if err != nil && rows > 0 {
				// An error would hide these rows from the caller and the audit log. The next call meets it again.
				more, err = true, nil
			}
			return &idraftv1.TrimLedgerResponse{Rows: rows, More: more}, err
		})
}

// planTrim counts the rows of those days, and says whether more can still come.
func (s *adminService) planTrim(ctx context.Context, name string, d days) (*idraftv1.TrimLedgerResponse, error) {
	plan := new(idraftv1.TrimLedgerResponse)
	begin := func(l *fsm.Ledger) (fsm.Interval, error) {
		interval, err := d.in(l)
		plan.IncludesToday = s.now().Before(interval.To.Time())
		return interval, err
	}
	err := s.scanLedger(ctx, name, begin, func(scan *fsm.LedgerScan) error {
		rows, err := scan.Count()
		plan.Rows += rows
		return err
	})
	return plan, err
}
