package cluster

import (
	"context"
	"slices"

	"github.com/idraft/idraft/cluster/internal/witness"
	"github.com/idraft/idraft/ids"
)

// Halt says why a cluster issues nothing until an admin resumes it.
type Halt = witness.Halt

// Alarm says that a client has claimed to have seen more of a sequence than the cluster has
// issued. A claim can be made up, so it halts nothing.
type Alarm = witness.Alarm

// adoptCure is what to do about a halt by the archive.
const adoptCure = "if this is the cluster that should issue IDs, an admin must run `idraft archive adopt`; otherwise stop it for good"

// Halted returns nil unless this node knows the cluster to be halted.
func (n *Node) Halted() *Halt { return n.watch.Standing().Halt }

// Barred returns why this node takes no part in the cluster, which is that it is halted or
// rewound, or else nil.
func (n *Node) Barred() error {
	switch standing := n.watch.Standing(); {
	case standing.Halt != nil && standing.Halt.ByArchive:
		return ids.ErrUnavailable.Errorf("the cluster is halted, because it could repeat IDs: %s; %s", standing.Halt.Cause, adoptCure)
	case standing.Halt != nil:
		return ids.ErrUnavailable.Errorf("the cluster is halted, because it has lost history and could repeat IDs: %s; "+
			"an admin must run `idraft cluster resume`", standing.Halt.Cause)
	case standing.Rewind != nil:
		return ids.ErrUnavailable.Errorf("the node's disk was put back: it has lost log entry %d, which %s knows that it had stored; "+
			"it has no vote until a leader that the other voters elect has caught it up", standing.Rewind.Lost.Index, standing.Rewind.Witness)
	}
	return nil
}

// Alarm returns the alarm that stands, or nil.
func (n *Node) Alarm() *Alarm { return n.watch.Standing().Notices.Alarm }

// RaiseAlarm raises an alarm on every member, unless one stands.
func (n *Node) RaiseAlarm(token, sequence string) {
	if n.Alarm() == nil {
		n.watch.RaiseAlarm(Alarm{Token: token, Sequence: sequence, Member: n.self.Name, Time: n.cfg.Now().UTC()})
	}
}

// ClearAlarm clears the alarm. Members that do not answer learn of it when they return.
func (n *Node) ClearAlarm(ctx context.Context) error { return n.changeNotice(ctx, n.watch.ClearAlarm) }

// TokensRequired reports whether the cluster remembers that all its members have required
// tokens. A node without an admin token must then not take its callers for admins.
func (n *Node) TokensRequired() bool { return n.watch.Standing().Notices.TokensRequired() }

// OpenToAnyone makes the cluster forget that it requires tokens. It remembers again once some
// member has run without them, and then all require them.
func (n *Node) OpenToAnyone(ctx context.Context) error {
	return n.changeNotice(ctx, n.watch.OpenToAnyone)
}

// changeNotice first hears the members, so that change builds on the latest notices. It
// returns once the change is stored here, and told to the members that answer.
func (n *Node) changeNotice(ctx context.Context, change func()) error {
	if n.raft.Load() == nil {
		return ErrEmpty
	}
	n.exchangeWithAll(n.servers(), n.callTimeout())
	if ctx.Err() != nil {
		return ids.ErrUnavailable.Errorf("the members did not answer in time")
	}
	change()
	if n.save() != nil {
		return errStopping
	}
	n.exchangeWithAll(n.servers(), n.callTimeout())
	return nil
}

// rememberIfTokensAreRequired notes that all members require tokens. While the cluster is
// being formed, or this node is behind, its configuration may not list them all.
func (n *Node) rememberIfTokensAreRequired(servers []server, statements map[MemberID]witness.Statement) {
	isOpen := func(s server) bool { return !statements[s.ID].RequiresTokens }
	if !slices.ContainsFunc(servers, isOpen) && n.Ready() == nil && slices.Equal(servers, n.servers()) {
		n.watch.RequireTokens()
	}
}

// logStanding logs each change of standing that an operator must know of, until the node
// stops.
func (n *Node) logStanding() {
	before := &witness.Standing{Epoch: n.watch.Standing().Epoch}
	for {
		select {
		case <-n.watch.wakeLog:
		case <-n.ctx.Done():
			return
		}
		now := n.watch.Standing()
		if now.Epoch != before.Epoch {
			n.log.Info("the cluster has been resumed", "index", now.Epoch.Index)
		}
		if now.Halt != nil && now.Halt != before.Halt {
			cure := "see `idraft status`, and then `idraft cluster resume`"
			if now.Halt.ByArchive {
				cure = adoptCure
			}
			n.log.Error("the cluster is halted", "cause", now.Halt.Cause, "found_by", now.Halt.Member, "cure", cure)
		}
		switch {
		case now.Rewind != nil && now.Rewind != before.Rewind:
			n.metrics.rewinds.Inc()
			n.log.Warn("this member's disk was put back", "lost_entry", now.Rewind.Lost.Index, "witness", now.Rewind.Witness)
		case now.Rewind == nil && before.Rewind != nil && now.Epoch == before.Epoch:
			n.log.Info("this member has caught up, and votes again")
		}
		if alarm := now.Notices.Alarm; alarm != nil && alarm != before.Notices.Alarm {
			n.log.Error("alarm: a client is ahead of the cluster", "token", alarm.Token, "sequence", alarm.Sequence, "member", alarm.Member)
		}
		before = now
	}
}
