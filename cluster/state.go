package cluster

import (
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

// entriesPerWatch keeps sound work far below the time that counts as a stall.
const entriesPerWatch = 2

// watchedState is the FSM as Raft gets it. Raft calls it from one goroutine at a time.
type watchedState struct {
	raft.BatchingFSM
	// watch stops the node if the write that it runs stalls. A leader whose FSM
	// hangs would go on sending heartbeats, and never commit again.
	watch func(write func())
	// restored holds from a snapshot's restore to the next entry.
	restored bool
}

func (s *watchedState) Apply(log *raft.Log) any { return s.ApplyBatch([]*raft.Log{log})[0] }

func (s *watchedState) ApplyBatch(logs []*raft.Log) []any {
	s.restored = false
	responses := make([]any, len(logs))
	done := 0
	for some := range slices.Chunk(logs, entriesPerWatch) {
		s.watch(func() { copy(responses[done:], s.BatchingFSM.ApplyBatch(some)) })
		done += len(some)
	}
	return responses
}

func (s *watchedState) Restore(in io.ReadCloser) error {
	s.restored = true
	return s.BatchingFSM.Restore(in)
}

// Snapshot declines to repeat one that was just installed. Raft would ask again
// and again, since its count of new entries wraps while the log ends below it.
func (s *watchedState) Snapshot() (raft.FSMSnapshot, error) {
	if s.restored {
		return nil, raft.ErrNothingNewToSnapshot
	}
	return s.BatchingFSM.Snapshot()
}
