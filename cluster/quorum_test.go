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
		leadership := bootstrap(t, nodes)
		for _, test := range []struct {
			name      string
			followers [4]termFilter
			confirmed bool
		}{
			{"two silent", [...]termFilter{honest, honest, silent, silent}, true},
			{"three silent", [...]termFilter{honest, silent, silent, silent}, false},
			{"two ahead", [...]termFilter{honest, honest, ahead, ahead}, true},
			{"three ahead", [...]termFilter{honest, ahead, ahead, ahead}, false},
		} {
			for i, filter := range test.followers {
				nodes[i+1].filterTerms(filter)
			}
			if err := leadership.Confirm(t.Context()); (err == nil) != test.confirmed {
				t.Errorf("%s: Confirm returned %v", test.name, err)
			}
		}
	})
}

func TestConfirmDoesNotCountLearners(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, voter, learner := bootstrap(t, nodes), nodes[1], nodes[2]
		must.Succeed(t, leadership.Confirm(t.Context()))
		must.Succeed(t, leadership.raft.DemoteVoter(learner.self.ID, 0, must.Timeout).Error())

		voter.filterTerms(silent)
		wantError(t, leadership.Confirm(t.Context()), "no quorum")
		voter.filterTerms(honest)
		learner.filterTerms(silent)
		must.Succeed(t, leadership.Confirm(t.Context()))
	})
}

// holdNextReply holds back n's next reply until release is called, and makes all later
// replies report a higher term. The channel is closed once the reply is being held.
func holdNextReply(t *testing.T, n *testNode) (_ <-chan struct{}, release func()) {
	held := make(chan struct{})
	released, release := context.WithCancel(t.Context())
	n.filterTerms(func(term uint64) uint64 {
		n.filterTerms(ahead)
		close(held)
		<-released.Done()
		return term
	})
	return held, release
}

func confirmLater(t *testing.T, leadership *Leadership) <-chan error {
	result := make(chan error, 1)
	go func() { result <- leadership.Confirm(t.Context()) }()
	return result
}

func TestConfirmDoesNotJoinARoundAlreadySent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership := bootstrap(t, nodes)
		nodes[1].filterTerms(ahead)
		held, release := holdNextReply(t, nodes[2])
		earlier := confirmLater(t, leadership)
		receive(t, held)

		waiting := &watchedContext{Context: t.Context(), waiting: make(chan struct{})}
		go func() {
			<-waiting.waiting
			release()
		}()
		wantError(t, leadership.Confirm(waiting), "no quorum")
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
		leadership, quick, slow := bootstrap(t, nodes), nodes[1], nodes[2]
		held, release := holdNextReply(t, slow)
		must.Succeed(t, leadership.Confirm(t.Context()))
		receive(t, held)

		quick.filterTerms(func(term uint64) uint64 {
			release() // the second round is under way
			return ahead(term)
		})
		wantError(t, leadership.Confirm(t.Context()), "no quorum")
	})
}

// A Leadership may not know yet that it has ended, and voters that are just as far behind would
// confirm it.
func TestConfirmNeedsTheNodeItselfToLeadInThatTerm(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		current := bootstrap(t, nodes)
		must.Succeed(t, current.Confirm(t.Context()))
		for _, n := range nodes {
			n.filterTerms(func(uint64) uint64 { return 1 })
		}
		for name, stale := range map[string]*Leadership{
			"a follower":               {node: nodes[1].Node, number: current.number},
			"a leader of a later term": {node: nodes[0].Node, number: current.number - 1},
		} {
			stale.ctx = t.Context()
			if err := stale.Confirm(t.Context()); !errors.Is(err, ErrNotLeader) {
				t.Errorf("on %s, Confirm returned %v", name, err)
			}
		}
	})
}

func TestConfirmNeedsThreeOfFourVoters(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 5)
		leadership := bootstrap(t, nodes)
		must.Succeed(t, leadership.raft.RemoveServer(nodes[4].self.ID, 0, must.Timeout).Error())
		nodes[3].filterTerms(silent)
		must.Succeed(t, leadership.Confirm(t.Context()))
		nodes[2].filterTerms(silent)
		wantError(t, leadership.Confirm(t.Context()), "no quorum")
	})
}

