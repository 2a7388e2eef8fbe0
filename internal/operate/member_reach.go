package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// reachTimeout covers several elections. The time that a caller allows for a
// learner to catch up would be too long to wait for a mistyped endpoint.
const reachTimeout = 15 * time.Second

// running is a connection to a cluster that serves, through any of its members.
type running struct {
	id      string
	members roster
	client  *client.Client
	admin   idraftv1.AdminServiceClient
}

func (c *running) close() { _ = c.client.Close() }

// reach connects to the cluster at cfg.Endpoints, among which may be dead, empty
// and removed nodes.
func reach(ctx context.Context, cfg client.Config) (*running, error) {
	endpoint, status, err := firstServing(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// The one node that was listed may be the one that is about to leave.
	endpoints := []string{endpoint}
	for _, m := range status.GetMembers() {
		if !cfg.PinEndpoints && m.GetReady() {
			endpoints = append(endpoints, m.GetMember().GetEndpoint())
		}
	}
	listed := cfg.Endpoints
	cfg.Endpoints = nil
	for _, endpoint := range append(endpoints, listed...) {
		if !slices.Contains(cfg.Endpoints, endpoint) {
			cfg.Endpoints = append(cfg.Endpoints, endpoint)
		}
	}
	c, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	return &running{id: status.GetCluster(), members: status.GetMembers(), client: c, admin: idraftv1.NewAdminServiceClient(c.Conn())}, nil
}

// firstServing asks all endpoints at once. Only a node that can serve is sure
// to be a member, and to know the others.
func firstServing(ctx context.Context, cfg client.Config) (endpoint string, status *idraftv1.StatusResponse, err error) {
	if len(cfg.Endpoints) == 0 {
		return "", nil, ids.ErrInvalid.Errorf("no endpoints: list at least one member")
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	statuses := make([]*idraftv1.StatusResponse, len(cfg.Endpoints))
	faults := make([]error, len(cfg.Endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range cfg.Endpoints {
		asking.Go(func() {
			if statuses[i], faults[i] = awaitServing(ctx, cfg, endpoint); faults[i] == nil {
				cancel()
			}
		})
	}
	asking.Wait()
	if i := slices.Index(faults, nil); i >= 0 {
		return cfg.Endpoints[i], statuses[i], nil
	}
	return "", nil, fmt.Errorf("found no member that serves, and changed nothing; check --endpoints, and see idraft status:\n%w", errors.Join(faults...))
}

func awaitServing(ctx context.Context, cfg client.Config, endpoint string) (*idraftv1.StatusResponse, error) {
	n, err := ask(ctx, cfg, endpoint)
	if err != nil {
		return nil, err
	}
	defer nodes{n}.close()
	if n.status.GetCluster() == "" {
		return nil, ids.ErrUnavailable.Errorf("%s is an empty node", endpoint)
	}
	if n.status.GetProblem() != "" && (nodes{n}).awaitReady(ctx) != nil {
		return nil, ids.ErrUnavailable.Errorf("%s: %s", endpoint, n.status.GetProblem())
	}
	return n.status, nil
}

// ask connects to one node and takes its status.
func ask(ctx context.Context, cfg client.Config, endpoint string) (*node, error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	cfg.Endpoints, cfg.PinEndpoints = []string{endpoint}, true
	c, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	n := &node{endpoint: endpoint, client: c, admin: idraftv1.NewAdminServiceClient(c.Conn())}
	if err := n.refresh(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return n, nil
}
