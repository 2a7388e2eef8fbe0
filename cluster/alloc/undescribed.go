package alloc

import (
	"sync"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// maxUndescribed bounds the names that undescribed remembers. Past it, all are forgotten.
const maxUndescribed = 1000

// undescribed knows the names of which no client can hold a definition. Only such a name may
// be given a second Snowflake layout or scrambling key, as when a mistyped one is corrected.
//
// Invariant: a name is in the set only if the state had no record of it when it was added, and
// no Describe has found it since. Only a leader answers Describe, so that covers all clients.
type undescribed struct {
	mu    sync.Mutex
	names map[string]bool
}

// prepare notes a name that cmd is about to create, or lets cmd replace its deleted sequence.
func (u *undescribed) prepare(state *fsm.FSM, cmd *fsm.Create) {
	def := cmd.Definition
	if def.Kind != ids.Snowflake && def.Kind != ids.Scrambled {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	switch deletion, recorded := state.Deletion(def.Name); {
	case !recorded:
		if u.names == nil || len(u.names) >= maxUndescribed {
			u.names = make(map[string]bool)
		}
		u.names[def.Name] = true
	case u.names[def.Name]:
		cmd.Undescribed = deletion
	}
}

// describe reads a sequence whose definition will go to a client.
func (u *undescribed) describe(state *fsm.FSM, name string) (fsm.Sequence, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	s, err := state.Sequence(name)
	if err == nil {
		delete(u.names, name)
	}
	return s, err
}
