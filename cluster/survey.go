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

var errNotHalted = ids.ErrConflict.Errorf("the cluster is not halted, so there is nothing to resume: see `idraft status`")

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

	s := survey{statements: n.exchangeWithAll(asked, n.callTimeout())}
	for _, m := range asked {
		statement, answered := s.statements[m.ID]
		if !answered {
			continue
		}
		if statement.Epoch.Compare(s.statements[n.self.ID].Epoch) != 0 {
			return survey{}, ids.ErrUnavailable.Errorf("%s is only now learning of an earlier resume", m.Name)
		}
		s.answered = append(s.answered, m.Member)
	}
	newest := slices.MaxFunc(s.answered, s.compareAge)
	if s.servers = n.askServers(newest); s.servers == nil {
		return survey{}, ids.ErrUnavailable.Errorf("%s does not say who the members are", newest.Name)
	}
	return s, cmp.Or(s.checkStopped(n.self), s.checkWitness(newest), s.checkMajority(n.self))
}

// compareAge orders members by how new their configurations are likely to be. One that is
// rewound comes before any that is not.
func (s survey) compareAge(a, b Member) int {
	switch a, b := s.statements[a.ID], s.statements[b.ID]; {
	case a.Rewound == b.Rewound:
		return a.Last.Compare(b.Last)
	case a.Rewound:
		return -1
	}
	return 1
}

// checkWitness refuses the configuration of a rewound member if that lacks the member which has
// shown it to be rewound. A majority of so old a list may be none of the real one.
func (s survey) checkWitness(newest Member) error {
	if witness := s.statements[newest.ID].Witness; witness != "" && !slices.Contains(namesOf(s.servers), witness) {
		return ids.ErrUnavailable.Errorf("%s was put back to before %s became a member, so the cluster may be running without it: bring %s into reach; "+
			"if it is gone for good, recover with `idraft snapshot save --data` and `idraft snapshot restore`", newest.Name, witness, witness)
	}
	return nil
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

func voters(servers []raft.Server) []raft.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

// missing returns the servers that made no statement.
func (s survey) missing(servers []raft.Server) []raft.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(server raft.Server) bool {
		_, answered := s.statements[server.ID]
		return answered
	})
}

func namesOf(servers []raft.Server) (names []string) {
	for _, s := range servers {
		names = append(names, peer.ParseAddress(s.Address).Name)
	}
	slices.Sort(names)
	return names
}

// checkStopped refuses to resume a cluster that has lost nothing, or that heals by itself.
// Besides a halted one, it accepts one without a leader in which a member is rewound, or no
// voter has all that is known to be committed. Those wait for members that may be gone for good.
func (s survey) checkStopped(self Member) error {
	var halted, led, rewound, electable bool
	for id, statement := range s.statements {
		halted, led, rewound = halted || statement.Halt != nil, led || statement.Leads, rewound || statement.Rewound
		electable = electable || isVoterIn(s.servers, id) && statement.Last.Compare(s.statements[self.ID].History.End()) >= 0
	}
	if halted || !led && (rewound || !electable) {
		return nil
	}
	return errNotHalted
}

// checkNotByArchive refuses to resume a cluster that its archive has halted. It would halt again.
func (s survey) checkNotByArchive() error {
	for _, statement := range s.statements {
		if halt := statement.Halt; halt != nil && halt.ByArchive {
			return ids.ErrConflict.Errorf("a resume cannot end this halt: %s; %s", halt.Cause, adoptCure)
		}
	}
	return nil
}

func isVoterIn(servers []raft.Server, id MemberID) bool {
	return slices.ContainsFunc(voters(servers), func(v raft.Server) bool { return v.ID == id })
}

// checkMajority requires a majority of the voters, so that no other can go on without them.
// self must be one of them, since it is the only member that can be elected at first.
func (s survey) checkMajority(self Member) error {
	all := voters(s.servers)
	if missing := s.missing(all); 2*len(missing) >= len(all) {
		return ids.ErrUnavailable.Errorf("a resume needs a majority of the voters, and there is no word from %s: start them on this release or a newer one; "+
			"if they are gone for good, recover with `idraft snapshot save --data` and `idraft snapshot restore`",
			strings.Join(namesOf(missing), ", "))
	}
	if !isVoterIn(s.servers, self.ID) {
		return ids.ErrUnavailable.Errorf("%s is not a voter, so it cannot resume the cluster: list a voter in --endpoints", self.Name)
	}
	return nil
}

// digest identifies the logs of the nodes that answered, and the members that are to stay.
func (s survey) digest() string {
	digest := sha256.New()
	for _, m := range s.answered {
		statement := s.statements[m.ID]
		fmt.Fprintln(digest, m.ID, statement.Last, statement.Epoch.ID)
	}
	fmt.Fprintln(digest, namesOf(s.servers))
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
