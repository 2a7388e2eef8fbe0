package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// maxMembers leaves a cluster of five room to add new members before it removes old ones.
const maxMembers = 7

// catchUpInterval is the pause between polls while waiting for another member.
const catchUpInterval = 20 * time.Millisecond

// server is a member as Raft's configuration records it.
type server struct {
	Member
	voter bool
}

// raftServers returns Raft's latest configuration, which may not be committed yet. An
// empty node has none.
func (n *Node) raftServers() []raft.Server {
	if r := n.raft.Load(); r != nil {
		return r.GetConfiguration().Configuration().Servers
	}
	return nil
}

// servers returns the members in Raft's latest configuration, ordered by name.
func (n *Node) servers() []server {
	configured := n.raftServers()
	servers := make([]server, len(configured))
	for i, s := range configured {
		servers[i] = server{Member: peer.ParseAddress(s.Address), voter: s.Suffrage == raft.Voter}
	}
	slices.SortFunc(servers, func(a, b server) int { return cmp.Compare(a.Name, b.Name) })
	return servers
}

// Require refuses a feature that some member, voter or learner, does not understand, because
// an entry that used it would stop that member. Call it before [Leadership.Commit], which
// checks again but can refuse only by ending the Leadership.
func (n *Node) Require(feature fsm.Feature) error {
	if feature.Since <= fsm.FirstVersion {
		return nil
	}
	var behind []string
	for _, s := range n.servers() {
		if s.Version < feature.Since {
			behind = append(behind, s.Name)
		}
	}
	if behind != nil {
		return fsm.ErrNotUnderstood(feature, behind)
	}
	return nil
}

// Require is [Node.Require].
func (l *Leadership) Require(feature fsm.Feature) error { return l.node.Require(feature) }

// server looks up one member in Raft's latest configuration.
func (n *Node) server(id MemberID) (server, bool) {
	for _, s := range n.servers() {
		if s.ID == id {
			return s, true
		}
	}
	return server{}, false
}

// votersExcept returns the voters other than id, and the size of a majority of all voters,
// id included.
func (n *Node) votersExcept(id MemberID) (others []server, quorum int) {
	voters := slices.DeleteFunc(n.servers(), func(s server) bool { return !s.voter })
	quorum = len(voters)/2 + 1
	return slices.DeleteFunc(voters, func(s server) bool { return s.ID == id }), quorum
}

// reconfigure runs change, unless another change is under way. The context that it passes
// on also ends with the Leadership.
//
// It first commits an empty entry. An earlier attempt may have left a configuration in the
// log that is not committed, and change must not take that for finished work.
func (l *Leadership) reconfigure(ctx context.Context, change func(context.Context) error) error {
	if !l.reconfiguring.TryLock() {
		return ids.ErrUnavailable.Errorf("another change of members is under way")
	}
	defer l.reconfiguring.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	if _, err := l.Commit(nil); err != nil {
		return err
	}
	return change(ctx)
}

// Add makes m a voter, and removes the member that it replaces, if any. m must have joined
// the cluster with [Node.Join].
//
// Like Remove and Transfer, Add skips the steps that are already done. After
// [ids.ErrUnavailable], call it again on whichever node then leads.
func (l *Leadership) Add(ctx context.Context, m Member, replaces MemberID) error {
	return l.reconfigure(ctx, func(ctx context.Context) error {
		report := l.node.askReport(m)
		if report.Role == Unreachable {
			return ids.ErrConflict.Errorf("the leader cannot reach %s at its peer address %s: %s", m.Name, m.PeerAddress, report.Problem)
		}
		m = report.Member
		if err := l.checkNewMember(m, replaces); err != nil {
			return err
		}
		errNotCaughtUp := ids.ErrUnavailable.Errorf("%s has not caught up yet", m.Name)
		if _, err := l.catchUp(ctx, m); err != nil {
			return errNotCaughtUp
		}
		// An unreachable member is removed before its replacement votes. With both among
		// the voters, the majority would be larger and would depend on the new member.
		if old, ok := l.node.server(replaces); ok && l.node.askReport(old.Member).Role == Unreachable {
			if err := l.remove(ctx, replaces); err != nil {
				return err
			}
		}
		if l.addVoter(ctx, m) != nil {
			return errNotCaughtUp
		}
		return l.remove(ctx, replaces)
	})
}

