package witness

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// Process is one run of a member.
type Process struct {
	Member raft.ServerID
	Name   string
	// Boot is random. It is empty for a member of the first release.
	Boot string
}

// Config configures a Witness.
type Config struct {
	Process
	RequiresTokens bool
	// Now is the wall clock.
	Now func() time.Time
	// OnChange is told of each new standing. It must neither block nor call the Witness.
	OnChange func(*Standing)
}

// Log is the state of a member's Raft at one moment.
type Log struct {
	Term  uint64
	Leads bool
	Last  disk.Position
	// Committed lists stored entries that are known to be committed, in any order. Those that
	// were listed before may be left out.
	Committed []disk.Run
}

// Standing is what a member may do at present.
type Standing struct {
	Halt   *Halt
	Rewind *Rewind
	// Starting is whether the member still waits to hear from the others.
	Starting bool
	// Proved is whether a leader has proved its majority to the member since it was found to
	// be rewound.
	Proved  bool
	Epoch   disk.Position
	Notices Notices
}

// Votes reports whether the member may vote and lead.
func (s *Standing) Votes() bool { return s.Halt == nil && s.Rewind == nil && !s.Starting }

// Counts reports whether the member may count towards a leader's majority.
func (s *Standing) Counts() bool { return s.Votes() || s.Halt == nil && s.Proved }

// Witness is one member's part in the watching. It is safe for concurrent use.
type Witness struct {
	cfg Config
	// standing is published at each change, so that the request path reads it without a lock.
	standing atomic.Pointer[Standing]

	mu       sync.Mutex
	memory   Memory
	starting bool
	proof    proof
	// heard holds the latest process of each member that has made a statement in this epoch.
	heard map[raft.ServerID]speaker
}

// proof is a leader's word that it had a majority without this member.
type proof struct {
	term uint64
	// committed is how far that leader had committed, and so how far a rewound member must
	// catch up.
	committed uint64
}

type speaker struct {
	boot string
	// led is the latest term that it has said it leads, or 0.
	led uint64
}

// maxSpeakers bounds Witness.heard, which includes members that have been removed.
const maxSpeakers = 64

// New returns the Witness of a member that is starting. saved is from [Witness.Save], or
// empty.
func New(cfg Config, saved []byte) (*Witness, error) {
	w := &Witness{cfg: cfg, starting: true, heard: make(map[raft.ServerID]speaker)}
	if len(saved) > 0 {
		if err := json.Unmarshal(saved, &w.memory); err != nil {
			return nil, err
		}
	}
	w.setNotices(w.memory.Notices)
	w.publish()
	return w, nil
}

// Save returns the memory as it is to be stored.
func (w *Witness) Save() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	saved, _ := json.Marshal(w.memory) // it has no value that could fail
	return saved
}

// Standing returns the member's present standing, which the caller must not change.
func (w *Witness) Standing() *Standing { return w.standing.Load() }

// publish makes a changed standing known.
func (w *Witness) publish() {
	m := &w.memory
	w.standing.Store(&Standing{Halt: m.Halt, Rewind: m.Rewind, Starting: w.starting, Proved: w.proof.term != 0, Epoch: m.Epoch.Start, Notices: m.Notices})
	w.cfg.OnChange(w.Standing())
}

// Committed returns the last entry that this member has stored and knows to be committed.
func (w *Witness) Committed() disk.Position {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.memory.Committed
}

// Observe notes what this member's own Raft has done.
func (w *Witness) Observe(log Log) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.memory
	var facts History
	if w.leads(log) {
		facts = append(facts, Span{Term: log.Term, Leader: fmt.Sprintf("%s (boot %s)", w.cfg.Name, w.cfg.Boot)})
	}
	for _, run := range log.Committed {
		if run.Last < m.Epoch.Start.Index || run.Term < m.Epoch.Start.Term {
			continue // it is of an earlier epoch, and the snapshot has not replaced it yet
		}
		facts = append(facts, Span{Term: run.Term, First: run.First, Last: run.Last})
		if run.Last > m.Committed.Index {
			m.Committed = disk.Position{Term: run.Term, Index: run.Last}
		}
	}
	w.learn(facts, "its own log")
	if m.Rewind != nil && m.Halt == nil && w.proof.term != 0 && m.Committed.Index >= max(w.proof.committed, m.Rewind.Lost.Index) {
		m.Rewind = nil
		w.publish()
	}
}

func (w *Witness) leads(log Log) bool { return log.Leads && w.isComplete(log.Last) }

// isComplete reports whether a log that ends with last can hold every entry that is known to
// be committed.
func (w *Witness) isComplete(last disk.Position) bool {
	return last.Compare(w.memory.History.End()) >= 0
}

// learn adds facts to the history, or halts if they contradict it.
func (w *Witness) learn(facts History, source string) {
	if merged, err := w.memory.History.Merge(facts); err != nil {
		w.halt(fmt.Sprintf("what %s knows contradicts %s: %v", w.cfg.Name, source, err))
	} else {
		w.memory.History = merged
	}
}

