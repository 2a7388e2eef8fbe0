package alloc

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Read returns the state for a linearizable read: it holds every change that was
// acknowledged before the call.
func (l *Leader) Read(ctx context.Context) (*fsm.FSM, error) {
	if err := l.leadership.Confirm(ctx); err != nil {
		return nil, err
	}
	return l.leadership.State(), nil
}

// Sequence is a linearizable read of one sequence.
func (l *Leader) Sequence(ctx context.Context, name string) (fsm.Sequence, error) {
	state, err := l.Read(ctx)
	if err != nil {
		return fsm.Sequence{}, err
	}
	return state.Sequence(name)
}

// Peek returns the current value of a counter or of one of its series: at or above every value
// granted before the call, and below every one granted after it. finishes is as in [Request].
func (l *Leader) Peek(ctx context.Context, name string, choice Choice, finishes bool) (int64, error) {
	w, id, err := l.choose(ctx, name, choice)
	if err != nil {
		return 0, err
	}
	if w.kind != ids.Counter {
		return 0, ids.ErrInvalid.Errorf("sequence %q is a %v sequence, and only a counter has a current value", name, w.kind)
	}
	s, series, err := l.leadership.State().Series(name, id)
	if err := cmp.Or(err, w.checkFinishes(finishes)); err != nil {
		return 0, err
	}
	next := series.Mark
	// The mark includes the unused part of the window, whose values are yet to be granted.
	if w := l.windowOf(w, id); w != nil && s.Mode != ids.Gapless {
		next = w.position()
	}
	if next == 0 {
		return s.Start - 1, nil
	}
	return s.LastID(next - 1), nil
}

// windowOf returns the window that holds the values of a series, or nil if it has none. w is the
// sequence's own window, which holds those of the zero series.
func (l *Leader) windowOf(w *window, id ids.Series) *window {
	if id == (ids.Series{}) {
		return w
	}
	return l.series.find(seriesKey{sequence: w, id: id})
}

// Lookup returns the range that a request key was given. It uses the request's Sequence, Series,
// Key and Finishes.
func (l *Leader) Lookup(ctx context.Context, req Request) (Result, error) {
	state, err := l.Read(ctx)
	if err != nil {
		return Result{}, err
	}
	w, err := l.window(req.Sequence)
	if err != nil {
		return Result{}, err
	}
	if err := cmp.Or(w.checkChoice(req.Series), w.checkFinishes(req.Finishes)); err != nil {
		return Result{}, err
	}
	r, period, err := state.Lookup(req.Sequence, req.Series.Scope, req.Key)
	if err != nil {
		return Result{}, err
	}
	return Result{Range: r, Period: w.periods.describe(period)}, nil
}

// Create creates a sequence, or revives or replaces a deleted one. It fills in cmd.ScrambleKey
// and cmd.Floor, because the FSM must be deterministic and has neither randomness nor a clock.
//
// Create, Raise, Import and RevokeToken return only once a restore from the archive would keep
// their effect. If the archive is slow they fail with [ids.ErrUnavailable], and a retry waits again.
func (l *Leader) Create(ctx context.Context, cmd fsm.Create) (fsm.Result, error) {
	switch cmd.Definition.Kind {
	case ids.Scrambled:
		key := make([]byte, ids.ScrambleKeyBytes)
		_, _ = rand.Read(key) // never fails
		cmd.ScrambleKey = string(key)
	case ids.Snowflake:
		now, err := l.Now(ctx)
		if err != nil {
			return fsm.Result{}, err
		}
		if err := cmd.Definition.Snowflake.Layout.CheckTime(now); err != nil {
			return fsm.Result{}, ids.ErrInvalid.Errorf("%v", err)
		}
	default:
	}
	if cmd.Definition.Reset != ids.Never {
		var err error
		if cmd.Floor, err = l.firstFloor(ctx, cmd.Definition); err != nil {
			return fsm.Result{}, err
		}
	}
	l.undescribed.prepare(l.leadership.State(), &cmd)
	// Replace is set only where the command would fail without it, since a cluster that has used
	// it cannot be rolled back to the first release.
	if cmd.Replace = l.leadership.State().ShouldReplace(&cmd); !cmd.Replace {
		cmd.Undescribed = ""
	}
	result, err := l.commitOne(ctx, &cmd, nil)
	if err == nil && (result.Created || !l.leadership.State().Archive().Holds(&result.Sequence)) {
		err = l.leadership.Archive().AwaitRecord(ctx, fmt.Sprintf("sequence %q is created", cmd.Definition.Name))
	}
	return result, err
}

