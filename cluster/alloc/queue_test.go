package alloc

import (
	"testing"

	"github.com/idraft/idraft/fsm"
)

func TestAnEntryHoldsFewerCommandsOfACostlyKind(t *testing.T) {
	for cmd, want := range map[fsm.Command]int{new(fsm.Grant): 1024, new(fsm.Acquire): 8} {
		q := newQueue(nil)
		for range 2000 {
			q.push(true, proposal{commands: []fsm.Command{cmd}})
		}
		if _, commands := q.pop(); len(commands) != want || q.commands != 2000-want {
			t.Errorf("%T: an entry has %d and %d wait, want %d of 2000", cmd, len(commands), q.commands, want)
		}
	}
}
