package cluster

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/cluster/internal/witness"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/release"
)

// stateTimeout bounds the transfer of one member's state.
const stateTimeout = 10 * time.Minute

var errResuming = ids.ErrLimit.Errorf("the node is already working on a resume or a restore")

// ResumePlan describes the states that a resume merges.
type ResumePlan struct {
	// Digest identifies the members' logs, for [Node.Resume].
	Digest string
	// Merged and Missing name the members that answered, and those that did not.
	Merged, Missing []string
	// Members names those with which the cluster goes on.
	Members []string
	// Notes are as in [fsm.Merged].
	Notes []string
	// Archive is the state in the archive, which only an adoption merges.
	Archive ArchiveState
}

// PrepareResume merges the states of all members that answer. It passes the plan to send, with
// a function that writes the result as a backup. It changes nothing.
func (n *Node) PrepareResume(ctx context.Context, send func(plan ResumePlan, backUp func(io.Writer) error) error) error {
	return n.prepare(ctx, nil, send)
}

// prepare prepares a resume, or an adoption if that is not nil.
func (n *Node) prepare(ctx context.Context, adoption *Adoption, send func(plan ResumePlan, backUp func(io.Writer) error) error) (err error) {
	if !n.resuming.TryLock() {
		return errResuming
	}
	defer n.resuming.Unlock()
	var s survey
	if adoption != nil {
		s, err = n.surveyForAdoption(*adoption)
	} else if s, err = n.survey(); err == nil {
		err = s.checkNotByArchive()
	}
	if err != nil {
		return err
	}
	return n.withScratch(func(dir string, merged *fsm.FSM) error {
		plan := ResumePlan{Digest: s.digest(), Missing: namesOf(s.missing(s.servers)), Members: namesOf(s.servers)}
		var replicas []fsm.Replica
		for i, m := range s.answered {
			file, err := spool(filepath.Join(dir, fmt.Sprint("replica-", i)), func(out io.Writer) error { return n.fetchState(ctx, m, out) })
			if err != nil {
				return ids.ErrUnavailable.Errorf("cannot get the state of %s: %v", m.Name, err)
			}
			defer file.Close()
			plan.Merged, replicas = append(plan.Merged, m.Name), append(replicas, fsm.Replica{Member: m.Name, State: file})
		}
		if adoption != nil {
			state, file, err := n.archiveReplica(ctx, *adoption, replicas, dir)
			if err != nil {
				return err
			}
			defer file.Close()
			replica := fsm.Replica{Member: "the archive", State: file}
			if state.NeedsSkip == "" {
				replica.Record = state.Newest.Nonce
			}
			plan.Archive, replicas = state, append(replicas, replica)
		}
		result, err := merged.Merge(replicas)
		if err != nil {
			return ids.ErrUnavailable.Errorf("cannot merge the members' states: %v", err)
		}
		plan.Notes = result.Notes
		// The backup is dated by the oldest state, since the suggested skip grows with its age.
		label := fsm.Backup{Time: result.Oldest.Time(), Cluster: n.ClusterID(), Release: release.Version()}
		return send(plan, func(out io.Writer) error { return merged.WriteBackup(out, label) })
	})
}

// withScratch runs work with a directory and an empty FSM, which it then removes.
func (n *Node) withScratch(work func(dir string, state *fsm.FSM) error) error {
	dir, err := n.dir.TempDir()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // or else the next start removes it
	var fault error
	state, err := fsm.New(filepath.Join(dir, "state.db"), func(err error) { fault = err })
	if err != nil {
		return err
	}
	defer state.Close()
	err = work(dir, state)
	return cmp.Or(fault, err)
}

// spool has fill write a new file, and returns it open at its start.
func spool(path string, fill func(io.Writer) error) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err = fill(file); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// fetchState copies what m's writeLoggedState writes. A state that is cut short fails its
// checksum in the merge.
func (n *Node) fetchState(ctx context.Context, m Member, out io.Writer) error {
	if m.ID == n.self.ID {
		return n.writeLoggedState(out)
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	conn, err := n.network.Dial(ctx, m, peer.State)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = io.Copy(out, conn)
	return err
}

// serveStates answers fetchState until the node stops.
func (n *Node) serveStates() {
	listener := n.network.Listener(peer.State)
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		n.goroutines.Go(func() {
			defer conn.Close()
			if err := errors.Join(conn.SetDeadline(time.Now().Add(stateTimeout)), n.writeLoggedState(conn)); err != nil {
				n.log.Warn("cannot send this member's state for a resume", "err", err)
			}
		})
	}
}