func TestConfirmDoesNotWaitForASlowVoter(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership := bootstrap(t, nodes)
		// The voter that made up the last majority is asked first.
		nodes[1].filterTerms(ahead)
		must.Succeed(t, leadership.Confirm(t.Context()))
		time.Sleep(time.Second)
		nodes[1].filterTerms(honest)
		nodes[2].filterTerms(tooLate)

		began := time.Now()
		must.Succeed(t, leadership.Confirm(t.Context()))
		if took := time.Since(began); took > 10*hedgeAfter {
			t.Errorf("the round took %v", took)
		}
	})
}

func TestConfirmFailsOnceTheLeadershipHasEndedWithinItsTerm(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership := bootstrap(t, nodes)
		must.Succeed(t, leadership.Confirm(t.Context()))
		for _, n := range nodes[1:] {
			n.filterTerms(func(term uint64) uint64 {
				leadership.end(ErrNotLeader)
				return term
			})
		}
		if err := leadership.Confirm(t.Context()); !errors.Is(err, ErrNotLeader) {
			t.Errorf("Confirm returned %v", err)
		}
	})
}

func TestRoundOnDistantVotersTakesOneRoundTripAndOutlivesItsCaller(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const roundTrip = 20 * hedgeAfter
		nodes := startNodes(t, 3)
		leadership := bootstrap(t, nodes)
		for _, n := range nodes[1:] {
			n.filterTerms(func(term uint64) uint64 {
				time.Sleep(roundTrip)
				return term
			})
		}
		must.Succeed(t, leadership.Confirm(t.Context()))
		time.Sleep(roundTrip)

		began := time.Now()
		must.Succeed(t, leadership.Confirm(t.Context()))
		if took := time.Since(began); took >= roundTrip+hedgeAfter {
			t.Errorf("the round took %v", took)
		}

		began = time.Now()
		hurried, cancel := context.WithTimeout(t.Context(), roundTrip/4)
		defer cancel()
		wantError(t, leadership.Confirm(hurried), "no quorum")
		if took := time.Since(began); took != roundTrip/4 {
			t.Errorf("the hurried caller was held for %v", took)
		}
		must.Succeed(t, leadership.Confirm(t.Context()))
	})
}

// askFirst makes voter the one that the next round of three nodes asks directly. It leaves other
// reporting a higher term.
func askFirst(t *testing.T, leadership *Leadership, voter, other *testNode) {
	t.Helper()
	voter.filterTerms(honest)
	other.filterTerms(ahead)
	must.Succeed(t, leadership.Confirm(t.Context()))
	time.Sleep(hedgeAfter) // lets the other's reply arrive
}

func TestConfirmDoesNotJoinARoundThatACallerRuns(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, voter := bootstrap(t, nodes), nodes[1]
		askFirst(t, leadership, voter, nodes[2])
		held, release := holdNextReply(t, voter)
		earlier := confirmLater(t, leadership)
		receive(t, held)

		time.AfterFunc(hedgeAfter/4, release) // before the earlier caller hands its round over
		wantError(t, receive(t, confirmLater(t, leadership)), "no quorum")
		must.Succeed(t, receive(t, earlier))
	})
}

func TestConfirmDoesNotCountAReplyThatAnEarlierCallerLeftBehind(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, slow, quick := bootstrap(t, nodes), nodes[1], nodes[2]
		askFirst(t, leadership, slow, quick)
		quick.filterTerms(honest)
		held, release := holdNextReply(t, slow)
		must.Succeed(t, leadership.Confirm(t.Context()))
		receive(t, held)

		quick.filterTerms(func(term uint64) uint64 {
			release()
			time.Sleep(hedgeAfter / 4) // the late reply is the first to arrive in the second round
			return ahead(term)
		})
		wantError(t, leadership.Confirm(t.Context()), "no quorum")
	})
}
