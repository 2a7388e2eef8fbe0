package operate

import (
	"context"
	"fmt"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ClearAlarm clears the alarm and returns it, or returns nil if no listed node has one.
func ClearAlarm(ctx context.Context, cfg client.Config) (*idraftv1.Alarm, error) {
	status, err := tellMembers(ctx, cfg, func(s *idraftv1.StatusResponse) bool { return s.GetAlarm() != nil }, func(n *node) error {
		_, err := n.admin.ClearAlarm(ctx, new(idraftv1.ClearAlarmRequest))
		return err
	})
	return status.GetAlarm(), err
}

// OpenCluster makes the cluster forget that it requires tokens, and reports whether it did
// require them.
func OpenCluster(ctx context.Context, cfg client.Config) (required bool, err error) {
	status, err := tellMembers(ctx, cfg, (*idraftv1.StatusResponse).GetTokensRequired, func(n *node) error {
		_, err := n.admin.OpenCluster(ctx, new(idraftv1.OpenClusterRequest))
		return err
	})
	return status.GetTokensRequired(), err
}

// tellMembers calls tell on each listed member whose status is concerned, and returns the
// last such status, or nil if there is none. One call would do, since members pass the news
// on, but they may be cut off from each other. Nodes that are silent or refuse the token are
// passed over, as a node that lacks its admin token file refuses the token of that file.
func tellMembers(ctx context.Context, cfg client.Config, concerned func(*idraftv1.StatusResponse) bool, tell func(*node) error,
) (last *idraftv1.StatusResponse, err error) {
	best, answers, err := Survey(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if best.GetCluster() == "" {
		return nil, ids.ErrConflict.Errorf("node %s is not a member of a cluster: give --endpoints of one that is, or see idraft status", best.GetSelf().GetName())
	}
	for _, a := range answers {
		if other := a.Status.GetCluster(); other != "" && other != best.GetCluster() {
			return nil, ids.ErrConflict.Errorf("the endpoints belong to more than one cluster, and nothing was changed: see idraft status")
		}
	}
	for _, a := range answers {
		if !concerned(a.Status) {
			continue
		}
		n, err := dial(cfg, a.Endpoint)
		if err != nil {
			return nil, err
		}
		err = tell(n)
		n.close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.Endpoint, err)
		}
		last = a.Status
	}
	return last, nil
}
