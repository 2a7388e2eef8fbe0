package alloc

import (
	"context"
	"sync"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

const (
	// entryTarget is the cost past which an entry takes no more proposals.
	entryTarget = 1024
	// acquireCost is what an Acquire counts as, since it may read every worker of its
	// sequence. An entry that took seconds to apply would pass for a stalled disk.
	acquireCost = 128
	// maxWaiting bounds both the commands that wait for an entry and the
	// requests that wait for a window.
	maxWaiting = 100_000
)

var (
	errBusy    = ids.ErrLimit.Errorf("the leader has its limit of %d requests waiting: try again later", maxWaiting)
	errTimeout = ids.ErrUnavailable.Errorf("no quorum: the leader could not commit in time")
)

// proposal is commands that go into one entry together.
type proposal struct {
	commands []fsm.Command
	// applied receives their results, in log order with all other proposals. It
	// is not called if the Term ends first.
	applied func([]fsm.Result)
}

// cost is the work of applying p, in ordinary commands.
func (p proposal) cost() (cost int) {
	for _, cmd := range p.commands {
		if _, scans := cmd.(*fsm.Acquire); scans {
			cost += acquireCost
		} else {
			cost++
		}
	}
	return cost
}

// queue commits one entry at a time; proposals that arrive meanwhile share the
// next. So windows learn of reservations, raises and deletions in log order.
type queue struct {
	term *cluster.Term
	wake chan struct{}

	mu        sync.Mutex
	proposals []proposal
	commands  int
}

func newQueue(term *cluster.Term) *queue { return &queue{term: term, wake: make(chan struct{}, 1)} }

// commit proposes commands and waits for their results. If effect is not nil,
// it gets them first, even when the caller has stopped waiting.
func (q *queue) commit(ctx context.Context, commands []fsm.Command, effect func([]fsm.Result)) ([]fsm.Result, error) {
	for _, cmd := range commands {
		if err := q.term.Require(fsm.Needs(cmd)); err != nil {
			return nil, err
		}
	}
	done := make(chan []fsm.Result, 1)
	accepted := q.push(true, proposal{commands: commands, applied: func(results []fsm.Result) {
		if effect != nil {
			effect(results)
		}
		done <- results
	}})
	if !accepted {
		return nil, errBusy
	}
	select {
	case results := <-done:
		return results, nil
	case <-q.term.Context().Done():
		return nil, cluster.ErrNotLeader
	case <-ctx.Done():
		return nil, errTimeout
	}
}

// pushExtension is never refused: each window has one at most.
func (q *queue) pushExtension(cmd *fsm.Reserve, applied func(fsm.Result)) {
	q.push(false, proposal{commands: []fsm.Command{cmd}, applied: func(results []fsm.Result) { applied(results[0]) }})
}

func (q *queue) push(bounded bool, p proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if bounded && q.commands >= maxWaiting {
		return false
	}
	q.proposals = append(q.proposals, p)
	q.commands += len(p.commands)
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return true
}

// pop takes the proposals of the next entry.
func (q *queue) pop() (proposals []proposal, commands []fsm.Command) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for cost := 0; n < len(q.proposals) && cost < entryTarget; n++ {
		commands, cost = append(commands, q.proposals[n].commands...), cost+q.proposals[n].cost()
	}
	proposals, q.proposals = q.proposals[:n:n], q.proposals[n:]
	q.commands -= len(commands)
	return proposals, commands
}

// run returns when the Term ends.
func (q *queue) run() {
	for {
		proposals, commands := q.pop()
		if len(proposals) == 0 {
			select {
			case <-q.wake:
				continue
			case <-q.term.Context().Done():
				return
			}
		}
		results, err := q.term.Commit(commands)
		if err != nil {
			return
		}
		for _, p := range proposals {
			p.applied(results[:len(p.commands)])
			results = results[len(p.commands):]
		}
		clear(proposals)
	}
}
