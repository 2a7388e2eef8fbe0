package alloc

import (
	"context"

	"github.com/idraft/idraft/fsm"
)

// ReleaseHold ends the hold on all the series of a sequence, and returns the sequence. It does not
// wait for the archive, since a restore holds the sequence again whatever its records say.
func (l *Leader) ReleaseHold(ctx context.Context, name string) (fsm.Sequence, error) {
	result, err := l.commitOne(ctx, &fsm.ReleaseHold{Name: name}, nil)
	return result.Sequence, err
}
