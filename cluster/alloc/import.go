package alloc

import (
	"context"

	"github.com/idraft/idraft/fsm"
)

// Import commits imports in one entry. Each is a raise, as in [Leader.Raise].
func (l *Leader) Import(ctx context.Context, imports []*fsm.Import) ([]fsm.Result, error) {
	if len(imports) == 0 {
		return nil, nil
	}
	commands := make([]fsm.Command, len(imports))
	for i, cmd := range imports {
		commands[i] = cmd
	}
	return l.queue.commit(ctx, commands, func(results []fsm.Result) {
		for _, r := range results {
			if w := l.openWindow(r.Sequence.Name); w != nil && r.Err == nil {
				w.raise(r.From)
			}
		}
	})
}
