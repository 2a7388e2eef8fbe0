package e2e

import (
	"testing"

	"github.com/idraft/idraft/ids"
)

// The followers' timers outlast the test, so only the reset connections can start the election.
// Both tests leave a bare majority: four survivors can split their votes, which takes a timer to mend.
func TestCrashedLeaderIsReplacedWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t, 3)
	c.create("orders", ids.Gapless)
	c.cli("next", "orders").prints("1")
	c.leader().kill()
	c.leader()
	c.cli("next", "orders").prints("2")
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
