package nemesis

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	attemptTimeout = 3 * time.Second
	// repairTimeout spans many of the calm stretches between faults.
	repairTimeout = time.Minute
)

func reach(nodes []*rig.Node) (cfg client.Config) {
	for _, n := range nodes {
		cfg.Endpoints = append(cfg.Endpoints, n.Endpoint())
	}
	return cfg
}

// survivors reaches all nodes but the first target.
func (s scene) survivors() client.Config { return reach(slices.Concat(s.targets[1:], s.others)) }

// replace makes the first target, which is empty, a voter in place of its old self.
func (s scene) replace() bool {
	n := s.targets[0]
	return s.insist("replaced", func(ctx context.Context) error {
		return operate.ReplaceMember(ctx, s.survivors(), n.Name(), n.Endpoint())
	}) && s.settle()
}

// settle waits until every node has heard of the new voter. One that has not
// would refuse it a vote, and could not outlast the loss of another disk.
func (s scene) settle() bool {
	var index uint64
	for _, catchUp := range []bool{false, true} {
		for _, n := range s.cluster.Nodes() {
			if !s.insist("made known to "+n.Name(), func(ctx context.Context) error {
				applied, err := appliedIndex(ctx, n)
				if !catchUp {
					index = max(index, applied)
				} else if err == nil && applied <= index {
					return fmt.Errorf("it is at entry %d, and not past %d", applied, index)
				}
				return err
			}) {
				return false
			}
		}
	}
	return true
}

func appliedIndex(ctx context.Context, n *rig.Node) (uint64, error) {
	c, err := client.New(client.Config{Endpoints: []string{n.Endpoint()}, PinEndpoints: true})
	if err != nil {
		return 0, err
	}
	defer func() { _ = c.Close() }()
	reply, err := idraftv1.NewAdminServiceClient(c.Conn()).Status(ctx, &idraftv1.StatusRequest{SelfOnly: true})
	if len(reply.GetMembers()) == 0 {
		return 0, err
	}
	return reply.GetMembers()[0].GetAppliedIndex(), nil
}

// insist repeats a step that other faults may cut off. If it never succeeds, the
// cluster stays a member short, and no more data is destroyed.
func (s scene) insist(done string, step func(context.Context) error) bool {
	for deadline := time.Now().Add(repairTimeout); ; {
		ctx, cancel := context.WithTimeout(s.alive, attemptTimeout)
		err := step(ctx)
		cancel()
		if err == nil {
			return true
		}
		if !sleep(s.alive, 50*time.Millisecond) {
			return false
		}
		if time.Now().After(deadline) {
			s.unrepaired.Store(true)
			s.cluster.Report(s.targets[0].Name(), fmt.Sprintf("could not be %s in %v: %v", done, repairTimeout, err))
			return false
		}
	}
}
