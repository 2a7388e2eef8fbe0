package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// hedgeAfter is how long a round waits for the voters that it asked first, before it asks
// the rest.
const hedgeAfter = 2 * time.Millisecond

var errNoQuorum = ids.ErrUnavailable.Errorf("no quorum: the leader cannot reach a majority of the voters")

// rounds batches calls to Confirm. One quorum round runs at a time, and all callers that
// arrive meanwhile share the next.
type rounds struct {
	mu      sync.Mutex
	running bool
	// next is the round that new callers join, or nil. None of its requests has been sent.
	next *round

	// pollers belongs to the round that is running.
	pollers map[raft.ServerAddress]*poller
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
	r := l.rounds.join()
	if r == nil {
		// Passing work to another goroutine wakes a thread, which takes about as long as a round
		// trip to a nearby voter. So the caller runs its round itself, for up to hedgeAfter.
		p := l.startPoll()
		if p.decided() {
			err := p.finish()
			l.runNextRound()
			return err
		}
		r = newRound()
		go l.finishRound(r, p)
	}
	select {
	case <-r.done:
		return r.err
	case <-l.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return errNoQuorum
	}
}

func newRound() *round { return &round{done: make(chan struct{})} }

// join returns the next round. If none is running it returns nil, and the caller must run one.
func (rs *rounds) join() *round {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.running && rs.next == nil {
		rs.next = newRound()
	}
	rs.running = true
	return rs.next
}

// advance ends the running round. It returns the next, which the caller must run, or nil.
func (rs *rounds) advance() *round {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.next
	rs.running, rs.next = r != nil, nil
	return r
}

// runNextRound ends the running round, and starts the next if any caller has joined it.
func (l *Leadership) runNextRound() {
	if r := l.rounds.advance(); r != nil {
		go func() { l.finishRound(r, l.startPoll()) }()
	}
}

// finishRound gives r the outcome of p, and then runs further rounds while callers wait.
func (l *Leadership) finishRound(r *round, p *poll) {
	for {
		r.err = p.finish()
		// Advancing first lets a caller that comes straight back run its own round.
		next := l.rounds.advance()
		close(r.done)
		if next == nil {
			return
		}
		r, p = next, l.startPoll()
	}
}

// poll is the work of one round. It asks the voters for their terms until a majority, this node
// included, agrees that there is no later one. To save messages, it first asks only the voters
// that formed the last majority. It asks the others if those are too few, fail, or take longer
// than hedgeAfter.
type poll struct {
	leadership *Leadership
	// leads is whether the node led in the Leadership's term when the poll began.
	leads   bool
	hedgeAt time.Time
	// Each poll has its own channel, so a late reply cannot count for a later round.
	replies chan pollReply
	// others holds the voters that have not been asked.
	others []*poller
	// asked counts the voters whose replies are outstanding.
	voters, asked, agreed int
}

// startPoll asks the voters of the last majority, and waits for them until hedgeAfter at most.
func (l *Leadership) startPoll() *poll {
	// The configuration is read first and the leadership checked after, so the voters are
	// those of this Leadership. The check is also this node's own vote in the round.
	servers := l.node.raftServers()
	if !l.node.leads(uint64(l.number)) {
		return &poll{leadership: l}
	}
	p := &poll{leadership: l, leads: true, hedgeAt: time.Now().Add(hedgeAfter), replies: make(chan pollReply, len(servers))}
	first := make([]*poller, 0, maxMembers)
	for _, s := range servers {
		if s.Suffrage != raft.Voter {
			continue
		}
		p.voters++
		if s.ID == l.node.self.ID {
			p.agreed++
			continue
		}
		if voter := l.pollerOf(s.Address); voter.inLastQuorum {
			first, voter.inLastQuorum = append(first, voter), false
		} else {
			p.others = append(p.others, voter)
		}
	}
	if needed := p.voters/2 + 1 - p.agreed; len(first) >= needed {
		p.askDirectly(first[:needed])
		first = first[needed:]
	}
	p.others = append(p.others, first...)
	return p
}

// askDirectly calls the voters without their pollers. It leaves each call that is not answered
// by hedgeAt to a goroutine. Such calls do not pile up on a silent voter, since it is asked this
// way only if it has answered in the round before.
func (p *poll) askDirectly(voters []*poller) {
	calls := make([]*peer.PendingCall, 0, maxMembers)
	for _, voter := range voters {
		calls = append(calls, p.leadership.node.startTermCall(voter.member))
	}
	p.asked += len(voters)
	for i, voter := range voters {
		if call := calls[i]; call.AnsweredBy(p.hedgeAt) {
			p.count(voter.reply(parseTerm(call.Finish())))
		} else {
			go func() { p.replies <- voter.reply(parseTerm(call.Finish())) }()
		}
	}
}

func (p *poll) askOthers() {
	for _, voter := range p.others {
		voter.ask(p.replies)
	}
	p.asked, p.others = p.asked+len(p.others), nil
}

func (p *poll) count(r pollReply) {
	if p.asked--; r.agrees {
		p.agreed++
		r.from.inLastQuorum = true
	}
}

func (p *poll) isMajority(count int) bool { return count > p.voters/2 }

// decided reports whether finish would return at once.
func (p *poll) decided() bool { return !p.leads || p.isMajority(p.agreed) }

// finish waits for the outcome of the poll.
func (p *poll) finish() error {
	ctx := p.leadership.ctx
	var hedge <-chan time.Time
	if !p.decided() {
		hedge = time.After(time.Until(p.hedgeAt))
	}
	for !p.decided() && ctx.Err() == nil {
		if !p.isMajority(p.agreed + p.asked) {
			if p.askOthers(); !p.isMajority(p.agreed + p.asked) {
				return errNoQuorum
			}
		}
		select {
		case r := <-p.replies:
			p.count(r)
		case <-hedge:
			p.askOthers()
		case <-ctx.Done():
		}
	}
	// The voters cannot tell that a Leadership has ended if the next one has the same term.
	if !p.leads || ctx.Err() != nil {
		return ErrNotLeader
	}
	return nil
}

// poller is a goroutine that asks one voter for its term, one call at a time.
type poller struct {
	member Member
	// term is the Leadership's.
	term fsm.Term
	// rounds holds the reply channel of the newest round that waits for this voter.
	rounds chan chan<- pollReply
	// inLastQuorum is whether the voter was part of the last majority. Only the running round
	// uses it.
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

// reply judges the voter's answer.
func (p *poller) reply(term fsm.Term, err error) pollReply {
	return pollReply{from: p, agrees: err == nil && term <= p.term}
}

// pollerOf returns a voter's poller, and starts it on first use.
func (l *Leadership) pollerOf(address raft.ServerAddress) *poller {
	if p := l.rounds.pollers[address]; p != nil {
		return p
	}
	p := &poller{member: peer.ParseAddress(address), term: l.number, rounds: make(chan chan<- pollReply, 1)}
	if l.rounds.pollers == nil {
		l.rounds.pollers = make(map[raft.ServerAddress]*poller)
	}
	l.rounds.pollers[address] = p
	// This goroutine is not in l.goroutines, so that the next Leadership does not have to wait
	// for a call to a silent member.
	go func() {
		for {
			select {
			case <-l.ctx.Done():
				return
			case replies := <-p.rounds:
				term, err := l.node.askTerm(p.member)
				replies <- p.reply(term, err)
				if err != nil {
					sleep(l.ctx, redialInterval)
				}
			}
		}
	}()
	return p
}
