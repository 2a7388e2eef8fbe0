package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/witness"
	"github.com/idraft/idraft/internal/turn"
)

// farewellTimeout is how long a stopping node waits for the others' last statements.
const farewellTimeout = 100 * time.Millisecond

// watch connects a node's Witness to its Raft, its disk and the other members. Package
// witness has the rules.
type watch struct {
	*witness.Witness
	// These wake tellChanges, saveEvidence and logStanding.
	wakeTell, wakeSave, wakeLog chan struct{}
	// inTouchAt is when the last round began in which a majority of the voters answered.
	inTouchAt atomic.Pointer[time.Time]
	// introduced is set once members that this node does not know have had time to call it.
	introduced atomic.Bool
	// savedEpoch is the epoch that the disk holds.
	savedEpoch atomic.Pointer[disk.Position]

	// saving guards saved, which is the memory that the disk holds.
	saving turn.Lock
	saved  []byte
}

// openWatch loads what the node remembers of the members. It fails if that marks the data
// directory as a copy.
func (n *Node) openWatch() error {
	saved, err := n.dir.Evidence()
	if err != nil {
		return err
	}
	w := &n.watch
	w.wakeTell, w.wakeSave, w.wakeLog = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	w.saving, w.saved = turn.New(), saved
	w.Witness, err = witness.New(witness.Config{
		Process:        witness.Process{Member: n.self.ID, Name: n.self.Name, Boot: n.network.Boot()},
		RequiresTokens: n.cfg.RequiresTokens,
		Now:            n.cfg.Now,
		OnChange:       n.standingChanged,
	}, saved)
	if err != nil {
		return fmt.Errorf("read what the node remembers of the other members: %w", err)
	}
	w.inTouchAt.Store(new(time.Time))
	w.savedEpoch.Store(&w.Standing().Epoch)
	if original := w.CopyOf(); original != "" {
		return n.errCopy(original)
	}
	return nil
}

// standingChanged ends a Leadership that the new standing forbids, and has the change told
// to the others, stored and logged. It must not block.
func (n *Node) standingChanged(standing *witness.Standing) {
	if l := n.leadership.Load(); l != nil && !l.isAllowedBy(standing) {
		l.end(ErrNotLeader)
	}
	wake(n.watch.wakeTell)
	wake(n.watch.wakeSave)
	wake(n.watch.wakeLog)
}

func wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}

// watchPeers exchanges statements with all members twice a second, until the node stops. A round
// does not wait for the last, so that a silent member slows no exchange with the rest.
func (n *Node) watchPeers() {
	for first := true; first || sleep(n.ctx, watchInterval); first = false {
		servers := n.noteMembers()
		n.goroutines.Go(func() {
			statements := n.exchangeWithAll(servers, n.callTimeout())
			n.haltIfMostAreRewound(servers, statements)
			n.rememberIfTokensAreRequired(servers, statements)
		})
	}
}

// noteMembers tells the Witness who the members are, and returns them.
func (n *Node) noteMembers() []server {
	servers, addresses := n.servers(), make(map[MemberID]string)
	for _, s := range servers {
		addresses[s.ID] = s.PeerAddress
	}
	n.watch.SetMembers(addresses)
	return servers
}

// tellChanges tells the members of each change of standing at once, until the node stops. It
// waits for none of them, so that a silent one cannot keep a halt from the rest.
func (n *Node) tellChanges() {
	for {
		select {
		case <-n.watch.wakeTell:
			n.goroutines.Go(func() { n.exchangeWithAll(n.servers(), n.callTimeout()) })
		case <-n.ctx.Done():
			return
		}
	}
}

// exchangeWithAll exchanges statements with the given members at once. It returns those that
// it got, and this node's own.
func (n *Node) exchangeWithAll(servers []server, timeout time.Duration) map[MemberID]witness.Statement {
	var (
		began     = time.Now()
		_, quorum = n.votersExcept("")
		exchanges sync.WaitGroup

		mu         sync.Mutex
		statements = make(map[MemberID]witness.Statement)
		voters     int
	)
	for _, s := range servers {
		exchanges.Go(func() {
			var reply *witness.Statement
			if s.ID != n.self.ID {
				var err error
				if reply, err = n.exchange(s.Member, false, timeout); err != nil {
					return
				}
			}
			mu.Lock()
			defer mu.Unlock()
			if reply != nil {
				statements[s.ID] = *reply
			}
			if s.voter {
				if voters++; voters == quorum {
					n.watch.inTouchAt.Store(&began)
				}
			}
		})
	}
	exchanges.Wait()
	statements[n.self.ID] = n.watch.Tell(n.self.ID, n.observe())
	return statements
}

