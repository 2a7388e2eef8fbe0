package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// awaitVoters waits until status shows exactly these members, all of them ready voters.
func (c *cluster) awaitVoters(want ...*node) (status view.Status) {
	c.t.Helper()
	must.Eventually(c.t, "the members", func() error {
		status = view.Status{}
		must.Succeed(c.t, json.Unmarshal([]byte(want[0].cli("status", "-o", "json").succeeds()), &status))
		if !slices.EqualFunc(status.Members, want, func(m view.Member, n *node) bool {
			return m.ID == n.status().GetSelf().GetId() && m.Endpoint == n.endpoint && m.Voter && m.Ready
		}) {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	return status
}

func (c *cluster) startEmpty() *node {
	c.t.Helper()
	n := c.addNode()
	n.start()
	return n
}

func TestThreeMembersGrowToFiveAndBack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	for range 2 {
		c.cli("member", "add", c.startEmpty().endpoint).succeeds()
		l.progress()
	}
	if spare := c.awaitVoters(c.nodes...).Quorum.Spare; spare != 2 {
		t.Errorf("five members can take %d failures", spare)
	}

	// The removed nodes run on, and stay among the endpoints.
	var removed []*node
	leader := c.leader()
	for _, n := range []*node{leader, c.except(leader)[3]} {
		c.cli("member", "remove", n.name).succeeds()
		removed = append(removed, n)
		l.progress()
		c.awaitVoters(c.except(removed...)...)
		n.awaitReadyz(http.StatusServiceUnavailable)
	}
	wantText(t, c.cli("status").succeeds(), "3 of 3", "can take 1 more failure")
	each(removed, (*node).stop)
	l.finish()
	c.awaitSameState()
}

func TestADeadMemberAndAWipedOneAreReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	dead := c.followers()[0]
	dead.kill()
	fresh := c.startEmpty()
	for range 2 {
		c.cli("member", "replace", dead.name, fresh.endpoint).succeeds()
		c.awaitVoters(c.except(dead)...)
	}
	l.progress()

	wiped := c.leader()
	wiped.wipe()
	wiped.start()
	c.cli("member", "add", wiped.endpoint).fails("idraft member replace " + wiped.name)
	for range 2 {
		c.cli("member", "replace", wiped.name, wiped.endpoint).succeeds()
		c.awaitVoters(c.except(dead)...)
	}

	// Kill the last original member, so that the marks must come from the two replacements.
	c.except(dead, fresh, wiped)[0].kill()
	l.finish()
}

func TestAReplacementThatFailedCanBeRunAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, old := c.leader(), c.followers()[0]
	old.kill()
	fresh := c.addNode()
	fresh.flags = []string{"--name", old.name, "--advertise-peer", fresh.spare[0]}
	fresh.start()

	// Nothing listens at the peer address that the new node advertises.
	c.cli("member", "replace", old.name, fresh.endpoint).fails("cannot reach", fresh.spare[0])
	if slices.ContainsFunc(leader.status().GetMembers(), func(m *idraftv1.MemberStatus) bool {
		return m.GetMember().GetEndpoint() == fresh.endpoint && m.GetVoter()
	}) {
		t.Error("a node that has not caught up has a vote")
	}

	fresh.flags = fresh.flags[:2]
	fresh.restart()
	c.cli("member", "replace", old.name, fresh.endpoint).succeeds()
	want := slices.Clone(c.nodes[:3])
	want[slices.Index(want, old)] = fresh
	c.awaitVoters(want...)
}

func TestLeadershipMovesAndTheQuorumIsKept(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	target := c.followers()[1]
	for range 2 {
		c.cli("member", "transfer-leader", target.status().GetSelf().GetId()).prints(target.name + " leads")
	}
	if leader := c.leader(); leader != target {
		t.Fatalf("%s leads, not %s", leader.name, target.name)
	}
	l.progress()
	c.awaitVoters(c.nodes...)
	said := c.cli("member", "transfer-leader").succeeds()
	if leader := c.leader(); leader == target || said != leader.name+" leads" {
		t.Fatalf("%s leads after %s, and the command said %q", leader.name, target.name, said)
	}

	followers := c.followers()
	dead, healthy := followers[0], followers[1]
	dead.kill()
	c.cli("member", "transfer-leader", dead.name).fails(dead.name)
	c.cli("member", "remove", healthy.name).fails("quorum")
	c.cli("member", "remove", c.leader().name).fails("quorum")
	l.progress()
	c.cli("member", "remove", dead.name).succeeds()
	c.awaitVoters(c.except(dead)...)
	l.finish()
}

func TestMembersFindEachOtherByName(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	byName := func(n *node) {
		n.flags = []string{"--advertise-peer", strings.Replace(n.peer, "127.0.0.1", "localhost", 1)}
	}
	each(c.nodes, byName)
	c.form()
	l := c.startLoad()
	fresh := c.addNode()
	byName(fresh)
	fresh.start()
	c.cli("member", "add", fresh.endpoint).succeeds()
	for _, m := range c.awaitVoters(c.nodes...).Members {
		wantText(t, m.PeerAddress, "localhost:")
	}
	l.finish()
}

func TestAClusterFormsAgainAtNewAddresses(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.create("orders", ids.Gapless)
	c.cli("next", "orders").prints("1")
	each(c.nodes, (*node).kill)

	var peers []string
	for _, n := range c.nodes {
		n.endpoint, n.peer = n.spare[0], n.spare[1]
		peers = append(peers, n.peer)
	}
	for _, n := range c.nodes {
		n.flags = []string{"--peers", strings.Join(peers, ",")}
		n.start()
	}
	c.cli("next", "orders").prints("2")
	c.awaitVoters(c.nodes...)

	// The new addresses are recorded, so the flag is needed only once.
	must.Eventually(t, "the leader to record every move", func() error {
		var logs string
		for _, n := range c.nodes {
			logs += n.log()
		}
		for _, peer := range peers {
			if !regexp.MustCompile(`member has changed.*` + regexp.QuoteMeta(peer)).MatchString(logs) {
				return fmt.Errorf("%s is not recorded", peer)
			}
		}
		return nil
	})
	each(c.nodes, (*node).kill)
	for _, n := range c.nodes {
		n.flags = nil
		n.start()
	}
	c.cli("next", "orders").prints("3")
}

func TestANodeOfAnotherClusterAtAReusedAddressIsTurnedAway(t *testing.T) {
	t.Parallel()
	c, other := startCluster(t, 3), startCluster(t, 1)
	other.create("theirs", ids.Gapless)
	other.cli("next", "theirs").prints("1")
	l := c.startLoad()

	gone, foreign := c.followers()[0], other.nodes[0]
	gone.kill()
	foreign.stop()
	foreign.peer = gone.peer
	foreign.start()
	other.cli("next", "theirs").prints("2")
	l.progress()

	for _, m := range c.leader().status().GetMembers() {
		if m.GetMember().GetName() == gone.name && m.GetRole() != idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE {
			t.Errorf("the stranger passes for %v", m)
		}
	}
	c.cli("member", "replace", gone.name, foreign.endpoint).fails("belongs to cluster")
	other.cli("sequence", "show", "unique").fails("unique")
	l.finish()
}
