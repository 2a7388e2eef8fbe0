package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// ErrNotLeader is returned by the methods of a Term that has ended.
var ErrNotLeader = ids.ErrUnavailable.Errorf("no leader: the node that led has lost the lead")

// Term is one period in which this node may act as leader. It lies within one Raft term.
//
// Three rules make it safe for a leader to serve from memory what it has reserved through
// the log:
//
//  1. A Term begins only after the node has applied an entry of its own, and so every
//     entry that earlier leaders committed. See run.
//  2. Commit returns results only for an entry that was committed in this Term's Raft
//     term. See Commit.
//  3. A Term ends when the node loses the leadership, or when a commit has an unknown
//     outcome, and it never resumes. Whatever the leader holds in memory is discarded with
//     it. See runTerms.
//
// A deposed leader may take a while to learn that its Term is over. Until then it can
// commit nothing, and [Term.Confirm] fails. It may still hand out the values that it has
// reserved, and that is safe: reserving them raised the sequence's mark (fsm/mark.go), and
// every later Term starts with an empty window at or above that mark
// (cluster/alloc/window.go).
type Term struct {
	node *Node
	raft *raft.Raft
	// number is the Raft term, as recorded in the Term's first entry.
	number fsm.Term
	ctx    context.Context
	end    context.CancelCauseFunc

	// began is when the Term began, and baseUptime the cluster's uptime at that moment.
	began      time.Time
	baseUptime time.Duration
	rounds     rounds
	// clock and spareVoters are kept up to date by watchMembers.
	clock       clusterClock
	spareVoters atomic.Int64
	// reconfiguring allows one change to Raft's configuration at a time.
	reconfiguring sync.Mutex
	goroutines    sync.WaitGroup
}

// runTerms starts a Term whenever the view names this node as leader, until the node
// stops.
//
// Invariant: a node's Terms never overlap, and none is reused. The next one starts only
// after [Config.Lead] has returned for the last. If a Term ends while Raft still leads, a
// new Term follows in the same Raft term, with nothing carried over.
func (n *Node) runTerms(r *raft.Raft) {
	for n.ctx.Err() == nil {
		view := n.View()
		if view.Leader.ID != n.self.ID {
			select {
			case <-view.Context.Done():
			case <-n.ctx.Done():
			}
			continue
		}
		t := &Term{node: n, raft: r, clock: clusterClock{known: make(chan struct{})}}
		t.ctx, t.end = context.WithCancelCause(n.ctx)
		detach := context.AfterFunc(view.Context, func() { t.end(ErrNotLeader) })
		t.run()
		detach()
		t.end(ErrNotLeader)
		t.goroutines.Wait()
		// The view may not show the lost leadership yet, so pause before trying again.
		sleep(view.Context, 10*time.Millisecond)
	}
}

// run establishes the Term and then serves in it. It returns when the Term has ended or
// could not begin.
//
// Invariant: before [Config.Lead] is called, the state holds every entry that was
// committed before this Term. Raft announces a leader before it has applied those entries,
// so run first commits an empty entry and waits until that is applied. The Term takes its
// number from that entry, because Raft's current term may have moved on by then.
func (t *Term) run() {
	first, err := t.propose(&fsm.Entry{})
	if err != nil {
		return
	}
	t.number, t.baseUptime, t.began = first.Term, first.Uptime, time.Now()
	t.startRounds()
	if !t.node.state.Meta().Open && t.finishBootstrap() != nil {
		return
	}
	t.goroutines.Go(t.watchMembers)
	t.node.term.Store(t)
	defer t.node.term.Store(nil)
	t.node.cfg.Lead(t)
}

// Commit proposes commands as one log entry, waits until this node has applied it, and
// returns one result for each command.
//
// Invariant: results are returned only for an entry that Raft committed in this Term's
// Raft term. The node may lose the leadership and win it back before the Term notices, so
// the entry names its term, and the FSM ignores its commands if Raft logged it in another.
//
// After an error the commands may or may not have been applied. The caller's memory may
// then disagree with the state, so Commit ends the Term. If the entry was applied, the
// values of a Reserve are skipped, and those of a Grant are found again by their key.
func (t *Term) Commit(commands []fsm.Command) ([]fsm.Result, error) {
	for _, cmd := range commands {
		// The caller has checked this, but a member may have joined or been downgraded
		// since. Ending the Term makes propose fail, so the entry never reaches the log.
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

// propose appends entry to the log, and waits until this node's FSM has applied it or the
// Term ends.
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

// Context returns a context that ends with the Term. Its cause matches
// [ids.ErrUnavailable], or is the node's failure.
func (t *Term) Context() context.Context { return t.ctx }

// Fail stops the node after an invariant has been broken. err should say what went wrong
// and how to repair it.
func (t *Term) Fail(err error) { t.node.stop(err) }

// Self returns the leader, which is this node.
func (t *Term) Self() Member { return t.node.self }

// State returns the replicated state.
func (t *Term) State() *fsm.FSM { return t.node.state }

// Uptime returns how long the cluster has had a leader, summed over all Terms; see
// [fsm.Entry].
func (t *Term) Uptime() time.Duration { return t.baseUptime + time.Since(t.began) }
