package e2e

import (
	"errors"
	"testing"

	"github.com/idraft/idraft/ids"
)

// The followers' timers outlast the test, so only the reset connections can start the election.
func TestCrashedLeaderIsReplacedWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t, 3)
	c.create("orders", ids.Gapless)
	c.cli("next", "orders").prints("1")
	c.leader().kill()
	c.leader()
	c.cli("next", "orders").prints("2")
}

// On a busy machine two of four survivors may miss each other's answers, both
// stand and split the votes, so only the start of the election is certain.
func TestFourSurvivorsStartAnElectionWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t, 5)
	c.awaitReady()
	leader := c.leader()
	term := leader.metrics()["idraft_term"]
	leader.kill()
	for _, n := range c.except(leader) {
		eventually(t, n.name+" in a later term", func() error {
			if n.metrics()["idraft_term"] <= term {
				return errors.New("no election")
			}
			return nil
		})
	}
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
