package nemesis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	attemptTimeout = 3 * time.Second
	// repairTimeout is long enough to include many of the calm periods between faults.
	repairTimeout = time.Minute
	// soloRepairTimeout is shorter, since no other fault gets in the way.
	soloRepairTimeout = 30 * time.Second
)

// errHalted ends a wait at once, since nothing will resume a halt that was not meant to be.
var errHalted = errors.New("the cluster is halted")

func clientOf(nodes []*rig.Node) client.Config {
	cfg := client.Config{Token: rig.Token}
	for _, n := range nodes {
		cfg.Endpoints = append(cfg.Endpoints, n.Endpoint())
	}
	return cfg
}

// ask returns a node's answer to req, which has at least one member.
func ask(ctx context.Context, n *rig.Node, req *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	c, err := client.New(client.Config{Endpoints: []string{n.Endpoint()}, PinEndpoints: true, Token: rig.Token})
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	reply, err := idraftv1.NewAdminServiceClient(c.Conn()).Status(ctx, req)
	if err == nil && len(reply.GetMembers()) == 0 {
		return nil, errors.New("it is no member")
	}
	return reply, err
}

// awaitProgress waits until each of the nodes has applied an entry that none of them has
// applied yet, and none is rewound. goal, followed by a node's name, is as for retry.
//
// The first pass finds the highest applied index of any node, and the second waits for
// each node to pass it.
func (in injection) awaitProgress(goal string, nodes []*rig.Node) bool {
	var index uint64
	for _, catchUp := range []bool{false, true} {
		for _, n := range nodes {
			if !in.retry(goal+" "+n.Name(), func(ctx context.Context) error {
				reply, err := ask(ctx, n, &idraftv1.StatusRequest{SelfOnly: true})
				if err != nil {
					return err
				}
				switch self := reply.GetMembers()[0]; {
				case reply.GetHalt() != nil && !Halts(in.kind):
					return errHalted
				case !catchUp:
					index = max(index, self.GetAppliedIndex())
				case self.GetAppliedIndex() <= index:
					return fmt.Errorf("it is at entry %d, and not past %d", self.GetAppliedIndex(), index)
				case self.GetRewound():
					return errors.New("it is still rewound")
				}
				return nil
			}) {
				return false
			}
		}
	}
	return true
}

// retry repeats one step of a repair, which other faults may interrupt, and reports
// whether it succeeded. In the end it gives up.
func (in injection) retry(goal string, attempt func(context.Context) error) bool {
	began, limit := time.Now(), repairTimeout
	if kindNamed(in.kind).solo {
		limit = soloRepairTimeout
	}
	err := in.until(limit, attempt)
	if err != nil {
		in.giveUp(fmt.Sprintf("could not be %s in %v: %v", goal, time.Since(began).Round(time.Second), err))
	}
	return err == nil
}

// until repeats attempt until it succeeds, limit has passed or the run is interrupted,
// and returns its last error.
func (in injection) until(limit time.Duration, attempt func(context.Context) error) error {
	for deadline := time.Now().Add(limit); ; {
		ctx, cancel := context.WithTimeout(in.runCtx, attemptTimeout)
		err := attempt(ctx)
		cancel()
		if err == nil || errors.Is(err, errHalted) || !clock.Sleep(in.runCtx, 50*time.Millisecond) || time.Now().After(deadline) {
			return err
		}
	}
}

// giveUp records an incident of the first target, unless the run was interrupted. It sets
// repairFailed: the cluster may be a member short, so no more data may be destroyed.
func (in injection) giveUp(detail string) {
	in.repairFailed.Store(true)
	if in.runCtx.Err() == nil {
		in.cluster.Report(in.targets[0].Name(), detail)
	}
}
