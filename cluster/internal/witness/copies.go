package witness

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// maxAddresses is how many addresses are remembered of one member.
const maxAddresses = 4

// SetMembers notes the peer address of each member, and forgets those who are members no more.
func (w *Witness) SetMembers(addresses map[raft.ServerID]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.memory
	maps.DeleteFunc(m.Stored, func(id raft.ServerID, _ disk.Position) bool { return addresses[id] == "" })
	all := make(map[raft.ServerID][]string, len(addresses))
	for id, present := range addresses {
		former := slices.DeleteFunc(m.Addresses[id], func(a string) bool { return a == present })
		all[id] = append(former[max(0, len(former)+1-maxAddresses):], present)
	}
	m.Addresses = all
}

// HearTurnedAway takes the statement of a process at address, which is being turned away because
// its member answers at another.
//
// It counts only if the member has had that address in the configuration. The process is then
// the original, and an older copy may have taken its place while it was down. Any other is a
// clone, whose history must not halt the cluster that it was cloned from.
func (w *Witness) HearTurnedAway(from Process, address string, s Statement) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.memory
	if !slices.Contains(m.Addresses[from.Member], address) {
		return
	}
	original := fmt.Sprintf("the earlier %s at %s, which has been turned away as a copy and whose marks a resume cannot read", from.Name, address)
	switch order := s.Epoch.Compare(m.Epoch); {
	case order > 0:
		w.halt("the cluster has lost a resume that is known to " + original)
	case order < 0 && !m.Epoch.includes(from.Member, &Memory{History: s.History, Committed: s.Committed}, s.Last):
		w.halt("the last resume left out log entries of " + original)
	case order == 0:
		w.learn(s.History, original)
	}
}

// MarkCopy notes for good that this member was found to be running at another address.
func (w *Witness) MarkCopy(address string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.memory.CopyOf = address
}

// CopyOf returns the address that was given to MarkCopy, or "".
func (w *Witness) CopyOf() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.memory.CopyOf
}