// exchange sends this node's statement to m and hears the reply. It returns nil and no error
// if m runs the first release.
func (n *Node) exchange(m Member, wantsProof bool, timeout time.Duration) (*witness.Statement, error) {
	own := n.watch.Tell(m.ID, n.observe())
	own.WantsProof = wantsProof
	request, _ := json.Marshal(own) // it has no value that could fail
	data, err := n.network.Call(m, append([]byte(callExchange), request...), timeout)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		n.watch.HearNothing(n.processOf(m))
		n.endStartIfAllHeard()
		return nil, nil
	}
	var reply witness.Statement
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, err
	}
	n.hear(m, reply)
	return &reply, nil
}

// answerExchange is the other side of exchange.
func (n *Node) answerExchange(from Member, request []byte) []byte {
	var s witness.Statement
	if json.Unmarshal(request, &s) != nil {
		return nil
	}
	n.hear(from, s)
	l, confirmed := n.leadership.Load(), false
	if s.WantsProof && l != nil {
		ctx, cancel := context.WithTimeout(n.ctx, n.callTimeout()/2)
		defer cancel()
		confirmed = l.Confirm(ctx) == nil
	}
	own := n.watch.Tell(from.ID, n.observe())
	own.Proved = confirmed && own.Term == uint64(l.number)
	reply, _ := json.Marshal(own)
	return reply
}

func (n *Node) hear(from Member, s witness.Statement) {
	n.watch.Hear(n.processOf(from), s, n.observe(), n.dir.Holds(s.Yours))
	n.endStartIfAllHeard()
}

// processOf returns the process of m with which this node is connected.
func (n *Node) processOf(m Member) witness.Process {
	return witness.Process{Member: m.ID, Name: m.Name, Boot: n.network.BootOf(m.ID)}
}

// observe tells the Witness what Raft has done since the last call, and returns that.
func (n *Node) observe() witness.Log {
	r := n.raft.Load()
	log := witness.Log{Term: r.CurrentTerm(), Committed: n.dir.Runs(n.watch.Committed().Index+1, r.CommitIndex())}
	if end := n.dir.SnapshotEnd(); end.Index != 0 {
		log.Committed = append(log.Committed, disk.Run{Term: end.Term, First: end.Index, Last: end.Index})
	}
	log.Leads, log.Last = n.leads(log.Term), n.lastEntry()
	n.watch.Observe(log)
	return log
}

// haltIfMostAreRewound halts the cluster if the voters that are not rewound can form no
// majority. The rewound ones may have committed entries that nobody has now. Only the most
// advanced member that is not rewound decides this, since the others' lists of voters may be out
// of date.
func (n *Node) haltIfMostAreRewound(servers []server, statements map[MemberID]witness.Statement) {
	own := statements[n.self.ID]
	for _, s := range statements {
		if own.Rewound || !s.Rewound && s.Last.Compare(own.Last) > 0 {
			return
		}
	}
	voters := slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return !s.voter })
	var rewound []string
	for _, v := range voters {
		if s := statements[v.ID]; s.Rewound && !s.Healing && s.Epoch.Start == n.watch.Standing().Epoch {
			rewound = append(rewound, v.Name)
		}
	}
	if len(rewound) > 0 && len(voters)-len(rewound) <= len(voters)/2 {
		n.watch.Halt(fmt.Sprintf("%s lost log entries that they had stored, and the other voters are no majority", strings.Join(rewound, " and ")))
	}
}

// saveEvidence stores the Witness's memory twice a second and whenever it is woken, until the
// node stops. It is a goroutine of its own, so that a slow disk delays no statement, and a
// silent member no write.
func (n *Node) saveEvidence() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-n.watch.wakeSave:
		case <-n.ctx.Done():
			return
		}
		n.observe()
		_ = n.save() // an error has already stopped the node
	}
}

// save stores the Witness's memory, if it has changed.
func (n *Node) save() error {
	w := &n.watch
	w.saving.Lock()
	defer w.saving.Unlock()
	epoch, memory := w.Standing().Epoch, w.Save()
	if !bytes.Equal(memory, w.saved) {
		if err := n.dir.SetEvidence(memory); err != nil {
			return err
		}
	}
	w.saved = memory
	w.savedEpoch.Store(&epoch)
	return nil
}

// configuredAddress returns a member's peer address in Raft's configuration, or "".
func (n *Node) configuredAddress(id raft.ServerID) string {
	s, _ := n.server(id)
	return s.PeerAddress
}
