package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// ErrNotLeader is the answer of a node that does not lead, or no longer does.
var ErrNotLeader = ids.ErrUnavailable.Errorf("no leader: the node that led has lost the lead")

// Term is one stretch of leadership. It begins once the node has applied an
// entry of its own, and so every entry committed before. It ends with the
// leadership or at the first unknown outcome, whichever comes first.
type Term struct {
	node   *Node
	raft   *raft.Raft
	number fsm.Term
	ctx    context.Context
	end    context.CancelCauseFunc

	began      time.Time
	baseUptime time.Duration
	rounds     rounds
	clock      termClock
	spare      atomic.Int64
	// reseating orders changes to the configuration.
	reseating sync.Mutex
	workers   sync.WaitGroup
}

// lead runs one Term after another for as long as Raft makes this node leader.
func (n *Node) lead(r *raft.Raft) {
	for n.ctx.Err() == nil {
		view := n.View()
		if view.Leader.ID != n.self.ID {
			select {
			case <-view.Context.Done():
			case <-n.ctx.Done():
			}
			continue
		}
		t := &Term{node: n, raft: r, clock: termClock{known: make(chan struct{})}}
		t.ctx, t.end = context.WithCancelCause(n.ctx)
		detach := context.AfterFunc(view.Context, func() { t.end(ErrNotLeader) })
		t.run()
		detach()
		t.end(ErrNotLeader)
		t.workers.Wait()
		sleep(view.Context, 10*time.Millisecond) // the view may be about to change
	}
}

func (t *Term) run() {
	first, err := t.propose(&fsm.Entry{})
	if err != nil {
		return
	}
	t.number, t.baseUptime, t.began = first.Term, first.Uptime, time.Now()
	t.startRounds()
	if !t.node.state.Meta().Open && t.finishFounding() != nil {
		return
	}
	t.workers.Go(t.watchMembers)
	t.node.term.Store(t)
	defer t.node.term.Store(nil)
	t.node.cfg.Lead(t)
}

// Context ends with the Term. Its cause matches [ids.ErrUnavailable] or is the
// node's failure.
func (t *Term) Context() context.Context { return t.ctx }

// Fail stops the node, whose state has broken an invariant. The error says the
// cause and the cure.
func (t *Term) Fail(err error) { t.node.stop(err) }

// Self returns the member that leads.
func (t *Term) Self() Member { return t.node.self }

// State returns the replicated state.
func (t *Term) State() *fsm.FSM { return t.node.state }

// Uptime returns the cluster's uptime; see [fsm.Entry].
func (t *Term) Uptime() time.Duration { return t.baseUptime + time.Since(t.began) }

// Commit applies commands as one log entry of this Term and returns a result for
// each. After an error they may have been applied or not, and the Term has ended.
func (t *Term) Commit(commands []fsm.Command) ([]fsm.Result, error) {
	for _, cmd := range commands {
		// A member may have joined or gone back a release since its sender checked.
		if t.Require(fsm.Needs(cmd)) != nil {
			t.end(ErrNotLeader)
		}
	}
	start := time.Now()
	applied, err := t.propose(&fsm.Entry{
		Term:     t.number,
		Time:     fsm.Millis(t.node.cfg.Now().UnixMilli()),
		Uptime:   t.Uptime(),
		Commands: commands,
	})
	if err != nil || applied.Term != t.number {
		t.end(ErrNotLeader)
		return nil, ErrNotLeader
	}
	t.node.metrics.commitSeconds.Observe(time.Since(start).Seconds())
	return applied.Results, nil
}

func (t *Term) propose(entry *fsm.Entry) (*fsm.Applied, error) {
	if err := t.node.proposals.Acquire(t.ctx, 1); err != nil { // fails if the Term has ended
		return nil, err
	}
	defer t.node.proposals.Release(1)
	future := t.raft.Apply(entry.Encode(), transportTimeout)
	if err := await(t.ctx, future); err != nil {
		return nil, err
	}
	applied, ok := future.Response().(*fsm.Applied)
	if !ok {
		return nil, fmt.Errorf("log entry %d was not applied", future.Index())
	}
	return applied, nil
}

// Require refuses a feature that some member does not understand, since the entry
// would stop that member. Commit checks again, and ends the Term if it must refuse.
func (t *Term) Require(feature fsm.Feature) error {
	if feature.Since <= fsm.FirstVersion {
		return nil
	}
	var behind []string
	for _, s := range t.node.seats() {
		if s.Version < feature.Since {
			behind = append(behind, s.Name)
		}
	}
	if behind != nil {
		return ids.ErrConflict.Errorf("%s needs command version %d, which the leader has not yet seen on %s: upgrade first, and try again",
			feature.Name, feature.Since, strings.Join(behind, ", "))
	}
	return nil
}
