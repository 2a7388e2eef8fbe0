package operate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// AddMember makes the empty node at endpoint a member of the cluster at
// cfg.Endpoints, and returns when it has caught up and votes.
func AddMember(ctx context.Context, cfg client.Config, endpoint string) error {
	return admit(ctx, cfg, endpoint, "")
}

// ReplaceMember is AddMember, and also removes the member with the given name
// or id. The new node may have the old one's name and addresses.
func ReplaceMember(ctx context.Context, cfg client.Config, name, endpoint string) error {
	if name == "" {
		return ids.ErrInvalid.Errorf("name the member to replace")
	}
	return admit(ctx, cfg, endpoint, name)
}

// RemoveMember removes the member with the given name or id. If there is none,
// as after an earlier call that took effect, the error is ids.ErrNotFound.
func RemoveMember(ctx context.Context, cfg client.Config, name string) error {
	c, err := reach(ctx, cfg)
	if err != nil {
		return err
	}
	defer c.close()
	member, err := c.members.find(name)
	if err != nil {
		return err
	}
	_, err = c.admin.RemoveMember(ctx, &idraftv1.RemoveMemberRequest{Id: member.GetMember().GetId()})
	return err
}

// TransferLeader hands the lead to the member with the given name or id, or to
// a ready follower if name is empty. It returns the name of the new leader.
func TransferLeader(ctx context.Context, cfg client.Config, name string) (string, error) {
	c, err := reach(ctx, cfg)
	if err != nil {
		return "", err
	}
	defer c.close()
	heir, err := c.members.heir(name)
	if err != nil {
		return "", err
	}
	if _, err := c.admin.TransferLeader(ctx, &idraftv1.TransferLeaderRequest{Id: heir.GetMember().GetId()}); err != nil {
		return "", err
	}
	return heir.GetMember().GetName(), nil
}

// admit checks all that it can first, since a node that has joined a cluster
// can serve no other until it is wiped.
func admit(ctx context.Context, cfg client.Config, endpoint, replaced string) error {
	c, err := reach(ctx, cfg)
	if err != nil {
		return err
	}
	defer c.close()
	n, err := ask(ctx, cfg, endpoint)
	if err != nil {
		return fmt.Errorf("the new node does not answer; start it with idraft serve on an empty directory: %w", err)
	}
	defer nodes{n}.close()

	self := n.status.GetSelf()
	if other := n.status.GetCluster(); other != "" && other != c.id {
		return ids.ErrConflict.Errorf("%s at %s belongs to cluster %s, not to %s: a new member must start on an empty directory",
			self.GetName(), endpoint, other, c.id)
	}
	old, err := c.members.replacedBy(n.status, replaced)
	if err != nil {
		return err
	}
	if err := c.members.without(self.GetId()).without(old).checkClash(self, endpoint); err != nil {
		return err
	}
	if n.status.GetCluster() == "" {
		if _, err := n.admin.Join(ctx, &idraftv1.JoinRequest{Cluster: c.id}); err != nil {
			return fmt.Errorf("%s: %w", endpoint, err)
		}
	}
	if _, err := c.admin.AddMember(ctx, &idraftv1.AddMemberRequest{Member: self, Replaces: old}); err != nil {
		return err
	}
	return n.awaitSeat(ctx, old)
}

// awaitSeat waits until the new node itself serves and knows the outcome, so
// that a command sent to it next sees the members as they now are.
func (n *node) awaitSeat(ctx context.Context, old string) error {
	for {
		if n.refresh(ctx) == nil && n.status.GetProblem() == "" {
			members := roster(n.status.GetMembers())
			if self := members.called(n.status.GetSelf().GetId()); len(self) == 1 && self[0].GetVoter() && len(members.called(old)) == 0 {
				return nil
			}
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ids.ErrUnavailable.Errorf("%s is a member, but does not serve yet: see idraft status", n.endpoint)
		}
	}
}

// replacedBy returns the id of the named member, which is never the newcomer's.
// It is empty if name is, or if an earlier attempt has removed that member.
func (r roster) replacedBy(newcomer *idraftv1.StatusResponse, name string) (string, error) {
	self := newcomer.GetSelf()
	others := r.without(self.GetId())
	begun := len(others) < len(r) || newcomer.GetCluster() != "" && self.GetName() == name
	if name == "" || begun && len(others.called(name)) == 0 {
		return "", nil
	}
	old, err := others.find(name)
	return old.GetMember().GetId(), err
}

// checkClash refuses a newcomer that could not be told from one of r.
func (r roster) checkClash(newcomer *idraftv1.Member, endpoint string) error {
	i := slices.IndexFunc(r, func(m *idraftv1.MemberStatus) bool {
		return m.GetMember().GetName() == newcomer.GetName() || m.GetMember().GetPeerAddress() == newcomer.GetPeerAddress()
	})
	if i < 0 {
		return nil
	}
	name := r[i].GetMember().GetName()
	return ids.ErrConflict.Errorf("the node at %s has the name or the peer address of member %s: give it its own, "+
		"or let it take that member's place with: idraft member replace %s %s", endpoint, name, name, endpoint)
}
