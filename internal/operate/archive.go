package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ArchiveSettings says where a cluster stores its records, and how. A duration that is zero
// keeps its present value, or else gets its default.
type ArchiveSettings struct {
	URL                      string
	Headroom, Interval, Keep time.Duration
}

func (s ArchiveSettings) proto() *idraftv1.ArchiveSettings {
	optional := func(d time.Duration) *durationpb.Duration {
		if d == 0 {
			return nil
		}
		return durationpb.New(d)
	}
	return &idraftv1.ArchiveSettings{Url: s.URL, Headroom: optional(s.Headroom), Interval: optional(s.Interval), Keep: optional(s.Keep)}
}

// EnableArchive turns the archive on, or changes its settings, and returns when a record is
// stored. cfg.Timeout bounds the wait.
func EnableArchive(ctx context.Context, cfg client.Config, settings ArchiveSettings) (*idraftv1.ArchiveStatus, error) {
	cfg.Timeout = cmp.Or(cfg.Timeout, transferTimeout)
	c, err := connectCluster(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer c.close()
	// The leader checks this too, but one of the first release does not know the call.
	var behind []string
	for _, m := range c.members {
		if m.GetRole() != idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE && !knowsArchives(m.GetMember()) {
			behind = append(behind, m.GetMember().GetName())
		}
	}
	if behind != nil {
		return nil, fsm.ErrNotUnderstood(fsm.ArchiveFeature, behind)
	}
	reply, err := patientAdmin(c.client, cfg.Timeout).EnableArchive(ctx, &idraftv1.EnableArchiveRequest{Settings: settings.proto()})
	if errors.Is(err, ids.ErrUnavailable) {
		return nil, fmt.Errorf("no record is known to be stored, though the archive may be enabled; see `idraft archive status`, and run this again: %w", err)
	}
	return reply.GetArchive(), err
}

func knowsArchives(m *idraftv1.Member) bool {
	return fsm.Version(m.GetCommandVersion()) >= fsm.ArchiveFeature.Since
}

// DisableArchive stores a closing record, unless force is set, and turns the archive off. It
// returns the archive's URL, or "" if the cluster had none. cfg.Timeout bounds the wait.
func DisableArchive(ctx context.Context, cfg client.Config, force bool) (url string, err error) {
	cfg.Timeout = cmp.Or(cfg.Timeout, transferTimeout)
	c, err := connectCluster(ctx, cfg)
	if err != nil {
		return "", err
	}
	defer c.close()
	reply, err := c.admin.DisableArchive(ctx, &idraftv1.DisableArchiveRequest{Force: force})
	if status.Code(err) == codes.Unimplemented {
		return "", nil // a cluster with a member of the first release has no archive
	}
	if err != nil {
		return "", err
	}
	// The reply names no archive if it answers a retry of a call that took effect.
	return cmp.Or(reply.GetUrl(), c.archiveURL), nil
}

// awaitRecordAfter waits until the node's cluster has stored a record with a higher number
// than the given one. A cluster whose marks are at their ceilings issues nothing before that.
func (n *node) awaitRecordAfter(ctx context.Context, record uint64) error {
	for n.status.GetArchive().GetRecord() <= record {
		if halt := n.status.GetHalt(); halt.GetByArchive() {
			return errHaltedByArchive(halt)
		} else if halt != nil {
			return ids.ErrUnavailable.Errorf("the cluster has its state, but has halted; see `idraft status`: %s", halt.GetCause())
		}
		select {
		case <-time.After(pollInterval):
			_ = n.refresh(ctx) // the next round tries again
		case <-ctx.Done():
			return ids.ErrUnavailable.Errorf("the cluster has its state, but issues nothing until it has stored a record, which it keeps trying: %s",
				cmp.Or(n.status.GetArchive().GetProblem(), "see `idraft archive status`"))
		}
	}
	return nil
}

func errHaltedByArchive(halt *idraftv1.Halt) error {
	return ids.ErrConflict.Errorf("the cluster has halted: %s. If no other cluster has taken its place, run `idraft archive adopt`", halt.GetCause())
}
