package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/release"
)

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
