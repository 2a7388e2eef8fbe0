package alloc

import (
	"context"
	"crypto/rand"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Read returns the state, with every change in it that returned before the call.
func (l *Leader) Read(ctx context.Context) (*fsm.FSM, error) {
	if err := l.term.Confirm(ctx); err != nil {
		return nil, err
	}
	return l.term.State(), nil
}

// Sequence returns one sequence, as Read would.
func (l *Leader) Sequence(ctx context.Context, name string) (fsm.Sequence, error) {
	state, err := l.Read(ctx)
	if err != nil {
		return fsm.Sequence{}, err
	}
	return state.Sequence(name)
}

// Peek returns a value at or above every ID of a counter that was granted before
// the call, and below every later one.
func (l *Leader) Peek(ctx context.Context, name string) (int64, error) {
	s, err := l.Sequence(ctx, name)
	if err != nil {
		return 0, err
	}
	if s.Kind != ids.Counter {
		return 0, ids.ErrInvalid.Errorf("sequence %q is a %v sequence, and only a counter has a current value", name, s.Kind)
	}
	next := s.Mark
	if s.Mode != ids.Gapless {
		w, err := l.window(name)
		if err != nil {
			return 0, err
		}
		next = w.position()
	}
	if next == 0 {
		return s.Start - 1, nil
	}
	return s.Value(next - 1), nil
}

// Create creates or revives a sequence. It fills in cmd.ScrambleKey.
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
	return l.change(ctx, &cmd, nil)
}

// Update replaces a definition with what edit makes of it.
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
	return l.change(ctx, &fsm.Update{Definition: def}, func(w *window, r fsm.Result) { w.redefine(r.Sequence.Definition) })
}

// Raise makes the next value granted at least id. It is a log entry even below
// the mark, so that a deposed leader cannot claim to have done it.
func (l *Leader) Raise(ctx context.Context, name string, id int64) (fsm.Result, error) {
	return l.change(ctx, &fsm.Raise{Name: name, To: id}, func(w *window, r fsm.Result) { w.raise(r.From) })
}

// Delete deletes a sequence and drops its window.
func (l *Leader) Delete(ctx context.Context, cmd fsm.Delete) (fsm.Result, error) {
	return l.change(ctx, &cmd, func(w *window, _ fsm.Result) {
		l.mu.Lock()
		delete(l.windows, cmd.Name)
		l.mu.Unlock()
		w.close(fsm.ErrDeleted(cmd.Name))
	})
}

// Apply commits a command that concerns no window.
func (l *Leader) Apply(ctx context.Context, cmd fsm.Command) error {
	_, err := l.change(ctx, cmd, nil)
	return err
}

// change commits one command on a sequence. If it succeeds, effect brings the
// sequence's window into line before anyone hears of it.
func (l *Leader) change(ctx context.Context, cmd fsm.Command, effect func(*window, fsm.Result)) (fsm.Result, error) {
	results, err := l.queue.commit(ctx, []fsm.Command{cmd}, func(results []fsm.Result) {
		if r := results[0]; r.Err == nil && effect != nil {
			if w := l.openWindow(r.Sequence.Name); w != nil {
				effect(w, r)
			}
		}
	})
	if err != nil {
		return fsm.Result{}, err
	}
	return results[0], results[0].Err
}
