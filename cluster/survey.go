package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/cluster/internal/witness"
	"github.com/idraft/idraft/ids"
)

// survey is what a resume knows of the members at one moment.
type survey struct {
	// answered lists the nodes that made a statement, by name, and statements holds those.
	answered   []Member
	statements map[MemberID]witness.Statement
	// servers is the configuration with which the cluster is to go on.
	servers []raft.Server
}

// survey hears every node that this one knows of, and fails unless they can be resumed.
func (n *Node) survey() (survey, error) {
	if n.raft.Load() == nil {
		return survey{}, ErrEmpty
	}
	// A disk that was put back may list members that have since been replaced, and lack their
	// successors. Those have introduced themselves in a handshake, though.
	known := make(map[MemberID]server)
	for _, m := range append(n.network.Acquaintances(), n.self) {
		known[m.ID] = server{Member: m}
	}
	for _, s := range n.servers() {
		known[s.ID] = s
	}
	asked := slices.SortedFunc(maps.Values(known), func(a, b server) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })

	s := survey{statements: n.exchangeWithAll(asked, n.callTimeout()), servers: n.raftServers()}
	for _, m := range asked {
		statement, answered := s.statements[m.ID]
		if !answered {
			continue
		}
		if statement.Epoch.Compare(s.statements[n.self.ID].Epoch) != 0 {
			return survey{}, ids.ErrUnavailable.Errorf("%s is only now learning of an earlier resume", m.Name)
		}
		s.answered = append(s.answered, m.Member)
		if servers := n.askServers(m.Member); s.compare(servers, s.servers) > 0 {
			s.servers = servers
		}
	}
	return s, cmp.Or(s.checkStopped(), s.checkMajority(n.self))
}

// askServers returns a member's configuration, or nil.
func (n *Node) askServers(m Member) (servers []raft.Server) {
	if m.ID == n.self.ID {
		return n.raftServers()
	}
	if reply, err := n.network.Call(m, []byte(callMembers), n.callTimeout()); err != nil || json.Unmarshal(reply, &servers) != nil {
		return nil
	}
	return servers
}

// compare orders configurations by how well they describe the nodes that answer: the more of
// those the better, and then the fewer others.
func (s survey) compare(a, b []raft.Server) int {
	missingA, missingB := len(s.missing(a)), len(s.missing(b))
	return cmp.Or(cmp.Compare(len(a)-missingA, len(b)-missingB), cmp.Compare(missingB, missingA))
}

// missing returns the names of the servers that made no statement.
func (s survey) missing(servers []raft.Server) (names []string) {
	for _, server := range servers {
		if _, answered := s.statements[server.ID]; !answered {
			names = append(names, peer.ParseAddress(server.Address).Name)
		}
	}
	slices.Sort(names)
	return names
}

// checkStopped refuses to resume a cluster that has lost nothing, or that heals by itself.
// Besides a halted one, it accepts one that has no leader while a member is rewound or lacks
// the last resume's snapshot: those wait for members that may be gone for good.
func (s survey) checkStopped() error {
	var halted, led, waiting bool
	for _, statement := range s.statements {
		halted = halted || statement.Halt != nil
		led = led || statement.Leads
		waiting = waiting || statement.Rewound || !statement.HasEpochSnapshot()
	}
	if halted || waiting && !led {
		return nil
	}
	return ids.ErrConflict.Errorf("the cluster is not halted, so there is nothing to resume: see `idraft status`")
}

// checkMajority requires a majority of the voters, so that no other can go on without them.
// self must be one of them, since it is the only member that can be elected at first.
func (s survey) checkMajority(self Member) error {
	voters := slices.DeleteFunc(slices.Clone(s.servers), func(v raft.Server) bool { return v.Suffrage != raft.Voter })
	if missing := s.missing(voters); len(voters)-len(missing) <= len(voters)/2 {
		return ids.ErrUnavailable.Errorf("a resume needs a majority of the voters, and there is no word from %s: start them on this release or a newer one; "+
			"if they are gone for good, recover with `idraft snapshot save --data` and `idraft snapshot restore`", strings.Join(missing, ", "))
	}
	if !slices.ContainsFunc(voters, func(v raft.Server) bool { return v.ID == self.ID }) {
		return ids.ErrUnavailable.Errorf("%s is not a voter, so it cannot resume the cluster: list a voter in --endpoints", self.Name)
	}
	return nil
}

// digest identifies the logs of the nodes that answered.
func (s survey) digest() string {
	digest := sha256.New()
	for _, m := range s.answered {
		statement := s.statements[m.ID]
		fmt.Fprintln(digest, m.ID, statement.Last, statement.Epoch.ID)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
