package sim

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The old leader's timers are long, so it does not know that it has been replaced.
func TestADeposedLeaderDoesNotDenyASequenceOfItsSuccessor(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, func(n *node) {
			if n.name == "n1" {
				n.config.ElectionTimeout = time.Hour
			}
		})
		old := nodes[0]
		w.isolate(old)
		w.must(w.client(observer, nodes[1:]...).Ensure(w.Context(), ids.DefineCounter("orders")))

		for name, call := range map[string]func(context.Context) error{
			"Next": func(ctx context.Context) error {
				_, err := old.stub().Next(ctx, &idraftv1.NextRequest{Sequence: "orders"})
				return err
			},
			"GetSequence": func(ctx context.Context) error {
				_, err := old.admin().GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: "orders"})
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			if err := call(ctx); !errors.Is(err, ids.ErrUnavailable) {
				w.Errorf("%s returned %v, want %q", name, err, ids.ErrUnavailable)
			}
			cancel()
		}
	})
}
