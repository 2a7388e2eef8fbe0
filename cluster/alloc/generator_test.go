package alloc

import (
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// A node that restarts has a new generator under the same name. If that found the old
// lease, it could mint the IDs of the current tick again.
func TestTwoGeneratorsOfOneNodeShareNoLease(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		layout, err := ids.NewLayout("twitter", time.Second, time.Unix(0, 0))
		must.Succeed(t, err)
		def := ids.DefineSnowflake("snowflake", layout)
		l.create(def)
		lease := func() ids.Lease {
			g := generator{turn: make(chan struct{}, 1)}
			must.Succeed(t, g.mint(t.Context(), l.Leader, def, make([]int64, 1)))
			return g.minter.Lease()
		}
		if first, second := lease(), lease(); first.Worker == second.Worker && second.From < first.Until {
			t.Errorf("the leases %+v and %+v overlap", first, second)
		}
	})
}
