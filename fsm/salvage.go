package fsm

import (
	"iter"
	"slices"

	"github.com/hashicorp/raft"
)

// ReplayUncommitted applies the log of a stopped node, of which it is not known how much
// was committed.
//
// A leader proposes commands only when all earlier ones are committed, so only the
// last entry that has any is in doubt. Its marks are taken, since one that is too
// high is safe. Its request keys and scrambling keys are not: the cluster may have
// gone on to give those ranges, or those names, to others.
func (f *FSM) ReplayUncommitted(logs iter.Seq[*raft.Log]) {
	var held *raft.Log
	var entry Entry
	for log := range logs {
		var next Entry
		if log.Type != raft.LogCommand || decode(log.Data, &next) == nil && len(next.Commands) == 0 {
			continue
		}
		if held != nil {
			f.Apply(held)
		}
		held, entry = log, next
	}
	if held == nil {
		return
	}
	if decode(held.Data, new(Entry)) == nil { // or else Apply reports it
		entry.Commands = slices.DeleteFunc(entry.Commands, func(cmd Command) bool {
			create, ok := cmd.(*Create)
			return ok && create.ScrambleKey != ""
		})
		for _, cmd := range entry.Commands {
			if grant, ok := cmd.(*Grant); ok {
				if _, err := f.Lookup(grant.Name, grant.Key); err != nil {
					grant.Key = ""
				}
			}
		}
		held.Data = entry.Encode()
	}
	f.Apply(held)
}
