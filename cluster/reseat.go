package cluster

import (
	"context"
	"slices"

	"github.com/idraft/idraft/ids"
)

// maxSeats leaves room to move a cluster of five while it keeps its voters.
const maxSeats = 7

// Join enlists this node, if it is empty, in a running cluster. It has no vote
// until a leader has brought it up to date.
func (n *Node) Join(cluster string) error {
	n.enlisting.Lock()
	defer n.enlisting.Unlock()
	switch current := n.ClusterID(); current {
	case cluster:
		return nil
	case "":
		return n.enlist(cluster, nil, nil)
	default:
		return ids.ErrConflict.Errorf("node %s belongs to another cluster, %s: a new member needs an empty data directory", n.self.Name, current)
	}
}

// Add makes m a voter and then removes the member that it replaces, if any.
// Like Remove and Transfer it does what is left to do, so after
// [ids.ErrUnavailable] it should be called again, on whichever node then leads.
func (t *Term) Add(ctx context.Context, m Member, replaces MemberID) error {
	return t.reconfigure(ctx, func(ctx context.Context) error {
		report := t.node.askReport(m)
		if report.Role == Unreachable {
			return ids.ErrConflict.Errorf("the leader cannot reach %s at its peer address %s: %s", m.Name, m.PeerAddress, report.Problem)
		}
		m = report.Member
		if err := t.checkNewcomer(m, replaces); err != nil {
			return err
		}
		errLearning := ids.ErrUnavailable.Errorf("%s has not caught up yet", m.Name)
		if _, err := t.train(ctx, m); err != nil {
			return errLearning
		}
		// A dead member goes first. With both among the voters, the quorum would
		// depend on the newcomer.
		for _, s := range t.node.seats() {
			if s.ID == replaces && t.node.askReport(s.Member).Role == Unreachable {
				if err := t.remove(ctx, replaces); err != nil {
					return err
				}
			}
		}
		if t.admit(ctx, m) != nil {
			return errLearning
		}
		return t.remove(ctx, replaces)
	})
}

func (t *Term) checkNewcomer(m Member, replaces MemberID) error {
	if m.ID == replaces {
		return ids.ErrInvalid.Errorf("%s cannot replace itself: stop it and empty its data directory first", m.Name)
	}
	if used := t.State().Meta().Version; m.Version < used {
		return ids.ErrConflict.Errorf("%s understands command version %d and the cluster has used %d: upgrade it first", m.Name, m.Version, used)
	}
	staying := slices.DeleteFunc(t.node.seats(), func(s seat) bool { return s.ID == m.ID || s.ID == replaces })
	if len(staying) >= maxSeats {
		return ids.ErrLimit.Errorf("the cluster has its limit of %d members", maxSeats)
	}
	for _, s := range staying {
		if checkDistinct(m, s.Member) != nil {
			return ids.ErrConflict.Errorf("member %s has the same name or peer address: to take its place, use `idraft member replace %s`", s.Name, s.Name)
		}
	}
	return nil
}

// Remove removes a member, if it is one.
func (t *Term) Remove(ctx context.Context, id MemberID) error {
	return t.reconfigure(ctx, func(ctx context.Context) error { return t.remove(ctx, id) })
}

func (t *Term) remove(ctx context.Context, id MemberID) error {
	seats := t.node.seats()
	i := slices.IndexFunc(seats, func(s seat) bool { return s.ID == id })
	if i < 0 {
		return nil
	}
	leaver := seats[i]
	rest := slices.DeleteFunc(seats, func(s seat) bool { return s.ID == id || !s.voter })
	answering, ready := 0, 0
	for _, report := range t.node.askReports(rest) {
		if report.Role != Unreachable {
			answering++
		}
		if report.Problem == "" {
			ready++
		}
	}
	switch {
	case !leaver.voter:
	case answering <= len(rest)/2:
		return ids.ErrConflict.Errorf("removing %s would lose the quorum: only %d of the %d other voters answer; bring them back or replace them first",
			leaver.Name, answering, len(rest))
	case ready <= len(rest)/2:
		return ids.ErrUnavailable.Errorf("%s can go once a majority of the other voters is ready", leaver.Name)
	}
	if id == t.node.self.ID {
		heir, ok := t.node.heir()
		if !ok {
			return ids.ErrUnavailable.Errorf("no member is ready to take the lead from %s", leaver.Name)
		}
		return t.handOver(ctx, heir)
	}
	if await(ctx, t.raft.RemoveServer(id, 0, transportTimeout)) != nil {
		return ErrNotLeader
	}
	t.node.log.Info("member removed", "member", leaver.Name, "id", id)
	return nil
}

// Transfer hands the lead to a member, and succeeds on that member.
func (t *Term) Transfer(ctx context.Context, id MemberID) error {
	return t.reconfigure(ctx, func(ctx context.Context) error {
		if id == t.node.self.ID {
			return nil
		}
		seats := t.node.seats()
		i := slices.IndexFunc(seats, func(s seat) bool { return s.ID == id && s.voter })
		if i < 0 {
			return ids.ErrConflict.Errorf("only a voter can lead, and there is none with the id %q", id)
		}
		switch report := t.node.askReport(seats[i].Member); {
		case report.Role == Unreachable:
			return ids.ErrConflict.Errorf("%s cannot take the lead, since it does not answer: %s", seats[i].Name, report.Problem)
		case report.Problem != "":
			return ids.ErrUnavailable.Errorf("%s cannot take the lead yet: %s", seats[i].Name, report.Problem)
		}
		return t.handOver(ctx, seats[i].Member)
	})
}

// handOver always fails, so that the request goes on to the next leader.
func (t *Term) handOver(ctx context.Context, heir Member) error {
	_ = t.node.handOver(ctx, heir)
	return ids.ErrUnavailable.Errorf("the lead is being handed to %s", heir.Name)
}

// reconfigure runs one change at a time, on a configuration that is committed:
// an earlier attempt may have left one that is only logged.
func (t *Term) reconfigure(ctx context.Context, change func(context.Context) error) error {
	if !t.reseating.TryLock() {
		return ids.ErrUnavailable.Errorf("another change of members is under way")
	}
	defer t.reseating.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	if _, err := t.Commit(nil); err != nil {
		return err
	}
	return change(ctx)
}
