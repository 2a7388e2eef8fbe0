package cluster

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/internal/must"
)

// The histories of a leader of the first release, or of one that was resumed twice from a
// memory image, show nothing. Its entries still do.
func TestAnAppendThatContradictsTheLogHaltsTheCluster(t *testing.T) {
	for cause, change := range map[string]func(*raft.AppendEntriesRequest){
		"":                func(*raft.AppendEntriesRequest) {},
		"would overwrite": func(req *raft.AppendEntriesRequest) { req.Term++; req.Entries[0].Term++ },
		"differs between": func(req *raft.AppendEntriesRequest) { req.Entries[0].Data = []byte("another") },
	} {
		t.Run(cause, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				nodes := startNodes(t, 3)
				leadership, follower := bootstrap(t, nodes), nodes[1]
				last := leadership.raft.LastIndex()
				must.Eventually(t, "the follower to commit", must.Hold(func() bool { return follower.State().Meta().Index == last }))
				own, previous := follower.dir.Entry(last), follower.dir.Entry(last-1)
				req := &raft.AppendEntriesRequest{Term: own.Term, PrevLogEntry: previous.Index, PrevLogTerm: previous.Term, Entries: []*raft.Log{follower.dir.Entry(last)}}
				req.ProtocolVersion = raft.ProtocolVersionMax
				change(req)

				responses := make(chan raft.RPCResponse, 1)
				follower.transport.admit(raft.RPC{Command: req, RespChan: responses})
				if err := receive(t, responses).Error; cause == "" {
					must.Succeed(t, err)
					return
				}
				must.Eventually(t, "the halt to reach the leader", must.Hold(func() bool { return leadership.Context().Err() != nil }))
				wantError(t, nodes[0].Ready(), "halted", cause)
				if kept := follower.dir.Entry(last); kept.Term != own.Term {
					t.Error("the entry was overwritten")
				}
			})
		})
	}
}
