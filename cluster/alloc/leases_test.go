package alloc

import (
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// A restarted node has a new generator with the same holder name. If that generator were
// given the old lease, it could mint the IDs of the current tick again.
func TestTwoGeneratorsOfOneNodeShareNoLease(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		layout, err := ids.NewLayout("twitter", time.Second, time.Unix(0, 0))
		must.Succeed(t, err)
		def := ids.DefineSnowflake("snowflake", layout)
		l.create(def)
		lease := func() ids.Lease {
			g := generator{lock: make(chan struct{}, 1)}
			must.Succeed(t, g.mint(t.Context(), l.Leader, def, make([]int64, 1), ids.NoShardKey))
			return g.minter.Lease()
		}
		if first, second := lease(), lease(); first.Worker == second.Worker && second.From < first.Until {
			t.Errorf("the leases %+v and %+v overlap", first, second)
		}
	})
}
