// Package alloc hands out IDs on the leader: it keeps the windows, and gathers
// many requests into one log entry or one quorum round. It is part of the idraft
// server and not for import.
//
// A window holds only values that the FSM reserved for an entry of the current
// Term, and is dropped with the Term. So two leaders never share a value, even
// while one of them does not know that it has been replaced.
package alloc

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/turn"
)

// Allocator makes a Leader for each Term.
type Allocator struct {
	log       *slog.Logger
	granted   [ids.Gapless + 1]prometheus.Counter
	backwards prometheus.Counter
	// warned is when a client ahead of the cluster was last logged, in Unix seconds.
	warned atomic.Int64

	leader atomic.Pointer[Leader]
}

// New returns an Allocator that does not lead yet.
func New(log *slog.Logger, metrics prometheus.Registerer) *Allocator {
	auto := promauto.With(metrics)
	a := &Allocator{log: log, backwards: auto.NewCounter(prometheus.CounterOpts{
		Name: "idraft_backwards_refusals_total", Help: "Requests refused because the client had seen more than the cluster has issued.",
	})}
	granted := auto.NewCounterVec(prometheus.CounterOpts{
		Name: "idraft_ids_granted_total", Help: "IDs that this node has granted as leader.",
	}, []string{"mode"})
	for mode := range a.granted {
		a.granted[mode] = granted.WithLabelValues(ids.Mode(mode).String())
	}
	return a
}

// Leader returns the Leader of the current Term, or nil.
func (a *Allocator) Leader() *Leader {
	// Lead outlasts its Term for as long as Raft keeps a proposal waiting.
	if l := a.leader.Load(); l != nil && l.term.Context().Err() == nil {
		return l
	}
	return nil
}

// Lead serves for as long as term lasts.
func (a *Allocator) Lead(term *cluster.Term) {
	l := &Leader{
		allocator: a,
		term:      term,
		queue:     newQueue(term),
		updating:  turn.New(),
		windows:   make(map[string]*window),
	}
	a.leader.Store(l)
	defer a.leader.Store(nil)

	var workers sync.WaitGroup
	workers.Go(l.expireKeys)
	l.queue.run()
	workers.Wait()
}

// Leader is all that a node keeps in memory for one Term. Its methods fail with
// [ids.ErrUnavailable] if the Term or their context ends first.
type Leader struct {
	allocator *Allocator
	term      *cluster.Term
	queue     *queue
	// waiting counts the requests that wait for a window.
	waiting atomic.Int64
	// updating makes each update build on the one before.
	updating turn.Lock

	mu sync.RWMutex
	// windows has at most one entry for each sequence, which bounds it.
	windows map[string]*window
}

// Term returns the Term in which l leads.
func (l *Leader) Term() *cluster.Term { return l.term }

// window returns the window of a sequence, which begins empty at its mark.
func (l *Leader) window(name string) (*window, error) {
	if w := l.openWindow(name); w != nil {
		return w, nil
	}
	if err := ids.CheckName(name); err != nil {
		return nil, err
	}
	// Reading under the lock means that a change to the sequence is either seen
	// here or finds the window afterwards.
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.windows[name]; w != nil {
		return w, nil
	}
	s, err := l.term.State().Sequence(name)
	if err != nil {
		return nil, err
	}
	w := newWindow(s, l.queue.pushExtension, l.term.Fail)
	l.windows[s.Name] = w
	return w, nil
}

func (l *Leader) openWindow(name string) *window {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.windows[name]
}
