package cluster

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/ids"
)

var errNoQuorum = ids.ErrUnavailable.Errorf("no quorum: the leader cannot reach a majority of the voters")

// rounds runs one quorum round at a time. All who ask meanwhile share the next.
type rounds struct {
	wake chan struct{}

	mu sync.Mutex
	// next has not been sent yet.
	next *round
}

type round struct {
	done chan struct{}
	err  error
}

// Confirm succeeds only if no later leader had been elected when it was called:
// a majority of the voters, asked after the call, know no higher term.
//
// Raft's VerifyLeader does not give this. It counts learners, and replies that
// were on their way before the call.
func (t *Term) Confirm(ctx context.Context) error {
	t.rounds.mu.Lock()
	r := t.rounds.next
	if r == nil {
		r = &round{done: make(chan struct{})}
		t.rounds.next = r
		t.rounds.wake <- struct{}{} // empty, since the round before has been taken
	}
	t.rounds.mu.Unlock()

	select {
	case <-r.done:
		return r.err
	case <-t.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return errNoQuorum
	}
}

func (t *Term) startRounds() {
	t.rounds.wake = make(chan struct{}, 1)
	t.workers.Go(func() {
		pollers := make(map[raft.ServerAddress]poller)
		for {
			select {
			case <-t.ctx.Done():
				return
			case <-t.rounds.wake:
			}
			t.rounds.mu.Lock()
			r := t.rounds.next
			t.rounds.next = nil
			t.rounds.mu.Unlock()
			r.err = t.poll(pollers)
			close(r.done)
		}
	})
}

// poll runs one round.
func (t *Term) poll(pollers map[raft.ServerAddress]poller) error {
	// The voters count only if they were read while this node led in this term.
	servers := t.node.servers()
	if !t.node.leads(uint64(t.number)) {
		return ErrNotLeader
	}
	// Each round has its own channel, so a late reply counts for no other.
	replies := make(chan bool, len(servers))
	voters, asked, agreed := 0, 0, 0
	for _, server := range servers {
		if server.Suffrage != raft.Voter {
			continue
		}
		voters++
		if server.ID == t.node.self.ID {
			agreed++
			continue
		}
		if pollers[server.Address] == nil {
			pollers[server.Address] = t.startPoller(peer.MemberAt(server.Address))
		}
		pollers[server.Address].ask(replies)
		asked++
	}
	for ; agreed <= voters/2; asked-- {
		if agreed+asked <= voters/2 {
			return errNoQuorum
		}
		select {
		case agrees := <-replies:
			if agrees {
				agreed++
			}
		case <-t.ctx.Done():
			return ErrNotLeader
		}
	}
	return nil
}

// poller asks one voter for its term. It holds the newest round that waits for it.
type poller chan chan<- bool

func (p poller) ask(replies chan<- bool) {
	select {
	case <-p: // that round is over
	default:
	}
	p <- replies
}

func (t *Term) startPoller(voter Member) poller {
	p := make(poller, 1)
	// Not among the Term's workers: the next Term must not wait for a call to a
	// silent member.
	go func() {
		for {
			select {
			case <-t.ctx.Done():
				return
			case replies := <-p:
				term, err := t.node.askTerm(voter)
				replies <- err == nil && term <= t.number
				if err != nil {
					sleep(t.ctx, redialInterval)
				}
			}
		}
	}()
	return p
}
