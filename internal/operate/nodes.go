package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const pollInterval = 25 * time.Millisecond

// node is a connection to one node and no other.
type node struct {
	endpoint string
	client   *client.Client
	admin    idraftv1.AdminServiceClient
	// status is the last that it gave.
	status *idraftv1.StatusResponse
}

type nodes []*node

// connect waits until every endpoint of cfg has given its status.
func connect(ctx context.Context, cfg client.Config) (nodes, error) {
	if len(cfg.Endpoints) == 0 {
		return nil, ids.ErrInvalid.Errorf("no endpoints: list every node")
	}
	var ns nodes
	for _, endpoint := range cfg.Endpoints {
		one := cfg
		one.Endpoints, one.PinEndpoints = []string{endpoint}, true
		c, err := client.New(one)
		if err != nil {
			ns.close()
			return nil, err
		}
		n := &node{endpoint: endpoint, client: c, admin: idraftv1.NewAdminServiceClient(c.Conn())}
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
		_ = n.client.Close()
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
			select {
			case <-time.After(pollInterval):
			case <-ctx.Done():
				return n.whyNotReady()
			}
		}
	}
	return nil
}

// whyNotReady blames the network only if no member has found itself stalled.
func (n *node) whyNotReady() error {
	for _, m := range n.status.GetMembers() {
		if m.GetStalled() {
			return ids.ErrUnavailable.Errorf("%s does not serve yet; see to %s, and run this again (it says: %s)", n.endpoint, m.GetMember().GetName(), m.GetProblem())
		}
	}
	return ids.ErrUnavailable.Errorf("%s does not serve yet; check that the nodes reach each other's peer addresses, and run this again (it says: %s)",
		n.endpoint, n.status.GetProblem())
}
