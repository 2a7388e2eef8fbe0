package cluster

import (
	"context"
	"slices"
	"time"
)

const (
	watchInterval   = 500 * time.Millisecond
	catchUpInterval = 20 * time.Millisecond
)

// admit makes m a voter. It is a learner until it has caught up, because a
// voter that is behind can stall every commit. The caller holds reseating, or
// is the Term's only goroutine.
func (t *Term) admit(ctx context.Context, m Member) error {
	if isVoter, err := t.train(ctx, m); isVoter || err != nil {
		return err
	}
	return await(ctx, t.raft.AddVoter(m.ID, m.Address(), 0, transportTimeout))
}

// train makes m a learner, unless it has a seat, and waits until it has caught up.
func (t *Term) train(ctx context.Context, m Member) (isVoter bool, err error) {
	seats := t.node.seats()
	if i := slices.IndexFunc(seats, func(s seat) bool { return s.ID == m.ID }); i >= 0 && seats[i].voter {
		return true, nil
	} else if i < 0 {
		if err := await(ctx, t.raft.AddNonvoter(m.ID, m.Address(), 0, transportTimeout)); err != nil {
			return false, err
		}
	}
	for target := t.State().Meta().Index; t.node.askReport(m).Applied < target; {
		if !sleep(ctx, catchUpInterval) {
			return false, context.Cause(ctx)
		}
	}
	return false, nil
}

// watchMembers reads cluster time, logs members that fail and return, and keeps
// the configuration in step with what each says of itself: its addresses and its
// command version.
func (t *Term) watchMembers() {
	troubles := make(map[MemberID]string)
	for first := true; first || sleep(t.ctx, watchInterval); first = false {
		seats := t.node.seats()
		reports := make(chan []Report, 1)
		go func() { reports <- t.node.askReports(seats) }()
		select {
		case <-t.ctx.Done(): // a silent member must not hold up the next Term
		case all := <-reports:
			if now, ok := clusterTime(seats, all); ok {
				t.clock.set(now)
			}
			t.spare.Store(int64(spareVoters(seats, all)))
			for i, report := range all {
				t.logTrouble(report, troubles)
				if report.Member != seats[i].Member {
					t.reseat(report.Member)
				}
			}
		}
	}
}

// spareVoters returns how many more voters can fail before the quorum is lost.
func spareVoters(seats []seat, reports []Report) int {
	voters, working := 0, 0
	for i, s := range seats {
		if s.voter {
			voters++
			if reports[i].Role != Unreachable && !reports[i].Stalled {
				working++
			}
		}
	}
	return working - (voters/2 + 1)
}

// logTrouble logs a change in what is wrong with another member. It keeps the last
// message about each in troubles.
func (t *Term) logTrouble(report Report, troubles map[MemberID]string) {
	m, trouble := report.Member, ""
	if report.Role == Unreachable {
		trouble = "member is unreachable"
	} else if report.Stalled {
		trouble = "member makes no progress"
	}
	switch {
	case trouble == troubles[m.ID] || m.ID == t.node.self.ID:
	case trouble == "":
		t.node.log.Info("member is back", "member", m.Name)
		delete(troubles, m.ID)
	case !t.node.leaving.Load():
		t.node.log.Warn(trouble, "member", m.Name, "err", report.Problem)
		troubles[m.ID] = trouble
	}
}

// reseat records what a member now says of itself. A failure is retried at the
// next look.
func (t *Term) reseat(m Member) {
	if !t.reseating.TryLock() {
		return
	}
	defer t.reseating.Unlock()
	if !slices.ContainsFunc(t.node.seats(), func(s seat) bool { return s.ID == m.ID }) {
		return
	}
	// On a member that has a seat, this changes the address and leaves the vote.
	if await(t.ctx, t.raft.AddNonvoter(m.ID, m.Address(), 0, transportTimeout)) == nil {
		t.node.log.Info("member has changed", "member", m.Name, "endpoint", m.Endpoint, "peer", m.PeerAddress, "version", m.Version)
	}
}
