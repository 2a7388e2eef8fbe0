package cluster

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/store"
)

// archiveWait is how long a cluster that has just started waits for a silent archive.
const archiveWait = 5 * time.Second

// checkArchiveAtStart holds back a Leadership until the archive has shown that the cluster's
// disks were not all put back, or has been silent for archiveWait. If only the leader cannot read
// it, that is time enough for judgeRecords to hear the other members.
//
// That is needed only while most voters have just started. A majority that has followed a serving
// leader since then is a witness itself, so an ordinary failover does not wait for the archive.
func (l *Leadership) checkArchiveAtStart() {
	if !l.node.state.Archive().On() {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, archiveWait)
	defer cancel()
	looked := make(chan error, 1)
	l.goroutines.Go(func() {
		err := l.keeper.Check(ctx)
		for err != nil && l.node.Halted() == nil && sleep(ctx, watchInterval) {
			err = l.keeper.Check(ctx)
		}
		looked <- err
	})
	select {
	case <-l.node.whenMostHaveServed():
	case err := <-looked:
		if err != nil && l.ctx.Err() == nil && l.node.Halted() == nil {
			l.node.log.Error("the cluster starts without having read its archive, and cannot tell whether its disks were put back", "err", err)
		}
	}
}

// whenMostHaveServed returns a channel that is closed if a majority of the voters have each led
// or followed a serving leader since they started.
func (n *Node) whenMostHaveServed() <-chan struct{} {
	var (
		voters, quorum = n.votersExcept("")
		most           = make(chan struct{})
		mu             sync.Mutex
	)
	for _, v := range voters {
		n.goroutines.Go(func() {
			if !n.askReport(v.Member).HasServed {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if quorum--; quorum == 0 {
				close(most)
			}
		})
	}
	return most
}

// archiveLook is what a member has last found in the archive.
type archiveLook struct {
	newest archive.Header
	err    error
}

// watchArchive looks at the archive until the node stops. That shows whether the node could write
// records if it led, and lets a leader that cannot read the archive judge what is in it.
func (n *Node) watchArchive() {
	var (
		url    string
		opened store.Store
		last   time.Time
	)
	for sleep(n.ctx, watchInterval) {
		a := n.state.Archive()
		if !a.On() {
			n.lastLook.Store(nil)
			continue
		}
		if a.URL == url && time.Since(last) < archive.LookInterval(a.ArchiveSettings) {
			continue
		}
		var look archiveLook
		if a.URL != url {
			url = ""
			opened, look.err = n.cfg.OpenStore(a.URL)
		}
		if last = time.Now(); look.err == nil {
			url = a.URL
			look.newest, look.err = archive.Newest(n.ctx, opened, a)
		}
		n.lastLook.Store(&look)
	}
}

// unknownRecord returns the newest record that this node has seen, if its state does not show it as
// planned. The state may only be behind.
func (n *Node) unknownRecord() *archive.Header {
	if look := n.lastLook.Load(); look != nil && archive.IsUnplanned(n.state.Archive(), look.newest) {
		return &look.newest
	}
	return nil
}

// judgeRecords halts the cluster if a member reports a record that was never planned.
func (l *Leadership) judgeRecords(reports []Report) {
	for _, r := range reports {
		if seen := r.UnknownRecord; seen != nil && archive.IsUnplanned(l.node.state.Archive(), *seen) {
			l.goroutines.Go(func() { l.keeper.Judge(l.ctx, *seen) })
			return
		}
	}
}

// archiveHealth returns the health of the archive if this node leads, and why the node cannot use
// the archive, or "".
func (n *Node) archiveHealth() (health *archive.Health, problem string) {
	if !n.state.Archive().On() {
		return nil, ""
	}
	if l := n.leadership.Load(); l != nil {
		health = new(l.keeper.Health())
		health.Problem = shorten(health.Problem)
		return health, health.Problem
	}
	if look := n.lastLook.Load(); look != nil && look.err != nil {
		problem = shorten(look.err.Error())
	}
	return nil, problem
}

// shorten keeps what a store has said within the size of a call between members.
func shorten(problem string) string {
	const limit = 2000
	return strings.ToValidUTF8(problem[:min(len(problem), limit)], "")
}
