package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/store"
)

// ArchiveState is the state that a node has read from the archive at URL.
type ArchiveState struct {
	*archive.State
	URL string
}

// errArchive names the archive in an error that has come from it, and gives that a reason.
func errArchive(ctx context.Context, url string, err error) error {
	if err == nil || errors.Is(err, ids.ErrUnavailable) {
		return err
	}
	return archive.Refusal(ctx).Errorf("the archive %s: %v", url, err)
}

// openArchive opens the store at a URL that an admin has given, and returns its canonical form.
func (n *Node) openArchive(ctx context.Context, url string) (store.Store, string, error) {
	url, err := store.Canonical(url)
	if err != nil {
		return nil, "", err
	}
	s, err := n.cfg.OpenStore(url)
	return s, url, errArchive(ctx, url, err)
}

// ProbeArchive checks that this node could go on with the archive at url, and returns its ID.
func (n *Node) ProbeArchive(ctx context.Context, url string) (id string, err error) {
	s, url, err := n.openArchive(ctx, url)
	if err != nil {
		return "", err
	}
	probing, cancel := context.WithTimeout(ctx, archive.ProbeTimeout)
	defer cancel()
	if id, err = archive.Identify(probing, s); err == nil {
		err = store.Probe(probing, s, nil)
	}
	return id, errArchive(ctx, url, err)
}

// ReadArchive passes the state in the archive at url to send, with a function that writes it as a
// backup. record is as in [archive.Request]. Unless newCluster is empty, ReadArchive first takes
// the archive over for the cluster of that ID.
func (n *Node) ReadArchive(ctx context.Context, url string, record uint64, newCluster string,
	send func(state ArchiveState, backUp func(io.Writer) error) error,
) error {
	if !n.resuming.TryLock() {
		return errResuming
	}
	defer n.resuming.Unlock()
	req := archive.Request{Record: record}
	if newCluster != "" {
		if n.ClusterID() != "" {
			return ids.ErrConflict.Errorf("node %s already belongs to cluster %s: only an empty node takes an archive over for a new one", n.self.Name, n.ClusterID())
		}
		req.Claim = n.claim()
		req.Claim.Cluster = newCluster
	}
	state, err := n.readArchive(ctx, url, req)
	if err != nil {
		return err
	}
	return send(state, func(out io.Writer) error {
		return errArchive(ctx, state.URL, state.Write(ctx, out, state.URL, state.Label()))
	})
}

func (n *Node) claim() *archive.Claim {
	return &archive.Claim{Origin: n.origin(), Nonce: rand.Text(), Time: n.cfg.Now()}
}

func (n *Node) readArchive(ctx context.Context, url string, req archive.Request) (ArchiveState, error) {
	s, url, err := n.openArchive(ctx, url)
	if err != nil {
		return ArchiveState{}, err
	}
	state, err := archive.Read(ctx, s, req)
	return ArchiveState{State: state, URL: url}, errArchive(ctx, url, err)
}

// Adoption is a resume that also merges the state in the archive, and takes the archive over.
type Adoption struct {
	// TakeOver halts the cluster and stores the takeover. Without it nothing changes.
	TakeOver bool
	// Record is as in [archive.Request].
	Record uint64
}

// PrepareAdopt is [Node.PrepareResume] for a cluster that is to adopt its archive.
func (n *Node) PrepareAdopt(ctx context.Context, adoption Adoption, send func(plan ResumePlan, backUp func(io.Writer) error) error) error {
	return n.prepare(ctx, &adoption, send)
}

// surveyForAdoption returns the survey of a cluster that has stopped or has moved. For a takeover
// it halts the members first, so that their logs stay as they are merged.
func (n *Node) surveyForAdoption(adoption Adoption) (survey, error) {
	s, err := n.survey()
	if errors.Is(err, errNotHalted) {
		if !slices.ContainsFunc(n.Reports(false), func(r Report) bool { return r.Moved }) {
			return s, ids.ErrConflict.Errorf("the cluster is not halted and has not moved, so there is nothing to adopt: see `idraft archive status`")
		}
		err = s.checkMajority(n.self)
		if err == nil && adoption.TakeOver {
			n.watch.HaltByArchive("an admin has begun to adopt the archive")
			return n.survey()
		}
	}
	return s, err
}

// archiveReplica reads the archive that the members know of, and returns its state as one more
// replica, in a file in dir.
func (n *Node) archiveReplica(ctx context.Context, adoption Adoption, members []fsm.Replica, dir string) (ArchiveState, io.ReadSeekCloser, error) {
	a, err := fsm.ArchiveOf(members)
	if err != nil {
		return ArchiveState{}, nil, err
	}
	if !a.On() {
		return ArchiveState{}, nil, ids.ErrConflict.Errorf("the members know of no archive: run `idraft cluster resume`, or restore empty nodes with `idraft archive restore`")
	}
	req := archive.Request{ID: a.ID, Record: adoption.Record}
	if adoption.TakeOver {
		req.Claim = n.claim()
	}
	state, err := n.readArchive(ctx, a.URL, req)
	if err != nil {
		return ArchiveState{}, nil, fmt.Errorf("%w; if the archive is gone for good, recover with `idraft snapshot save --data` and `idraft snapshot restore`", err)
	}
	file, err := spool(filepath.Join(dir, "archive"), func(out io.Writer) error { return state.Write(ctx, out, state.URL, nil) })
	return state, file, errArchive(ctx, a.URL, err)
}
