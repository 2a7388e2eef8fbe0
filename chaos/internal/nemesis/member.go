package nemesis

import (
	"context"
	"errors"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
)

// changeMembers moves the lead, or shrinks the cluster by one and grows it again.
func changeMembers(s scene) (string, func() bool) {
	ctx, cancel := context.WithTimeout(s.alive, attemptTimeout)
	defer cancel()
	if !s.opening && s.random.IntN(2) == 0 {
		_, err := operate.TransferLeader(ctx, reach(s.cluster.Nodes()), s.others[0].Name())
		return "transfer the lead to " + s.describe(s.others[:1]), func() bool { return err == nil }
	}
	n := s.targets[0]
	remove := func(ctx context.Context) error {
		if err := operate.RemoveMember(ctx, s.survivors(), n.Name()); !errors.Is(err, ids.ErrNotFound) {
			return err
		}
		return nil
	}
	removed := remove(ctx) == nil
	return "remove " + s.describe(s.targets[:1]) + " and add it again empty", func() bool {
		if !removed && !s.insist("removed", remove) {
			return false
		}
		restart, err := s.cluster.Wipe(s.targets[:1])
		restart()
		add := func(ctx context.Context) error { return operate.AddMember(ctx, s.survivors(), n.Endpoint()) }
		return s.insist("added", add) && s.settle() && err == nil
	}
}
