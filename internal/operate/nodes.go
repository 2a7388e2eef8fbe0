package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const pollInterval = 25 * time.Millisecond

// node is a connection to a single node.
type node struct {
	endpoint string
	client   *client.Client
	admin    idraftv1.AdminServiceClient
	// status is the node's answer to the last refresh that succeeded.
	status *idraftv1.StatusResponse
}

// dial returns a node whose calls go to endpoint and never fail over to another.
func dial(cfg client.Config, endpoint string) (*node, error) {
	cfg.Endpoints, cfg.PinEndpoints = []string{endpoint}, true
	c, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	return &node{endpoint: endpoint, client: c, admin: idraftv1.NewAdminServiceClient(c.Conn())}, nil
}

func (n *node) close() { _ = n.client.Close() }

type nodes []*node

// connectAll connects to every endpoint of cfg and reads its status. It fails unless
// all of them answer.
func connectAll(ctx context.Context, cfg client.Config) (nodes, error) {
	if len(cfg.Endpoints) == 0 {
		return nil, ids.ErrInvalid.Errorf("no endpoints: list every node")
	}
	var ns nodes
	for _, endpoint := range cfg.Endpoints {
		n, err := dial(cfg, endpoint)
		if err != nil {
			ns.close()
			return nil, err
		}
		ns = append(ns, n)
		if err := n.refresh(ctx); err != nil {
			ns.close()
			return nil, fmt.Errorf("every node must answer, and %s does not: %w", endpoint, err)
		}
	}
	return ns, nil
}

func (ns nodes) close() {
	for _, n := range ns {
		n.close()
	}
}

func (n *node) refresh(ctx context.Context) error {
	status, err := n.admin.Status(ctx, new(idraftv1.StatusRequest))
	if err == nil {
		n.status = status
	}
	return err
}

// awaitReady waits until every node is able to serve.
func (ns nodes) awaitReady(ctx context.Context) error {
	for _, n := range ns {
		for n.refresh(ctx) != nil || n.status.GetProblem() != "" {
			if n.status.GetHalt().GetByArchive() {
				return errHaltedByArchive(n.status.GetHalt())
			}
			select {
			case <-time.After(pollInterval):
			case <-ctx.Done():
				return n.whyNotReady()
			}
		}
	}
	return nil
}

// whyNotReady explains why the node does not serve. It names a member that reports
// itself stalled, if there is one, and otherwise suggests checking the network.
func (n *node) whyNotReady() error {
	for _, m := range n.status.GetMembers() {
		if m.GetStalled() {
			return ids.ErrUnavailable.Errorf("%s does not serve yet; see to %s, and run this again (it says: %s)", n.endpoint, m.GetMember().GetName(), m.GetProblem())
		}
	}
	return ids.ErrUnavailable.Errorf("%s does not serve yet; check that the nodes reach each other's peer addresses, and run this again (it says: %s)",
		n.endpoint, n.status.GetProblem())
}

// connectTimeout bounds the first contact with a node, and covers several elections.
// The caller's own timeout may be long enough for a learner to catch up, which is too
// long to wait for a mistyped endpoint.
const connectTimeout = 15 * time.Second

// connectNode connects to one node and reads its status.
func connectNode(ctx context.Context, cfg client.Config, endpoint string) (*node, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	n, err := dial(cfg, endpoint)
	if err != nil {
		return nil, err
	}
	if err := n.refresh(ctx); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// Formed describes a cluster that serves.
type Formed struct {
	Cluster string
	Members int
	// Already is true if the cluster was serving before the call.
	Already bool
}

// Init forms a cluster from the nodes at cfg.Endpoints and returns when it serves.
// Every node must answer, and must be empty or left from an earlier attempt with the
// same nodes. If they already form one cluster, nothing changes.
func Init(ctx context.Context, cfg client.Config) (Formed, error) {
	nodes, err := connectAll(ctx, cfg)
	if err != nil {
		return Formed{}, err
	}
	defer nodes.close()

	first := nodes[0].status
	together := first.GetCluster() != "" &&
		!slices.ContainsFunc(nodes, func(n *node) bool { return n.status.GetCluster() != first.GetCluster() })
	already := together && slices.ContainsFunc(nodes, func(n *node) bool { return n.status.GetProblem() == "" })
	if !together {
		if err := nodes.bootstrap(ctx); err != nil {
			return Formed{}, err
		}
	}
	if err := nodes.awaitReady(ctx); err != nil {
		return Formed{}, err
	}
	status := nodes[0].status
	return Formed{Cluster: status.GetCluster(), Members: len(status.GetMembers()), Already: already}, nil
}

// bootstrap makes every node a founder of the new cluster. It begins with a dry run on
// all of them, so that no node changes unless all would accept.
func (ns nodes) bootstrap(ctx context.Context) error {
	for _, dryRun := range []bool{true, false} {
		for _, n := range ns {
			_, err := n.admin.Found(ctx, ns.foundRequest("", dryRun))
			if errors.Is(err, ids.ErrConflict) && dryRun {
				return ids.ErrConflict.Errorf("these nodes cannot form a cluster (%s), and nothing was changed: "+
					"a node that has lost its data must never start a cluster anew, but replace its old member; "+
					"a restore that was cut off is finished by the same `idraft snapshot restore` or `idraft archive restore`", ns.describe())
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

// foundRequest lists all the nodes as founders. restoreID is empty unless the cluster
// is formed from a backup.
func (ns nodes) foundRequest(restoreID string, dryRun bool) *idraftv1.FoundRequest {
	request := &idraftv1.FoundRequest{RestoreId: restoreID, DryRun: dryRun}
	for _, n := range ns {
		request.Founders = append(request.Founders, n.status.GetSelf())
	}
	return request
}
