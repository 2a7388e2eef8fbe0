package sim

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// A forwarded batch waits at a leader whose budget is full, until that leader closes the
// hog. The leader is then cut off, and the next one may be full too.
func TestGaplessCallsLeaveNoGapAtAFullLeader(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size, func(n *node) { n.config.MemoryBudget = budget.MinBytes })
		sim.awaitCaughtUp(recoveryBound, nodes)
		gapless := sim.client(application, nodes[1]).Sequence("gapless")
		sim.wantNext("gapless", 1)
		hogs := make([]idraftv1.IDService_StreamClient, 0, size)
		for _, n := range nodes[2:] {
			service := idraftv1.NewIDServiceClient(sim.client("hog", n).Conn())
			for i := range 600 {
				stream, err := service.Stream(sim.Context())
				must.Succeed(sim, err)
				if i == 0 {
					hogs = append(hogs, stream)
				}
			}
		}
		sim.transferTo(nodes[2])

		const calls = 300
		var callers sync.WaitGroup
		for range calls {
			callers.Go(func() {
				if _, err := gapless.Next(sim.Context()); err != nil {
					sim.Error(err)
				}
			})
		}
		_, err := hogs[0].Recv()
		if err == nil || strings.Contains(err.Error(), "budget") {
			sim.Errorf("the hog was not closed: %v", err)
		}
		time.Sleep(time.Millisecond)
		defer sim.isolate(nodes[2])()
		callers.Wait()
		if id, err := gapless.Next(sim.Context()); id != calls+2 {
			sim.Errorf("the next ID is %d: %v", id, err)
		}
	})
}