// Update passes a sequence's definition to edit, and commits the result.
func (l *Leader) Update(ctx context.Context, name string, edit func(ids.Definition) (ids.Definition, error)) (fsm.Result, error) {
	l.updating.Lock()
	defer l.updating.Unlock()
	s, err := l.Sequence(ctx, name)
	if err != nil {
		return fsm.Result{}, err
	}
	def, err := edit(s.Definition)
	if err != nil {
		return fsm.Result{}, err
	}
	return l.commitOne(ctx, &fsm.Update{Definition: def}, func(w *window, r fsm.Result) {
		def := l.host.sharedTraits(r.Sequence.Definition).fixed
		w.redefine(def)
		l.series.each(w, func(series *window) { series.redefine(def) })
	})
}

// Raise makes every value that a counter or a series grants from now on at least id.
//
// Invariant: a raise is committed even if id is below the mark, and the window discards
// what lies below id before Raise returns. If a raise only trimmed the window, a deposed
// leader could report success while its successor went on granting lower values.
func (l *Leader) Raise(ctx context.Context, name string, choice Choice, id int64) (fsm.Result, error) {
	cmd := &fsm.Raise{Name: name, To: id}
	// The FSM refuses the zero series if this look at the state has missed a sequence with series.
	if s, _ := l.leadership.State().Sequence(name); s.HasSeries() || choice.Scope != "" || choice.Date != 0 {
		var err error
		if _, cmd.Series, err = l.choose(ctx, name, choice); err != nil {
			return fsm.Result{}, err
		}
	}
	if err := l.stampRaise(ctx, cmd); err != nil {
		return fsm.Result{}, err
	}
	result, err := l.commitOne(ctx, cmd, func(w *window, r fsm.Result) {
		if w := l.windowOf(w, r.Series); w != nil {
			w.raise(r.From)
		}
	})
	if err == nil && result.From >= l.leadership.Archive().Ceiling(name, cmd.Series.Period) {
		err = l.leadership.Archive().AwaitRecord(ctx, fmt.Sprintf("sequence %q is advanced", name))
	}
	return result, err
}

// ReleaseHold ends the hold on all the series of a sequence, and returns the sequence. It does not
// wait for the archive, since a restore holds the sequence again whatever its records say.
func (l *Leader) ReleaseHold(ctx context.Context, name string) (fsm.Sequence, error) {
	result, err := l.commitOne(ctx, &fsm.ReleaseHold{Name: name}, nil)
	return result.Sequence, err
}

// Import commits imports in one log entry. Each creates or raises a sequence, and trims
// its window as [Leader.Raise] does.
func (l *Leader) Import(ctx context.Context, imports []*fsm.Import) ([]fsm.Result, error) {
	if len(imports) == 0 {
		return nil, nil
	}
	commands := make([]fsm.Command, len(imports))
	for i, cmd := range imports {
		commands[i] = cmd
	}
	results, err := l.queue.commit(ctx, commands, func(results []fsm.Result) {
		for _, r := range results {
			if w := l.windows.find(r.Sequence.Name); w != nil && r.Err == nil {
				w.raise(r.From)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return results, l.leadership.Archive().AwaitRecord(ctx, "the counters are imported")
}

// RevokeToken deletes a token, and reports whether there was one. The token stops working
// without waiting for the archive.
func (l *Leader) RevokeToken(ctx context.Context, name string) (found bool, err error) {
	err = l.Apply(ctx, &fsm.RevokeToken{Name: name})
	if err != nil && !errors.Is(err, ids.ErrNotFound) {
		return false, err
	}
	// A token that is not found may have been deleted by an earlier attempt.
	return err == nil, l.leadership.Archive().AwaitRecord(ctx, fmt.Sprintf("token %q is revoked", name))
}

// Delete deletes a sequence and discards its window. Requests that wait for the window are
// refused.
func (l *Leader) Delete(ctx context.Context, cmd fsm.Delete) (fsm.Result, error) {
	return l.commitOne(ctx, &cmd, func(w *window, _ fsm.Result) {
		l.windows.remove(cmd.Name)
		w.close(fsm.ErrDeleted(cmd.Name))
		l.series.each(w, func(series *window) { series.close(fsm.ErrDeleted(cmd.Name)) })
	})
}

// Apply commits a command that affects no window.
func (l *Leader) Apply(ctx context.Context, cmd fsm.Command) error {
	_, err := l.commitOne(ctx, cmd, nil)
	return err
}

// commitOne commits one command, and returns the FSM's refusal, if any, as the error. If
// the command succeeds and its sequence has a window, effect (which may be nil) updates
// that window before commitOne returns.
func (l *Leader) commitOne(ctx context.Context, cmd fsm.Command, effect func(*window, fsm.Result)) (fsm.Result, error) {
	results, err := l.queue.commit(ctx, []fsm.Command{cmd}, func(results []fsm.Result) {
		if r := results[0]; r.Err == nil && effect != nil {
			if w := l.windows.find(r.Sequence.Name); w != nil {
				effect(w, r)
			}
		}
	})
	if err != nil {
		return fsm.Result{}, err
	}
	return results[0], results[0].Err
}
