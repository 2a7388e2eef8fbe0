package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Restored describes a cluster that was formed from a backup and serves.
type Restored struct {
	Formed
	Backup fsm.Backup
	// Sequences is how many sequences were restored, apart from deleted ones.
	Sequences int
	// LeasesWaitUntil is the time by which every Snowflake sequence grants leases again,
	// or zero if there is no such sequence. They grant leases sooner if an earlier
	// attempt had already sent the state.
	LeasesWaitUntil time.Time
	// Exhausted names the sequences that their skip, or the jump to their ceiling, leaves
	// with no values, in one series at least.
	Exhausted []string
	// Gapless counts the gapless sequences, and Gapped those that got a skip and no next ID.
	Gapless, Gapped int
	// Held names the gapless sequences that issue nothing until they are given a next ID.
	// HeldWithSeries names those of them that have series.
	Held, HeldWithSeries []string
	// FreedSeries counts the series that were given a next number, and NewSeries those of them that
	// the saved state lacks.
	FreedSeries, NewSeries int
	// Contents describes the records that were read. It is nil unless the state came from an
	// archive.
	Contents *idraftv1.ArchiveContents
}

func (r *Restored) hold(name string, hasSeries bool) {
	if r.Held = append(r.Held, name); hasSeries {
		r.HeldWithSeries = append(r.HeldWithSeries, name)
	}
}

// Complete reports whether the state lay past all that the old cluster can issue, so that
// the recovery rests on no skip and no clock.
func (r Restored) Complete() bool { return r.Contents != nil && r.Contents.GetNeedsSkip() == "" }

// Restore forms a new cluster from the backup at path and the nodes at cfg.Endpoints,
// and returns when it serves. Every node must be empty, or left from an earlier
// attempt with the same backup and skips. cfg.Timeout bounds each step.
func Restore(ctx context.Context, cfg client.Config, path string, skips Skips) (Restored, error) {
	return RestoreWith(ctx, cfg, path, skips, Precautions{})
}

// RestoreWith is [Restore] with precautions.
func RestoreWith(ctx context.Context, cfg client.Config, path string, skips Skips, precautions Precautions) (Restored, error) {
	if !skips.Given() {
		return Restored{}, ids.ErrInvalid.Errorf("a restore needs a skip: IDs may have been issued since the backup")
	}
	file, err := os.Open(path)
	if err != nil {
		return Restored{}, err
	}
	defer file.Close()
	plan, err := planRestore(file, skips, plainState, recoveryTime(cfg))
	if err != nil {
		return Restored{}, err
	}

	cfg.Timeout = cmp.Or(cfg.Timeout, transferTimeout)
	ns, err := connectFounders(ctx, cfg)
	if err != nil {
		return Restored{}, err
	}
	defer ns.close()

	result := plan.result
	if err := ns.checkVersions(result.Backup); err != nil {
		return Restored{}, err
	}
	cluster, err := ns.checkEmpty(ctx, plan.id)
	if err != nil {
		return Restored{}, err
	}
	if err := precautions.check(ctx, cfg, ns, result, cluster); err != nil {
		return Restored{}, err
	}
	if result.Formed, err = ns.formRestored(ctx, plan, cluster, cfg.Timeout); err != nil {
		return Restored{}, err
	}
	return result, nil
}

// connectFounders is connectAll with the nodes sorted by name, because the first founder by
// name is the one that bootstraps Raft.
func connectFounders(ctx context.Context, cfg client.Config) (nodes, error) {
	ns, err := connectAll(ctx, cfg)
	slices.SortFunc(ns, func(a, b *node) int { return cmp.Compare(a.status.GetSelf().GetName(), b.status.GetSelf().GetName()) })
	return ns, err
}

// checkVersions refuses nodes that are too old for the backup.
func (ns nodes) checkVersions(backup fsm.Backup) error {
	for _, n := range ns {
		if self := n.status.GetSelf(); fsm.Version(self.GetCommandVersion()) < backup.Version {
			return ids.ErrConflict.Errorf("%s understands command version %d and the backup has used %d, so nothing was changed: upgrade it first",
				self.GetName(), self.GetCommandVersion(), backup.Version)
		}
	}
	return nil
}

// checkEmpty asks every node in a dry run whether it would take part in a restore, and
// returns the identity that the new cluster will have.
func (ns nodes) checkEmpty(ctx context.Context, restoreID string) (cluster string, err error) {
	for _, n := range ns {
		reply, err := n.admin.Found(ctx, ns.foundRequest(restoreID, true))
		if errors.Is(err, ids.ErrConflict) {
			return "", ids.ErrConflict.Errorf("a restore needs empty nodes (%s), and nothing was changed: "+
				"start each on an empty directory, or resume a restore with the same nodes, backup and skips", ns.describe())
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", n.endpoint, err)
		}
		cluster = reply.GetCluster()
	}
	return cluster, nil
}

// formRestored does what is missing of a restore, and waits until every node is ready.
func (ns nodes) formRestored(ctx context.Context, plan *restorePlan, cluster string, timeout time.Duration) (Formed, error) {
	already := !slices.ContainsFunc(ns, func(n *node) bool { return n.status.GetCluster() == "" || n.status.GetProblem() != "" })
	if err := ns.restore(ctx, plan, timeout); err != nil {
		return Formed{}, fmt.Errorf("the restore is unfinished, and the same command resumes it: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := ns.awaitReady(ctx); err != nil {
		return Formed{}, err
	}
	if slices.ContainsFunc(ns, func(n *node) bool { return n.status.GetCluster() != cluster }) {
		return Formed{}, ids.ErrConflict.Errorf("these nodes are not the restored cluster %s (%s): do not use them", cluster, ns.describe())
	}
	return Formed{Cluster: cluster, Members: len(ns[0].status.GetMembers()), Already: already}, nil
}

// restore uploads the state to the first node, and only then makes the others
// founders. The nodes must be in the order of connectFounders.
func (ns nodes) restore(ctx context.Context, plan *restorePlan, idleTimeout time.Duration) error {
	founding := ns.foundRequest(plan.id, false)
	for i, n := range ns {
		var err error
		switch {
		case n.status.GetCluster() != "": // an earlier attempt has reached this node
		case i == 0:
			err = upload(ctx, n.admin.Restore, &idraftv1.RestoreRequest{Founding: founding}, plan, idleTimeout,
				func(data []byte) *idraftv1.RestoreRequest { return &idraftv1.RestoreRequest{Data: data} })
		default:
			_, err = n.admin.Found(ctx, founding)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", n.endpoint, err)
		}
	}
	return nil
}