// writeLoggedState writes the state that this node's snapshot and whole log give. Its own
// FSM may have less, since a node that starts without a leader applies none of its log.
func (n *Node) writeLoggedState(out io.Writer) error {
	committed := n.watch.Committed().Index
	return n.withScratch(func(_ string, state *fsm.FSM) error {
		err := n.dir.Replay(state.Restore, func(logs iter.Seq[*raft.Log]) {
			state.ReplayUncommitted(func(yield func(*raft.Log) bool) {
				for log := range logs {
					if log.Index <= committed {
						state.Apply(log)
					} else if !yield(log) {
						return
					}
				}
			})
		})
		if err != nil {
			return err
		}
		return state.WriteState(out)
	})
}

// Resume ends a halt. recovered is the output of [fsm.Recover] for the backup that
// PrepareResume gave with this digest. Resume returns once this node has stored it, and has
// begun the election after which Raft sends it to the others.
//
// Invariant: the state lies past the log of every member that took part. All of them are
// halted before their logs are compared with the digest, and a halted member's log cannot
// change. They are a majority, so the rest can commit nothing either.
func (n *Node) Resume(digest string, recovered io.Reader) error {
	if !n.resuming.TryLock() {
		return errResuming
	}
	defer n.resuming.Unlock()
	return n.withScratch(func(dir string, _ *fsm.FSM) error {
		received, err := spool(filepath.Join(dir, "received"), func(out io.Writer) error { return fsm.CheckRecovered(io.TeeReader(recovered, out)) })
		if err != nil {
			return err
		}
		defer received.Close()
		s, err := n.haltSurveyed(digest)
		if err != nil {
			return err
		}
		epoch := witness.NextEpoch(rand.Text(), s.statements)
		state, err := spool(filepath.Join(dir, "state"), func(out io.Writer) error { return fsm.Reopen(bufio.NewReader(received), out, epoch.Start.Index) })
		if err != nil {
			return err
		}
		defer state.Close()
		// After a crash between these two steps the node is still halted, with higher marks.
		if err := n.installSnapshot(state, epoch.Start, s.servers); err != nil {
			return err
		}
		if n.watch.Resume(epoch); n.save() != nil {
			return errStopping
		}
		n.exchangeWithAll(n.servers(), n.callTimeout())
		n.transport.startElectionOn(n.self)
		return nil
	})
}

// haltSurveyed halts the members, and returns their survey if it still has the given digest.
// It first checks that without halting them, since they may have healed.
func (n *Node) haltSurveyed(digest string) (survey, error) {
	check := func() (survey, error) {
		s, err := n.survey()
		if err == nil && s.digest() != digest {
			err = ids.ErrUnavailable.Errorf("the members that answer, or their logs, have changed since their states were merged")
		}
		return s, err
	}
	if _, err := check(); err != nil {
		return survey{}, err
	}
	n.watch.Halt("an admin has begun a resume, because history was lost and no leader could be elected")
	return check()
}

// installSnapshot gives Raft a snapshot that ends at end, as if a leader of that term had
// sent it.
func (n *Node) installSnapshot(state *os.File, end disk.Position, servers []raft.Server) error {
	info, err := state.Stat()
	if err != nil {
		return err
	}
	response := n.transport.call(&raft.InstallSnapshotRequest{
		RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax},
		SnapshotVersion: raft.SnapshotVersionMax, Size: info.Size(),
		Term: end.Term, LastLogTerm: end.Term, LastLogIndex: end.Index,
		Configuration: raft.EncodeConfiguration(raft.Configuration{Servers: servers}), ConfigurationIndex: end.Index,
	}, state)
	if installed, _ := response.Response.(*raft.InstallSnapshotResponse); installed == nil || !installed.Success {
		return ids.ErrUnavailable.Errorf("the node could not store the state: %v", cmp.Or(response.Error, errors.New("its term has moved on")))
	}
	return nil
}
