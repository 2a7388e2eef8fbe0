// Package operate holds the procedures that an operator runs against several
// nodes at once. Each can be cut off at any point and run again.
package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// Formed describes a cluster that serves.
type Formed struct {
	Cluster string
	Members int
	// Already is whether it served before the call.
	Already bool
}

// Init forms a cluster from the nodes at cfg.Endpoints and returns when it
// serves. They must all answer, and be empty or part of this same attempt; if
// they already are one cluster, nothing changes.
func Init(ctx context.Context, cfg client.Config) (Formed, error) {
	nodes, err := connect(ctx, cfg)
	if err != nil {
		return Formed{}, err
	}
	defer nodes.close()

	first := nodes[0].status
	together := first.GetCluster() != "" &&
		!slices.ContainsFunc(nodes, func(n *node) bool { return n.status.GetCluster() != first.GetCluster() })
	already := together && slices.ContainsFunc(nodes, func(n *node) bool { return n.status.GetProblem() == "" })
	if !together {
		if err := nodes.found(ctx); err != nil {
			return Formed{}, err
		}
	}
	if err := nodes.awaitReady(ctx); err != nil {
		return Formed{}, err
	}
	status := nodes[0].status
	return Formed{Cluster: status.GetCluster(), Members: len(status.GetMembers()), Already: already}, nil
}

// found enlists no node unless all would accept.
func (ns nodes) found(ctx context.Context) error {
	for _, dryRun := range []bool{true, false} {
		for _, n := range ns {
			_, err := n.admin.Found(ctx, ns.founding("", dryRun))
			if errors.Is(err, ids.ErrConflict) && dryRun {
				return ids.ErrConflict.Errorf("these nodes cannot form a cluster (%s), and nothing was changed: "+
					"a node that has lost its data must never start a cluster anew, but replace its old member; "+
					"a restore that was cut off is finished by the same `idraft snapshot restore`", ns.describe())
			}
			if err != nil {
				return fmt.Errorf("%s: %w", n.endpoint, err)
			}
		}
	}
	return nil
}

func (ns nodes) describe() string {
	var parts []string
	for _, n := range ns {
		state := "is empty"
		if cluster := n.status.GetCluster(); cluster != "" {
			state = "belongs to cluster " + cluster
		}
		parts = append(parts, n.status.GetSelf().GetName()+" "+state)
	}
	return strings.Join(parts, ", ")
}
