package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/release"
	"github.com/idraft/idraft/internal/store"
)

// archiveWait is how long a cluster that has just started waits for a silent archive.
const archiveWait = 5 * time.Second

var errMoved = errors.New("no member is at a peer address that the cluster has had, so this may be a copy of it: " +
	"if it is the real cluster, run `idraft archive adopt`; if it is a copy, stop it")

// Archive returns the leader's handle on the archive.
func (l *Leadership) Archive() *archive.Keeper { return l.keeper }

func (l *Leadership) newKeeper() *archive.Keeper {
	n := l.node
	return archive.NewKeeper(l.ctx, archive.Config{
		Log: archiveLog{n.state, l}, State: n.state, OpenStore: n.cfg.OpenStore, Origin: n.origin, NewSpool: n.newSpool,
		Now: n.cfg.Now, ClusterTime: l.Now, MayWrite: l.checkNotMoved, ProbeMembers: n.probeMembers,
		Halt: n.watch.HaltByArchive, Logger: n.log,
	})
}

// archiveLog is a Leadership as an [archive.Log].
type archiveLog struct {
	*fsm.FSM
	leadership *Leadership
}

func (a archiveLog) Confirm(ctx context.Context) error { return a.leadership.Confirm(ctx) }

func (a archiveLog) Commit(commands ...fsm.Command) error {
	if err := a.leadership.Require(fsm.ArchiveFeature); err != nil {
		return err
	}
	results, err := a.leadership.Commit(commands)
	if err != nil {
		return err
	}
	return results[0].Err
}

func (n *Node) origin() archive.Origin {
	return archive.Origin{Cluster: n.ClusterID(), Release: release.Version(), Endpoints: endpointsOf(n.raftServers())}
}

// spoolFile is a file that removes its directory when it is closed.
type spoolFile struct{ *os.File }

func (n *Node) newSpool() (archive.Spool, error) {
	dir, err := n.dir.TempDir()
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "record")
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return spoolFile{file}, nil
}

func (f spoolFile) Close() error {
	return errors.Join(f.File.Close(), os.RemoveAll(filepath.Dir(f.Name())))
}

// checkArchiveAtStart holds back a Leadership until the archive has shown that the cluster's
// disks were not all put back, or has been silent for archiveWait.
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

// noteAddresses finds out from the members' reports whether the cluster has moved. If it has not,
// it records their present addresses, so that members can move or be replaced one by one.
func (l *Leadership) noteAddresses(reports []Report) {
	a := l.node.state.Archive()
	recorded, stays := strings.Fields(a.Addresses), a.Addresses == ""
	var present []string
	for _, r := range reports {
		present = append(present, r.Member.PeerAddress)
		stays = stays || r.Role != Unreachable && slices.Contains(recorded, r.Member.PeerAddress)
	}
	l.moved.Store(!stays)
	if a.On() && stays && l.node.leadership.Load() == l && !slices.Equal(present, recorded) && l.noting.TryLock() {
		l.goroutines.Go(func() {
			defer l.noting.Unlock()
			// After a failure the next round tries again.
			_ = archiveLog{l.node.state, l}.Commit(&fsm.NoteAddresses{Addresses: strings.Join(present, " ")})
		})
	}
}

// checkNotMoved keeps a cluster from writing whose addresses have all changed. If it is a copy,
// its record would halt the original.
func (l *Leadership) checkNotMoved(ctx context.Context) error {
	// Cluster time is known after the first round of reports, and so is l.moved.
	if _, err := l.Now(ctx); err != nil {
		return err
	}
	if l.moved.Load() {
		return errMoved
	}
	return nil
}

// watchArchive checks that this node could write records if it led, until the node stops.
func (n *Node) watchArchive() {
	var (
		url    string
		opened store.Store
		last   time.Time
	)
	for sleep(n.ctx, watchInterval) {
		a := n.state.Archive()
		if !a.On() {
			n.archiveProblem.Store(nil)
			continue
		}
		if a.URL == url && time.Since(last) < archive.LookInterval(a.ArchiveSettings) {
			continue
		}
		var err error
		if a.URL != url {
			opened, err = n.cfg.OpenStore(a.URL)
		}
		if last = time.Now(); err == nil {
			url, err = a.URL, archive.CheckAccess(n.ctx, opened, a)
		}
		n.archiveProblem.Store(&err)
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
	if err := n.archiveProblem.Load(); err != nil && *err != nil {
		problem = shorten((*err).Error())
	}
	return nil, problem
}

// shorten keeps what a store has said within the size of a call between members.
func shorten(problem string) string {
	const limit = 2000
	return strings.ToValidUTF8(problem[:min(len(problem), limit)], "")
}

// probeMembers is [archive.Config.ProbeMembers].
func (n *Node) probeMembers(url, name string) error {
	servers := n.servers()
	problems := make([]error, len(servers))
	var probing sync.WaitGroup
	for i, s := range servers {
		if s.ID == n.self.ID {
			continue
		}
		probing.Go(func() {
			switch reply, err := n.network.Call(s.Member, []byte(callProbe+name+" "+url), archive.MemberProbeTimeout+n.callTimeout()); {
			case err != nil || len(reply) == 0:
				problems[i] = fmt.Errorf("%s does not answer (%w), and every member must be checked: bring it back or remove it", s.Name, cmp.Or(err, errNoAnswer))
			case string(reply) != probeOK:
				problems[i] = fmt.Errorf("on %s: %s", s.Name, reply)
			}
		})
	}
	probing.Wait()
	return errors.Join(problems...)
}

// probeOK is the reply to a callProbe that has found no problem.
const probeOK = "ok"

// answerProbe is the other side of probeMembers.
func (n *Node) answerProbe(request string) []byte {
	ctx, cancel := context.WithTimeout(n.ctx, archive.MemberProbeTimeout)
	defer cancel()
	name, url, _ := strings.Cut(request, " ")
	s, err := n.cfg.OpenStore(url)
	if err == nil {
		err = archive.ProbeShared(ctx, s, name)
	}
	if err != nil {
		return []byte(shorten(err.Error()))
	}
	return []byte(probeOK)
}
