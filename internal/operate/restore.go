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
	// Exhausted names the sequences that their skip has used up.
	Exhausted []string
	// Gapless counts the gapless sequences, and Gapped those that got a skip and no next ID.
	Gapless, Gapped int
}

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
	plan, err := planRestore(file, skips)
	if err != nil {
		return Restored{}, err
	}

	cfg.Timeout = cmp.Or(cfg.Timeout, transferTimeout)
	ns, err := connectAll(ctx, cfg)
	if err != nil {
		return Restored{}, err
	}
	defer ns.close()
	slices.SortFunc(ns, func(a, b *node) int { return cmp.Compare(a.status.GetSelf().GetName(), b.status.GetSelf().GetName()) })

	result := plan.result
	if result.Cluster, err = ns.checkRestore(ctx, plan); err != nil {
		return Restored{}, err
	}
	if err := precautions.check(ctx, cfg, ns, result.Backup, result.Cluster); err != nil {
		return Restored{}, err
	}
	result.Already = !slices.ContainsFunc(ns, func(n *node) bool { return n.status.GetCluster() == "" || n.status.GetProblem() != "" })
	if err := ns.restore(ctx, plan, cfg.Timeout); err != nil {
		return Restored{}, fmt.Errorf("the restore is unfinished, and the same command resumes it: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	if err := ns.awaitReady(ctx); err != nil {
		return Restored{}, err
	}
	if slices.ContainsFunc(ns, func(n *node) bool { return n.status.GetCluster() != result.Cluster }) {
		return Restored{}, ids.ErrConflict.Errorf("these nodes are not the restored cluster %s (%s): do not use them", result.Cluster, ns.describe())
	}
	result.Members = len(ns[0].status.GetMembers())
	return result, nil
}

// checkRestore asks every node in a dry run whether it would take part, and returns
// the identity that the new cluster will have.
func (ns nodes) checkRestore(ctx context.Context, plan *restorePlan) (cluster string, err error) {
	for _, n := range ns {
		self := n.status.GetSelf()
		if used := plan.result.Backup.Version; fsm.Version(self.GetCommandVersion()) < used {
			return "", ids.ErrConflict.Errorf("%s understands command version %d and the backup has used %d, so nothing was changed: upgrade it first",
				self.GetName(), self.GetCommandVersion(), used)
		}
		reply, err := n.admin.Found(ctx, ns.foundRequest(plan.id, true))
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

// restore uploads the state to the first node, and only then makes the others
// founders. The nodes must be sorted by name, because the first founder by name is the
// one that bootstraps Raft.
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
