package e2e

import (
	"testing"

	"github.com/idraft/idraft/ids"
)

// The followers' timers outlast the test, so only the reset connections can start the election.
func TestCrashedLeaderIsReplacedWithoutATimeout(t *testing.T) {
	atBothSizes(t, func(t *testing.T, size int) {
		c := startSteadyCluster(t, size)
		c.create("orders", ids.Gapless)
		c.cli("next", "orders").prints("1")
		c.leader().kill()
		c.leader()
		c.cli("next", "orders").prints("2")
	})
}

func TestASilentVoterDoesNotHoldUpTheSuccession(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t, 5)
	c.awaitReady()
	leader := c.leader()
	c.except(leader)[0].pause()
	leader.kill()
	c.leader()
}
