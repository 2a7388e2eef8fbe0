package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/ids"
)

// hedgeAfter is how long a round waits before it asks every voter.
const hedgeAfter = 2 * time.Millisecond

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
		pollers := make(map[raft.ServerAddress]*poller)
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

// poll runs one round. It first asks only the voters that made up the last
// majority, and the others if those fail or are slow.
func (t *Term) poll(pollers map[raft.ServerAddress]*poller) error {
	// The voters count only if they were read while this node led in this term.
	servers := t.node.servers()
	if !t.node.leads(uint64(t.number)) {
		return ErrNotLeader
	}
	// Each round has its own channel, so a late reply counts for no other.
	replies := make(chan reply, len(servers))
	reserves := make([]*poller, 0, maxSeats)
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
		p := pollers[server.Address]
		if p == nil {
			p = t.startPoller(peer.MemberAt(server.Address))
			pollers[server.Address] = p
		}
		if p.counted {
			p.ask(replies)
			asked++
		} else {
			reserves = append(reserves, p)
		}
		p.counted = false
	}
	askReserves := func() {
		for _, p := range reserves {
			p.ask(replies)
		}
		asked, reserves = asked+len(reserves), nil
	}

	slow := time.NewTimer(hedgeAfter)
	defer slow.Stop()
	for agreed <= voters/2 {
		if agreed+asked <= voters/2 {
			if askReserves(); agreed+asked <= voters/2 {
				return errNoQuorum
			}
		}
		select {
		case r := <-replies:
			if asked--; r.agrees {
				agreed++
				r.from.counted = true
			}
		case <-slow.C:
			askReserves()
		case <-t.ctx.Done():
			return ErrNotLeader
		}
	}
	return nil
}

// poller asks one voter for its term.
type poller struct {
	// rounds holds the newest round that waits for it.
	rounds chan chan<- reply
	// counted is whether it was part of the last majority. It belongs to poll.
	counted bool
}

type reply struct {
	from   *poller
	agrees bool
}

func (p *poller) ask(replies chan<- reply) {
	select {
	case <-p.rounds: // that round is over
	default:
	}
	p.rounds <- replies
}

func (t *Term) startPoller(voter Member) *poller {
	p := &poller{rounds: make(chan chan<- reply, 1)}
	// Not among the Term's workers: the next Term must not wait for a call to a
	// silent member.
	go func() {
		for {
			select {
			case <-t.ctx.Done():
				return
			case replies := <-p.rounds:
				term, err := t.node.askTerm(voter)
				replies <- reply{from: p, agrees: err == nil && term <= t.number}
				if err != nil {
					sleep(t.ctx, redialInterval)
				}
			}
		}
	}()
	return p
}
