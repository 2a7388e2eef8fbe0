package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/ids"
)

// hedgeAfter is how long a round waits for the voters that it asked first, before it asks
// the rest.
const hedgeAfter = 2 * time.Millisecond

var errNoQuorum = ids.ErrUnavailable.Errorf("no quorum: the leader cannot reach a majority of the voters")

// rounds batches calls to Confirm. One quorum round runs at a time, and all callers that
// arrive meanwhile share the next.
type rounds struct {
	// wake holds a value whenever next has been set and not yet noticed.
	wake chan struct{}

	mu sync.Mutex
	// next is the round that new callers join, or nil. None of its requests has been sent.
	next *round
}

// round is the outcome of one quorum round. err may be read once done is closed.
type round struct {
	done chan struct{}
	err  error
}

// Confirm succeeds only if no later leader had been elected when it was called. This is
// the leadership check of Raft's ReadIndex. No wait for the FSM has to follow it, because
// a leader applies each entry before it acknowledges it.
//
// Invariant: a majority of the voters, each asked after Confirm was called, report no term
// above this Leadership's. A later leader needs the votes of a majority, and at least one of
// those voters would have reported its higher term. A caller therefore never joins a round
// that has already been sent.
//
// Raft's VerifyLeader does not guarantee this. It counts learners, and replies that were
// already in flight before the call.
func (l *Leadership) Confirm(ctx context.Context) error {
	l.rounds.mu.Lock()
	r := l.rounds.next
	if r == nil {
		r = &round{done: make(chan struct{})}
		l.rounds.next = r
		l.rounds.wake <- struct{}{} // never blocks: the last round took its value
	}
	l.rounds.mu.Unlock()

	select {
	case <-r.done:
		return r.err
	case <-l.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return errNoQuorum
	}
}

// startRounds starts the goroutine that runs the Leadership's quorum rounds.
func (l *Leadership) startRounds() {
	l.rounds.wake = make(chan struct{}, 1)
	l.goroutines.Go(func() {
		pollers := make(map[raft.ServerAddress]*poller)
		for {
			select {
			case <-l.ctx.Done():
				return
			case <-l.rounds.wake:
			}
			l.rounds.mu.Lock()
			r := l.rounds.next
			l.rounds.next = nil
			l.rounds.mu.Unlock()
			r.err = l.runRound(pollers)
			close(r.done)
		}
	})
}

// runRound asks the voters for their terms until a majority, this node included, agrees
// that there is no later one. To save messages, it first asks only the voters that formed
// the last majority. It asks the others if those are too few, fail, or take longer than
// hedgeAfter.
func (l *Leadership) runRound(pollers map[raft.ServerAddress]*poller) error {
	// The configuration is read first and the leadership checked after, so the voters are
	// those of this Leadership. The check is also this node's own vote in the round.
	servers := l.node.raftServers()
	if !l.node.leads(uint64(l.number)) {
		return ErrNotLeader
	}
	// Each round has its own channel, so a late reply cannot count for a later round.
	replies := make(chan pollReply, len(servers))
	others := make([]*poller, 0, maxMembers)
	// asked counts the voters whose replies are outstanding.
	voters, asked, agreed := 0, 0, 0
	for _, s := range servers {
		if s.Suffrage != raft.Voter {
			continue
		}
		voters++
		if s.ID == l.node.self.ID {
			agreed++
			continue
		}
		p := pollers[s.Address]
		if p == nil {
			p = l.startPoller(peer.ParseAddress(s.Address))
			pollers[s.Address] = p
		}
		if p.inLastQuorum {
			p.ask(replies)
			asked++
		} else {
			others = append(others, p)
		}
		p.inLastQuorum = false
	}
	askOthers := func() {
		for _, p := range others {
			p.ask(replies)
		}
		asked, others = asked+len(others), nil
	}

	hedge := time.NewTimer(hedgeAfter)
	defer hedge.Stop()
	for agreed <= voters/2 {
		if agreed+asked <= voters/2 {
			if askOthers(); agreed+asked <= voters/2 {
				return errNoQuorum
			}
		}
		select {
		case r := <-replies:
			if asked--; r.agrees {
				agreed++
				r.from.inLastQuorum = true
			}
		case <-hedge.C:
			askOthers()
		case <-l.ctx.Done():
			return ErrNotLeader
		}
	}
	return nil
}

// poller is a goroutine that asks one voter for its term, one call at a time.
type poller struct {
	// rounds holds the reply channel of the newest round that waits for this voter.
	rounds chan chan<- pollReply
	// inLastQuorum is whether the voter was part of the last majority. Only runRound uses
	// it.
	inLastQuorum bool
}

// pollReply is one voter's answer in a round.
type pollReply struct {
	from *poller
	// agrees is true if the voter answered, and with no term above the leader's.
	agrees bool
}

// ask has the poller call its voter, and send the answer to replies. It never blocks.
func (p *poller) ask(replies chan<- pollReply) {
	select {
	case <-p.rounds: // drop an earlier round, which has finished without this voter
	default:
	}
	p.rounds <- replies
}

func (l *Leadership) startPoller(voter Member) *poller {
	p := &poller{rounds: make(chan chan<- pollReply, 1)}
	// This goroutine is not in l.goroutines, so that the next Leadership does not have to wait
	// for a call to a silent member.
	go func() {
		for {
			select {
			case <-l.ctx.Done():
				return
			case replies := <-p.rounds:
				term, err := l.node.askTerm(voter)
				replies <- pollReply{from: p, agrees: err == nil && term <= l.number}
				if err != nil {
					sleep(l.ctx, redialInterval)
				}
			}
		}
	}()
	return p
}
