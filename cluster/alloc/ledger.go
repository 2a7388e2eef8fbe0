package alloc

import (
	"context"
	"slices"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// trimTime is the longest that one call goes on trimming. It is well within the second for which a client
// waits before it tries another node.
const trimTime = 300 * time.Millisecond

type callerKey struct{}

// WithCaller returns a context whose numbers a ledger records under the caller's token.
func WithCaller(ctx context.Context, caller fsm.Viewer) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns what [WithCaller] was given, and otherwise a caller that may see nothing.
func CallerOf(ctx context.Context) fsm.Viewer {
	caller, _ := ctx.Value(callerKey{}).(fsm.Viewer)
	return caller
}

// stamp returns cluster time and the caller's token, for a command that writes to a ledger.
func (l *Leader) stamp(ctx context.Context) (fsm.Stamp, error) {
	now, err := l.Now(ctx)
	return fsm.Stamp{Time: fsm.Millis(now.UnixMilli()), Token: CallerOf(ctx).Token}, err
}

// remark returns what the grant of a request adds to the ledger. It is zero for a sequence that
// keeps none, whose grants thus stay readable by the first release.
func (l *Leader) remark(ctx context.Context, w *window, note string) (fsm.Remark, error) {
	if !w.current().Ledger {
		return fsm.Remark{}, nil
	}
	stamp, err := l.stamp(ctx)
	return fsm.Remark{Stamp: stamp, Note: note}, err
}

// stampRaise fills in cmd.Stamp if the sequence keeps a ledger.
func (l *Leader) stampRaise(ctx context.Context, cmd *fsm.Raise) (err error) {
	if s, _ := l.leadership.State().Sequence(cmd.Name); s.Ledger {
		cmd.Stamp, err = l.stamp(ctx)
	}
	return err
}

// Ledger is a linearizable read of a sequence that keeps a ledger, even a deleted one.
func (l *Leader) Ledger(ctx context.Context, name string) (*fsm.Ledger, error) {
	state, err := l.Read(ctx)
	if err != nil {
		return nil, err
	}
	return state.Ledger(name)
}

// RowsOfID returns the rows of an ID that the caller may see. The choice gives what the ID does
// not show.
func (l *Leader) RowsOfID(ctx context.Context, name string, choice Choice, id string) ([]ids.LedgerRow, error) {
	ledger, err := l.Ledger(ctx, name)
	if err != nil {
		return nil, err
	}
	number, err := ledger.Parse(id, choice.Scope, choice.Date)
	if err != nil {
		return nil, err
	}
	return l.leadership.State().RowsOfNumber(ledger, number, CallerOf(ctx))
}

// RowsOfKey returns the rows of a request key, if the caller may see them. A key belongs to no
// period, so the choice's date selects nothing.
func (l *Leader) RowsOfKey(ctx context.Context, name string, choice Choice, key string) ([]ids.LedgerRow, error) {
	ledger, err := l.Ledger(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := ledger.CheckChoice(choice.Scope, choice.Date); err != nil {
		return nil, err
	}
	return l.leadership.State().RowsOfKey(ledger, choice.Scope, key, CallerOf(ctx))
}

// Void voids an ID that the caller may see, and returns its row. It is safe to repeat.
func (l *Leader) Void(ctx context.Context, name string, choice Choice, id, reason string) (ids.LedgerRow, error) {
	ledger, err := l.Ledger(ctx, name)
	if err != nil {
		return ids.LedgerRow{}, err
	}
	number, err := ledger.Parse(id, choice.Scope, choice.Date)
	if err != nil {
		return ids.LedgerRow{}, err
	}
	caller, state := CallerOf(ctx), l.leadership.State()
	rows, err := state.RowsOfNumber(ledger, number, caller)
	if err != nil {
		return ids.LedgerRow{}, err
	}
	number.Series = rows[0].Series
	if i := slices.IndexFunc(rows, func(r ids.LedgerRow) bool { return r.Series != number.Series }); i >= 0 {
		return ids.LedgerRow{}, ids.ErrInvalid.Errorf("%q was issued in several periods, such as %s and %s: give the date of the one to void",
			id, ledger.Reset.Label(number.Series.Period), ledger.Reset.Label(rows[i].Series.Period))
	}
	cmd := &fsm.Void{Name: name, Number: number, Reason: reason, Admin: caller.Admin}
	if cmd.Stamp, err = l.stamp(ctx); err != nil {
		return ids.LedgerRow{}, err
	}
	if err := l.Apply(ctx, cmd); err != nil {
		return ids.LedgerRow{}, err
	}
	if rows, err = state.RowsOfNumber(ledger, number, caller); err != nil {
		return ids.LedgerRow{}, err
	}
	return rows[0], nil
}

// TrimLedger carries out a trim, one bounded command after another, so that other callers take
// turns with it. It returns how many rows it dropped, and whether it stopped before the end.
func (l *Leader) TrimLedger(ctx context.Context, trim fsm.TrimLedger) (rows int64, more bool, err error) {
	limit := trimTime
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	for began := time.Now(); !trim.Done(); {
		// A call that has dropped nothing goes on, since its repetition would search the same rows.
		if rows > 0 && time.Since(began) > limit {
			return rows, true, nil
		}
		if ctx.Err() != nil {
			return rows, false, ids.ErrUnavailable.Errorf("the trim of %q did not finish in time: run it again", trim.Name)
		}
		found, err := l.leadership.State().SeekTrim(&trim)
		if err != nil {
			return rows, false, err
		}
		if found {
			results, err := l.commitChores(ctx, []fsm.Command{new(trim)}, nil)
			if err == nil {
				err = results[0].Err
			}
			if err != nil {
				return rows, false, err
			}
			rows, trim.First = rows+results[0].Trimmed.Rows, results[0].Trimmed.Next
		}
	}
	return rows, false, nil
}
