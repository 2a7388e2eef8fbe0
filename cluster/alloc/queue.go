package alloc

import (
	"context"
	"sync"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

const (
	// maxEntryCost is the cost at which a log entry takes no more proposals. An ordinary
	// command costs 1. The limit keeps an entry quick to apply: one that took seconds
	// would be mistaken for a stalled disk.
	maxEntryCost = 1024
	// acquireCost is the cost of an Acquire, which may read every worker of its sequence.
	acquireCost = 128
	// maxWaiting bounds both the commands that wait for an entry and the
	// requests that wait for a window.
	maxWaiting = 100_000
)

var (
	errBusy    = ids.ErrLimit.Errorf("the leader has its limit of %d requests waiting: try again later", maxWaiting)
	errTimeout = ids.ErrUnavailable.Errorf("no quorum: the leader could not commit in time")
)

// proposal is a group of commands that must go into the same log entry.
type proposal struct {
	commands []fsm.Command
	// applied receives the commands' results. The callbacks of all proposals run on one
	// goroutine, in log order. It is not called if the Leadership ends before the commit
	// returns.
	applied func([]fsm.Result)
}

// cost estimates the work of applying p, in units of one ordinary command.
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

// queue implements group commit. It has one log entry in flight at a time, and the
// proposals that arrive meanwhile share the next entry.
//
// Invariant: results are delivered in log order, so a window sees its extensions, raises
// and deletion in the order in which the FSM applied them.
type queue struct {
	leadership *cluster.Leadership
	wake       chan struct{}

	mu        sync.Mutex
	proposals []proposal
	// commands counts the commands in proposals.
	commands int
}

func newQueue(leadership *cluster.Leadership) *queue {
	return &queue{leadership: leadership, wake: make(chan struct{}, 1)}
}

// commit queues commands for one log entry and waits for their results.
//
// If effect is not nil, it receives the results before commit returns them. It does so
// even if ctx has ended, because a committed change must reach the window whether or not
// its caller still waits.
//
// After errTimeout or [cluster.ErrNotLeader] the commands may or may not be committed.
// After any other error they were never queued.
func (q *queue) commit(ctx context.Context, commands []fsm.Command, effect func([]fsm.Result)) ([]fsm.Result, error) {
	if err := q.leadership.Require(fsm.Needs(commands...)); err != nil {
		return nil, err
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
	case <-q.leadership.Context().Done():
		return nil, cluster.ErrNotLeader
	case <-ctx.Done():
		return nil, errTimeout
	}
}

// pushExtension queues the Reserve of a window. A full queue does not refuse it, because
// the window would then wait for it until the Leadership ends. The queue stays bounded, since
// each window has at most one extension in flight.
func (q *queue) pushExtension(cmd *fsm.Reserve, applied func(fsm.Result)) {
	q.push(false, proposal{commands: []fsm.Command{cmd}, applied: func(results []fsm.Result) { applied(results[0]) }})
}

// push queues p and wakes run. If bounded is set and the queue is full, it reports false
// instead.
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

// pop removes the proposals for the next log entry, and returns them with all their
// commands.
func (q *queue) pop() (proposals []proposal, commands []fsm.Command) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for cost := 0; n < len(q.proposals) && cost < maxEntryCost; n++ {
		commands, cost = append(commands, q.proposals[n].commands...), cost+q.proposals[n].cost()
	}
	proposals, q.proposals = q.proposals[:n:n], q.proposals[n:]
	q.commands -= len(commands)
	return proposals, commands
}

// run commits one entry after another until the Leadership ends. A failed commit has ended the
// Leadership, which is how the waiting callers learn of it.
func (q *queue) run() {
	for {
		proposals, commands := q.pop()
		if len(proposals) == 0 {
			select {
			case <-q.wake:
				continue
			case <-q.leadership.Context().Done():
				return
			}
		}
		results, err := q.leadership.Commit(commands)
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