// Tell returns this member's statement to another. log must have been observed.
func (w *Witness) Tell(to raft.ServerID, log Log) Statement {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.memory
	s := Statement{
		Term: log.Term, Last: log.Last, Leads: w.leads(log),
		Epoch: m.Epoch, History: m.History, Committed: m.Committed, Halt: m.Halt, Notices: m.Notices,
		Yours:          m.Stored[to],
		RequiresTokens: w.cfg.RequiresTokens,
	}
	if m.Rewind != nil {
		s.Rewound, s.Healing, s.Witness = true, w.proof.term == log.Term, m.Rewind.Witness
	}
	return s
}

// Hear takes another member's statement. log must have been observed, and holdsYours must
// say whether it had s.Yours at some moment after the statement arrived.
func (w *Witness) Hear(from Process, s Statement, log Log, holdsYours bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.memory
	w.setNotices(m.Notices.merge(s.Notices))
	switch order := s.Epoch.Compare(m.Epoch); {
	case order < 0:
		return // it will enter this epoch when it hears the reply
	case order > 0:
		w.enter(s.Epoch, s.Epoch.includes(w.cfg.Member, m, log.Last) || s.isContinuedBy(m, log.Last))
	}

	if m.Halt == nil && s.Halt != nil {
		m.Halt = s.Halt
		w.publish()
	}
	if m.Halt == nil {
		w.learn(s.History, from.Name)
	}
	if !holdsYours && m.Rewind == nil {
		m.Rewind, w.proof = &Rewind{Lost: s.Yours, Witness: from.Name}, proof{}
		w.publish()
	}
	if s.Proved && s.Leads && s.Term > w.proof.term {
		w.proof, w.starting = proof{term: s.Term, committed: s.Committed.Index}, false
		w.publish()
	}
	if s.Committed.Index > m.Stored[from.Member].Index {
		if m.Stored == nil {
			m.Stored = make(map[raft.ServerID]disk.Position)
		}
		m.Stored[from.Member] = s.Committed
	}
	w.noteSpeaker(from, s)
}

// HearNothing notes that a member runs a release that makes no statements.
func (w *Witness) HearNothing(from Process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteSpeaker(from, Statement{})
}

func (w *Witness) noteSpeaker(from Process, s Statement) {
	if len(w.heard) >= maxSpeakers {
		clear(w.heard)
	}
	heard := w.heard[from.Member]
	if heard.boot != from.Boot {
		heard = speaker{boot: from.Boot}
	}
	if s.Leads {
		heard.led = max(heard.led, s.Term)
	}
	w.heard[from.Member] = heard
}

// HasHeard reports whether p has been heard in this epoch, or makes no statements.
func (w *Witness) HasHeard(p Process) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return p.Boot == "" || w.heard[p.Member].boot == p.Boot
}

// EndStart ends the wait of a starting member if it has heard all the given others.
func (w *Witness) EndStart(others []raft.ServerID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	unheard := func(id raft.ServerID) bool { _, heard := w.heard[id]; return !heard }
	if w.starting && !slices.ContainsFunc(others, unheard) {
		w.starting = false
		w.publish()
	}
}

// Lacks returns a committed entry that a log which ends with last cannot have, if one is known.
func (w *Witness) Lacks(last disk.Position) (committed disk.Position, lacks bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.memory.History.End(), !w.isComplete(last)
}

// MayElect reports whether this member may vote for a candidate, which may be itself, whose
// log ends with last.
func (w *Witness) MayElect(last disk.Position) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Standing().Votes() && w.isComplete(last)
}

// MayFollow reports whether this member may take entries from the leader of a term. If not,
// an exchange of statements with that leader may change the answer.
func (w *Witness) MayFollow(leader Process, term uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch standing := w.Standing(); {
	case standing.Halt != nil:
		return false
	case leader.Boot == "":
		// A leader of the first release can prove nothing, so its word is taken.
		if standing.Rewind != nil && w.proof.term < term {
			w.proof = proof{term: term}
			w.publish()
		}
		return true
	default:
		return w.heard[leader.Member] == speaker{boot: leader.Boot, led: term} && (standing.Votes() || w.proof.term == term)
	}
}

// Halt halts the cluster, unless it is halted already.
func (w *Witness) Halt(cause string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.halt(cause)
}

// HaltByArchive is Halt for a proof that lies in the archive.
func (w *Witness) HaltByArchive(cause string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setHalt(Halt{Cause: cause, ByArchive: true})
}

func (w *Witness) halt(cause string) { w.setHalt(Halt{Cause: cause}) }

func (w *Witness) setHalt(h Halt) {
	if w.memory.Halt == nil {
		h.Member, h.Time = w.cfg.Name, w.cfg.Now().UTC()
		w.memory.Halt = &h
		w.publish()
	}
}
