package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/witness"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/turn"
)

// ErrNotLeader is returned by the methods of a Leadership that has ended.
var ErrNotLeader = ids.ErrUnavailable.Errorf("no leader: the node that led has lost the lead")

// Leadership is one period in which this node may act as leader. It lies within one Raft term.
//
// Three rules make it safe for a leader to serve from memory what it has reserved through
// the log:
//
//  1. A Leadership begins only after the node has applied an entry of its own, and so every
//     entry that earlier leaders committed. See run.
//  2. Commit returns results only for an entry that was committed in this Leadership's Raft
//     term. See Commit.
//  3. A Leadership ends when Raft no longer names the node as leader, when a commit has an
//     unknown outcome, or when the cluster halts, and it never resumes. Whatever the leader
//     holds in memory is discarded with it. See runLeaderships.
//
// A deposed leader may take a while to learn that its Leadership is over. Until then it can
// commit nothing, and [Leadership.Confirm] fails. It may still hand out the values that it has
// reserved, and that is safe: reserving them raised the sequence's mark (fsm/mark.go), and
// every later Leadership starts with an empty window at or above that mark
// (cluster/alloc/window.go).
type Leadership struct {
	node *Node
	raft *raft.Raft
	// number is the Raft term, as recorded in the Leadership's first entry.
	number fsm.Term
	// epoch is where the last resume's snapshot ends.
	epoch disk.Position
	ctx   context.Context
	end   context.CancelCauseFunc

	// began is when the Leadership began, and uptimeBegan the same moment by uptimeClock.
	// baseUptime is the cluster's uptime then.
	began, uptimeBegan time.Time
	baseUptime         time.Duration
	rounds             rounds
	// committing is held while an entry with commands is in flight, and guards lastCommit.
	committing turn.Lock
	lastCommit time.Time
	// clock and spareVoters are kept up to date by watchMembers, which closes polled after its
	// first poll.
	polled      chan struct{}
	clock       clusterClock
	spareVoters atomic.Int64
	keeper      *archive.Keeper
	// moved is whether all the cluster's addresses have changed, and noting is held while they
	// are being recorded; see noteAddresses.
	moved  atomic.Bool
	noting sync.Mutex
	// reconfiguring allows one change to Raft's configuration at a time.
	reconfiguring sync.Mutex
	goroutines    sync.WaitGroup
}

// runLeaderships starts a Leadership whenever the view names this node as leader, until the
// node stops.
//
// Invariant: a node's Leaderships never overlap, and none is reused. The next one starts only
// after [Config.Lead] has returned for the last. If a Leadership ends while Raft still leads, a
// new Leadership follows in the same Raft term, with nothing carried over.
func (n *Node) runLeaderships(r *raft.Raft) {
	for n.ctx.Err() == nil {
		view := n.View()
		if view.Leader.ID != n.self.ID {
			select {
			case <-view.Context.Done():
			case <-n.ctx.Done():
			}
			continue
		}
		l := &Leadership{node: n, raft: r, committing: turn.New(), epoch: n.watch.Standing().Epoch, clock: clusterClock{known: make(chan struct{})}}
		l.polled = make(chan struct{})
		l.ctx, l.end = context.WithCancelCause(n.ctx)
		l.keeper = l.newKeeper()
		detach := context.AfterFunc(view.Context, func() { l.end(ErrNotLeader) })
		l.run()
		detach()
		l.end(ErrNotLeader)
		l.goroutines.Wait()
		// The view may not show the lost leadership yet, so pause before trying again.
		sleep(view.Context, 10*time.Millisecond)
	}
}

// run establishes the Leadership and then serves in it. It returns when the Leadership has
// ended or could not begin.
//
// Invariant: before [Config.Lead] is called, the state holds every entry that was committed
// before this Leadership. Raft announces a leader before it has applied those entries, so
// run first commits an empty entry and waits until that is applied. The Leadership takes its
// number from that entry, because Raft's current term may have moved on by then.
func (l *Leadership) run() {
	if !l.isAllowedBy(l.node.watch.Standing()) {
		return
	}
	first, err := l.propose(&fsm.Entry{})
	if err != nil {
		return
	}
	l.number, l.baseUptime, l.began, l.uptimeBegan = first.Term, first.Uptime, time.Now(), l.uptimeClock()
	if !l.node.state.Meta().Open && l.finishBootstrap() != nil {
		return
	}
	l.goroutines.Go(l.watchMembers)
	if l.checkArchiveAtStart(); l.ctx.Err() != nil || !l.isAllowedBy(l.node.watch.Standing()) {
		return
	}
	l.node.leadership.Store(l)
	defer l.node.leadership.Store(nil)
	// From here on standingChanged sees the Leadership, so no halt can slip between.
	if l.node.observe(); l.isAllowedBy(l.node.watch.Standing()) {
		l.node.hasServed.Store(true)
		l.goroutines.Go(l.keeper.Run)
		l.node.cfg.Lead(l)
	}
}