// checkNewMember refuses a member that could not apply the log, that would exceed
// maxMembers, or that clashes with a member that stays.
func (l *Leadership) checkNewMember(m Member, replaces MemberID) error {
	if m.ID == replaces {
		return ids.ErrInvalid.Errorf("%s cannot replace itself: stop it and empty its data directory first", m.Name)
	}
	if used := l.State().Meta().Version; m.Version < used {
		return ids.ErrConflict.Errorf("%s understands command version %d and the cluster has used %d: upgrade it first", m.Name, m.Version, used)
	}
	staying := slices.DeleteFunc(l.node.servers(), func(s server) bool { return s.ID == m.ID || s.ID == replaces })
	if len(staying) >= maxMembers {
		return ids.ErrLimit.Errorf("the cluster has its limit of %d members", maxMembers)
	}
	for _, s := range staying {
		if checkDistinct(m, s.Member) != nil {
			return ids.ErrConflict.Errorf("member %s has the same name or peer address: to take its place, use `idraft member replace %s`", s.Name, s.Name)
		}
	}
	return nil
}

// addVoter makes m a voter, but only after it has caught up as a learner, because a voter
// that is behind can stall every commit. The caller holds l.reconfiguring, or runs before
// the Leadership starts to serve.
func (l *Leadership) addVoter(ctx context.Context, m Member) error {
	if isVoter, err := l.catchUp(ctx, m); isVoter || err != nil {
		return err
	}
	return await(ctx, l.raft.AddVoter(m.ID, m.Address(), 0, transportTimeout))
}

// catchUp adds m as a learner if it is not a member, and waits until it has applied all
// that the leader had applied by then. If m is already a voter, it reports so at once.
func (l *Leadership) catchUp(ctx context.Context, m Member) (isVoter bool, err error) {
	if s, isMember := l.node.server(m.ID); s.voter {
		return true, nil
	} else if !isMember {
		if err := await(ctx, l.raft.AddNonvoter(m.ID, m.Address(), 0, transportTimeout)); err != nil {
			return false, err
		}
	}
	for target := l.State().Meta().Index; l.node.askReport(m).Applied < target; {
		if !sleep(ctx, catchUpInterval) {
			return false, context.Cause(ctx)
		}
	}
	return false, nil
}

// updateMember writes a member's new name, addresses or command version into the
// configuration. If it cannot, watchMembers calls it again after the next poll.
func (l *Leadership) updateMember(m Member) {
	if !l.reconfiguring.TryLock() {
		return
	}
	defer l.reconfiguring.Unlock()
	if _, isMember := l.node.server(m.ID); !isMember {
		return // it was removed after it reported, and must not be added back
	}
	// For an existing member, AddNonvoter only changes the address. A voter stays a voter.
	if await(l.ctx, l.raft.AddNonvoter(m.ID, m.Address(), 0, transportTimeout)) == nil {
		l.node.log.Info("member has changed", "member", m.Name, "endpoint", m.Endpoint, "peer", m.PeerAddress, "version", m.Version)
	}
}

// Remove removes a member. It succeeds if id is not a member.
func (l *Leadership) Remove(ctx context.Context, id MemberID) error {
	return l.reconfigure(ctx, func(ctx context.Context) error { return l.remove(ctx, id) })
}

// remove is Remove for a caller that is inside reconfigure.
//
// Invariant: a voter is removed only while a majority of the remaining voters is ready, so
// that the cluster can still commit afterwards. The leader never removes itself: it
// transfers the leadership, and the caller's retry has the next leader remove it.
func (l *Leadership) remove(ctx context.Context, id MemberID) error {
	servers := l.node.servers()
	i := slices.IndexFunc(servers, func(s server) bool { return s.ID == id })
	if i < 0 {
		return nil
	}
	member := servers[i]
	rest := slices.DeleteFunc(servers, func(s server) bool { return s.ID == id || !s.voter })
	answering, ready := 0, 0
	for _, report := range l.node.askReports(rest) {
		if report.Role != Unreachable {
			answering++
		}
		if report.Problem == "" {
			ready++
		}
	}
	switch {
	case !member.voter:
	case answering <= len(rest)/2:
		return ids.ErrConflict.Errorf("removing %s would lose the quorum: only %d of the %d other voters answer; bring them back or replace them first",
			member.Name, answering, len(rest))
	case ready <= len(rest)/2:
		return ids.ErrUnavailable.Errorf("%s can go once a majority of the other voters is ready", member.Name)
	}
	if id == l.node.self.ID {
		target, ok := l.node.transferTarget()
		if !ok {
			return ids.ErrUnavailable.Errorf("no member is ready to take the lead from %s", member.Name)
		}
		return l.transferAndRetry(ctx, target)
	}
	if await(ctx, l.raft.RemoveServer(id, 0, transportTimeout)) != nil {
		return ErrNotLeader
	}
	l.node.log.Info("member removed", "member", member.Name, "id", id)
	return nil
}
