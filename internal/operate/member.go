package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// AddMember makes the empty node at endpoint a member of the cluster at
// cfg.Endpoints, and returns when it has caught up and votes.
func AddMember(ctx context.Context, cfg client.Config, endpoint string) error {
	return addMember(ctx, cfg, endpoint, "")
}

// ReplaceMember is AddMember, and also removes the member with the given name
// or id. The new node may have the old one's name and addresses.
func ReplaceMember(ctx context.Context, cfg client.Config, name, endpoint string) error {
	if name == "" {
		return ids.ErrInvalid.Errorf("name the member to replace")
	}
	return addMember(ctx, cfg, endpoint, name)
}

// RemoveMember removes the member with the given name or id. If there is none,
// as after an earlier call that took effect, the error is ids.ErrNotFound.
func RemoveMember(ctx context.Context, cfg client.Config, name string) error {
	c, err := connectCluster(ctx, cfg)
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

// TransferLeader transfers leadership to the member with the given name or id, or to a
// ready follower if name is empty. It returns the name of the new leader.
func TransferLeader(ctx context.Context, cfg client.Config, name string) (string, error) {
	c, err := connectCluster(ctx, cfg)
	if err != nil {
		return "", err
	}
	defer c.close()
	target, err := c.members.transferTarget(name)
	if err != nil {
		return "", err
	}
	if _, err := c.admin.TransferLeader(ctx, &idraftv1.TransferLeaderRequest{Id: target.GetMember().GetId()}); err != nil {
		return "", err
	}
	return target.GetMember().GetName(), nil
}

// addMember adds the node at endpoint and, unless replaced is empty, removes the
// member with that name or id. It makes every check that it can before the Join call,
// because a node that has joined one cluster cannot serve another until it is wiped.
func addMember(ctx context.Context, cfg client.Config, endpoint, replaced string) error {
	c, err := connectCluster(ctx, cfg)
	if err != nil {
		return err
	}
	defer c.close()
	n, err := connectNode(ctx, cfg, endpoint)
	if err != nil {
		return fmt.Errorf("the new node does not answer; start it with idraft serve on an empty directory: %w", err)
	}
	defer n.close()

	self := n.status.GetSelf()
	if other := n.status.GetCluster(); other != "" && other != c.id {
		return ids.ErrConflict.Errorf("%s at %s belongs to cluster %s, not to %s: a new member must start on an empty directory",
			self.GetName(), endpoint, other, c.id)
	}
	old, err := c.members.replacedBy(n.status, replaced)
	if err != nil {
		return err
	}
	if err := c.members.without(self.GetId()).without(old).checkConflict(self, endpoint); err != nil {
		return err
	}
	if c.tokensRequired {
		if err := n.checkRequiresTokens(ctx); err != nil {
			return err
		}
	}
	if n.status.GetCluster() == "" {
		if _, err := n.admin.Join(ctx, &idraftv1.JoinRequest{Cluster: c.id}); err != nil {
			return fmt.Errorf("%s: %w", endpoint, err)
		}
	}
	if _, err := c.admin.AddMember(ctx, &idraftv1.AddMemberRequest{Member: self, Replaces: old}); err != nil {
		return err
	}
	return n.awaitVoter(ctx, old)
}

// checkRequiresTokens refuses a node that takes every caller for an admin.
func (n *node) checkRequiresTokens(ctx context.Context) error {
	caller, err := idraftv1.NewIDServiceClient(n.client.Conn()).Identify(ctx, new(idraftv1.IdentifyRequest))
	if err != nil {
		return fmt.Errorf("%s: %w", n.endpoint, err)
	}
	if caller.GetToken().GetName() == auth.Anyone {
		return ids.ErrConflict.Errorf("the cluster requires tokens, and the node at %s was started without --admin-token-file: "+
			"restart it with that flag, or first run `idraft cluster open`", n.endpoint)
	}
	return nil
}

// awaitVoter waits until the new node serves, sees itself as a voter, and no longer
// sees the member with the id old. A command that is sent to it next then finds the
// new membership.
func (n *node) awaitVoter(ctx context.Context, old string) error {
	for {
		if n.refresh(ctx) == nil && n.status.GetProblem() == "" {
			members := memberList(n.status.GetMembers())
			if self := members.named(n.status.GetSelf().GetId()); len(self) == 1 && self[0].GetVoter() && len(members.named(old)) == 0 {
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

// replacedBy returns the id of the member called name that the newcomer is to replace.
// The two may share that name, so the newcomer itself is left out of the search. The
// id is empty if name is, or if an earlier attempt has already removed the old member.
func (r memberList) replacedBy(newcomer *idraftv1.StatusResponse, name string) (string, error) {
	self := newcomer.GetSelf()
	others := r.without(self.GetId())
	begun := len(others) < len(r) || newcomer.GetCluster() != "" && self.GetName() == name
	if name == "" || begun && len(others.named(name)) == 0 {
		return "", nil
	}
	old, err := others.find(name)
	return old.GetMember().GetId(), err
}

// checkConflict refuses a newcomer that has the name or the peer address of a member
// of r.
func (r memberList) checkConflict(newcomer *idraftv1.Member, endpoint string) error {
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

// clusterConn is a connection to a serving cluster, through any of its members.
type clusterConn struct {
	id      string
	members memberList
	client  *client.Client
	admin   idraftv1.AdminServiceClient

	tokensRequired bool
	// archiveURL is empty if the cluster has no archive.
	archiveURL string
}

func (c *clusterConn) close() { _ = c.client.Close() }

// connectCluster connects to the cluster at cfg.Endpoints. Some of those may be dead,
// empty or removed nodes.
func connectCluster(ctx context.Context, cfg client.Config) (*clusterConn, error) {
	endpoint, status, err := firstServing(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// Use every ready member as an endpoint, because the only node that the user listed
	// may be the one that is about to be removed.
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
	return &clusterConn{
		id: status.GetCluster(), members: status.GetMembers(),
		tokensRequired: status.GetTokensRequired(), archiveURL: status.GetArchive().GetSettings().GetUrl(),
		client: c, admin: idraftv1.NewAdminServiceClient(c.Conn()),
	}, nil
}

// firstServing asks all endpoints at once, and returns the status of a node that can
// serve. Only such a node is sure to be a member and to know the other members.
func firstServing(ctx context.Context, cfg client.Config) (endpoint string, status *idraftv1.StatusResponse, err error) {
	if len(cfg.Endpoints) == 0 {
		return "", nil, ids.ErrInvalid.Errorf("no endpoints: list at least one member")
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	statuses := make([]*idraftv1.StatusResponse, len(cfg.Endpoints))
	errs := make([]error, len(cfg.Endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range cfg.Endpoints {
		asking.Go(func() {
			if statuses[i], errs[i] = awaitServing(ctx, cfg, endpoint); errs[i] == nil {
				cancel()
			}
		})
	}
	asking.Wait()
	if i := slices.Index(errs, nil); i >= 0 {
		return cfg.Endpoints[i], statuses[i], nil
	}
	return "", nil, fmt.Errorf("found no member that serves, and changed nothing; check --endpoints, and see idraft status:\n%w", errors.Join(errs...))
}

func awaitServing(ctx context.Context, cfg client.Config, endpoint string) (*idraftv1.StatusResponse, error) {
	n, err := connectNode(ctx, cfg, endpoint)
	if err != nil {
		return nil, err
	}
	defer n.close()
	if n.status.GetCluster() == "" {
		return nil, ids.ErrUnavailable.Errorf("%s is an empty node", endpoint)
	}
	if n.status.GetProblem() != "" && (nodes{n}).awaitReady(ctx) != nil {
		return nil, ids.ErrUnavailable.Errorf("%s: %s", endpoint, n.status.GetProblem())
	}
	return n.status, nil
}

// memberList is the members of a cluster. Two of them may share a name while one
// replaces the other.
type memberList []*idraftv1.MemberStatus

func (r memberList) where(keep func(*idraftv1.MemberStatus) bool) memberList {
	return slices.DeleteFunc(slices.Clone(r), func(m *idraftv1.MemberStatus) bool { return !keep(m) })
}

func (r memberList) without(id string) memberList {
	return r.where(func(m *idraftv1.MemberStatus) bool { return m.GetMember().GetId() != id })
}

// named returns the members with the given name or id.
func (r memberList) named(name string) memberList {
	return r.where(func(m *idraftv1.MemberStatus) bool {
		return m.GetMember().GetName() == name || m.GetMember().GetId() == name
	})
}

// find returns the one member with the given name or id.
func (r memberList) find(name string) (*idraftv1.MemberStatus, error) {
	switch found := r.named(name); len(found) {
	case 0:
		return nil, ids.ErrNotFound.Errorf("%q is not a member, or is one no longer: the members are %s",
			name, r.list((*idraftv1.Member).GetName))
	case 1:
		return found[0], nil
	default:
		return nil, ids.ErrConflict.Errorf("%d members are named %q: run the unfinished idraft member replace again, or give one of the ids %s",
			len(found), name, found.list((*idraftv1.Member).GetId))
	}
}

// transferTarget returns the named member or, if name is empty, the ready follower
// that has applied the most entries.
func (r memberList) transferTarget(name string) (best *idraftv1.MemberStatus, err error) {
	if name != "" {
		return r.find(name)
	}
	for _, m := range r {
		if m.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER && m.GetReady() && (best == nil || m.GetAppliedIndex() > best.GetAppliedIndex()) {
			best = m
		}
	}
	if best == nil {
		return nil, ids.ErrConflict.Errorf("no follower is ready to take the lead: see idraft status")
	}
	return best, nil
}

func (r memberList) list(field func(*idraftv1.Member) string) string {
	var texts []string
	for _, m := range r {
		texts = append(texts, field(m.GetMember()))
	}
	return strings.Join(texts, ", ")
}