func (l *Leadership) isAllowedBy(standing *witness.Standing) bool {
	return standing.Votes() && standing.Epoch == l.epoch
}

// OutOfTouch reports whether the leader has heard no majority for as long as a starting
// member would wait for it, as happens when its process was paused. Members that were put
// back may have replaced it meanwhile and reserved its values again, so it should Confirm
// before it hands out any.
func (l *Leadership) OutOfTouch() bool {
	limit := l.node.startWait()
	return time.Since(*l.node.watch.inTouchAt.Load()) > limit && time.Since(l.began) > limit
}

// Commit proposes commands as one log entry, waits until this node has applied it, and
// returns one result for each command.
//
// Invariant: results are returned only for an entry that Raft committed in this Leadership's
// Raft term. The node may be deposed and elected again before the Leadership notices, so
// the entry names its term, and the FSM ignores its commands if Raft logged it in another.
//
// Invariant: entries with commands are proposed one at a time, each after the last is
// committed. So every such entry that is logged in this term proves that the one before it is
// committed, which observeProvenCommits and [fsm.FSM.ReplayUncommitted] rely on.
//
// After an error the commands may or may not have been applied. The caller's memory may
// then disagree with the state, so Commit ends the Leadership. If the entry was applied, the
// values of a Reserve are skipped, and those of a Grant are found again by their key.
func (l *Leadership) Commit(commands []fsm.Command) ([]fsm.Result, error) {
	// The caller has checked this, but a member may have joined or been downgraded
	// since. Ending the Leadership makes propose fail, so the entry never reaches the log.
	if l.Require(fsm.Needs(commands...)) != nil {
		l.end(ErrNotLeader)
	}
	if len(commands) > 0 {
		l.committing.Lock()
		defer l.committing.Unlock()
		defer l.saveIfAlone()
	}
	start := time.Now()
	applied, err := l.propose(&fsm.Entry{
		Term:     l.number,
		Time:     fsm.Millis(l.node.cfg.Now().UnixMilli()),
		Uptime:   l.Uptime(),
		Commands: commands,
	})
	if err != nil || applied.Term != l.number {
		l.end(ErrNotLeader)
		return nil, ErrNotLeader
	}
	l.node.metrics.commitSeconds.Observe(time.Since(start).Seconds())
	l.keeper.Observe(commands, applied.Results)
	return applied.Results, nil
}

// quietGap is how long after the last an entry with commands counts as alone.
const quietGap = 100 * time.Millisecond

// saveIfAlone has the node store at once that an entry is committed, unless entries follow
// closely enough to prove each other. Otherwise a crash would leave the latest IDs in an entry
// that looks uncommitted, and which a leader that was put back could overwrite unnoticed.
func (l *Leadership) saveIfAlone() {
	if time.Since(l.lastCommit) > quietGap {
		wake(l.node.watch.wakeSave)
	}
	l.lastCommit = time.Now()
}

// propose appends entry to the log, and waits until this node's FSM has applied it or the
// Leadership ends.
func (l *Leadership) propose(entry *fsm.Entry) (*fsm.Applied, error) {
	if err := l.node.proposals.Acquire(l.ctx, 1); err != nil { // fails if the Leadership has ended
		return nil, err
	}
	defer l.node.proposals.Release(1)
	future := l.raft.Apply(entry.Encode(), transportTimeout)
	if err := await(l.ctx, future); err != nil {
		return nil, err
	}
	applied, ok := future.Response().(*fsm.Applied)
	if !ok {
		return nil, fmt.Errorf("log entry %d was not applied", future.Index())
	}
	return applied, nil
}

// Context returns a context that ends with the Leadership. Its cause matches
// [ids.ErrUnavailable], or is the node's failure.
func (l *Leadership) Context() context.Context { return l.ctx }

// Fail stops the node after an invariant has been broken. err should say what went wrong
// and how to repair it.
func (l *Leadership) Fail(err error) { l.node.stop(err) }

// Self returns the leader, which is this node.
func (l *Leadership) Self() Member { return l.node.self }

// State returns the replicated state.
func (l *Leadership) State() *fsm.FSM { return l.node.state }

// Uptime returns how long the cluster has had a leader, summed over all Leaderships; see
// [fsm.Entry]. Request keys age by it, and it limits how fast periods close.
func (l *Leadership) Uptime() time.Duration { return l.baseUptime + l.uptimeClock().Sub(l.uptimeBegan) }

// uptimeClock reads the monotonic clock, or the one with which a test lets days pass at once.
func (l *Leadership) uptimeClock() time.Time {
	if read := l.node.cfg.UptimeClock; read != nil {
		return read()
	}
	return time.Now()
}
