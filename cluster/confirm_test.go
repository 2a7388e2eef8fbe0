package cluster

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

func TestConfirmNeedsAMajority(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 5)
		term := form(t, nodes)
		for _, test := range []struct {
			name      string
			followers [4]termTap
			confirmed bool
		}{
			{"two silent", [...]termTap{honest, honest, silent, silent}, true},
			{"three silent", [...]termTap{honest, silent, silent, silent}, false},
			{"two ahead", [...]termTap{honest, honest, ahead, ahead}, true},
			{"three ahead", [...]termTap{honest, ahead, ahead, ahead}, false},
		} {
			for i, tap := range test.followers {
				nodes[i+1].tap(tap)
			}
			if err := term.Confirm(t.Context()); (err == nil) != test.confirmed {
				t.Errorf("%s: Confirm returned %v", test.name, err)
			}
		}
	})
}

func TestConfirmDoesNotCountLearners(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term, voter, learner := form(t, nodes), nodes[1], nodes[2]
		must.Succeed(t, term.Confirm(t.Context()))
		must.Succeed(t, term.raft.DemoteVoter(learner.self.ID, 0, patience).Error())

		voter.tap(silent)
		wantError(t, term.Confirm(t.Context()), "no quorum")
		voter.tap(honest)
		learner.tap(silent)
		must.Succeed(t, term.Confirm(t.Context()))
	})
}

// delayThenMoveOn holds back n's next reply until release is called, and has all
// later ones report a higher term. The channel closes when the reply is held.
func delayThenMoveOn(t *testing.T, n *testNode) (_ <-chan struct{}, release func()) {
	held := make(chan struct{})
	released, release := context.WithCancel(t.Context())
	n.tap(func(term uint64) uint64 {
		n.tap(ahead)
		close(held)
		<-released.Done()
		return term
	})
	return held, release
}

func confirmLater(t *testing.T, term *Term) <-chan error {
	result := make(chan error, 1)
	go func() { result <- term.Confirm(t.Context()) }()
	return result
}

func TestConfirmDoesNotJoinARoundAlreadySent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term := form(t, nodes)
		nodes[1].tap(ahead)
		held, release := delayThenMoveOn(t, nodes[2])
		earlier := confirmLater(t, term)
		receive(t, held)

		waiting := &watchedContext{Context: t.Context(), waiting: make(chan struct{})}
		go func() {
			<-waiting.waiting
			release()
		}()
		wantError(t, term.Confirm(waiting), "no quorum")
		_ = receive(t, earlier) // it may have timed out
	})
}

// watchedContext tells when a call has begun to wait on it.
type watchedContext struct {
	context.Context
	once    sync.Once
	waiting chan struct{}
}

func (c *watchedContext) Done() <-chan struct{} {
	c.once.Do(func() { close(c.waiting) })
	return c.Context.Done()
}

func TestConfirmDoesNotCountAReplyToAnEarlierRound(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term, quick, slow := form(t, nodes), nodes[1], nodes[2]
		held, release := delayThenMoveOn(t, slow)
		must.Succeed(t, term.Confirm(t.Context()))
		receive(t, held)

		quick.tap(func(term uint64) uint64 {
			release() // the second round is under way
			return ahead(term)
		})
		wantError(t, term.Confirm(t.Context()), "no quorum")
	})
}

// Until the Term hears that it has ended, voters that are also behind would confirm it.
func TestConfirmNeedsTheNodeItselfToLeadInThatTerm(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		current := form(t, nodes)
		must.Succeed(t, current.Confirm(t.Context()))
		for _, n := range nodes {
			n.tap(func(uint64) uint64 { return 1 })
		}
		for name, stale := range map[string]*Term{
			"a follower":               {node: nodes[1].Node, number: current.number},
			"a leader of a later term": {node: nodes[0].Node, number: current.number - 1},
		} {
			stale.ctx = t.Context()
			stale.startRounds()
			if err := stale.Confirm(t.Context()); !errors.Is(err, ErrNotLeader) {
				t.Errorf("on %s, Confirm returned %v", name, err)
			}
		}
	})
}

func TestConfirmNeedsThreeOfFourVoters(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 5)
		term := form(t, nodes)
		must.Succeed(t, term.raft.RemoveServer(nodes[4].self.ID, 0, patience).Error())
		nodes[3].tap(silent)
		must.Succeed(t, term.Confirm(t.Context()))
		nodes[2].tap(silent)
		wantError(t, term.Confirm(t.Context()), "no quorum")
	})
}

func TestConfirmDoesNotWaitForASlowVoter(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term := form(t, nodes)
		// The voter that made up the last majority is asked first.
		nodes[1].tap(ahead)
		must.Succeed(t, term.Confirm(t.Context()))
		time.Sleep(time.Second)
		nodes[1].tap(honest)
		nodes[2].tap(tooLate)

		began := time.Now()
		must.Succeed(t, term.Confirm(t.Context()))
		if took := time.Since(began); took > 10*hedgeAfter {
			t.Errorf("the round took %v", took)
		}
	})
}
