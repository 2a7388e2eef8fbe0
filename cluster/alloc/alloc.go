package alloc

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/turn"
)

// Allocator lives as long as the node, and makes a new [Leader] for each Leadership.
type Allocator struct {
	granted [ids.Gapless + 1]prometheus.Counter

	leader atomic.Pointer[Leader]
}

// New returns an Allocator that does not lead yet.
func New(metrics prometheus.Registerer) *Allocator {
	a := new(Allocator)
	granted := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "idraft_ids_granted_total", Help: "IDs that this node has granted as leader.",
	}, []string{"mode"})
	for mode := range a.granted {
		a.granted[mode] = granted.WithLabelValues(ids.Mode(mode).String())
	}
	return a
}

// Leader returns the Leader of the current Leadership, or nil if the node does not lead.
func (a *Allocator) Leader() *Leader {
	// Lead may return a little after its Leadership has ended, so the Leadership is checked too.
	if l := a.leader.Load(); l != nil && l.leadership.Context().Err() == nil {
		return l
	}
	return nil
}

// Lead serves requests until term ends. It is the node's [cluster.Config.Lead].
//
// Invariant: no window outlives its Leadership. Each call starts with no windows and an empty
// queue, even if this node was also the leader before.
func (a *Allocator) Lead(leadership *cluster.Leadership) {
	l := &Leader{
		allocator:  a,
		leadership: leadership,
		queue:      newQueue(leadership),
		chores:     chores{turn: turn.New()},
		updating:   turn.New(),
		windows:    newWindowTable(),
		series:     seriesWindows{limit: maxSeriesWindows, windows: make(map[seriesKey]*window)},
	}
	l.host = &host{reserve: l.queue.pushExtension, archive: leadership.Archive(), failNode: leadership.Fail, began: time.Now()}
	a.leader.Store(l)
	defer a.leader.Store(nil)

	var background sync.WaitGroup
	background.Go(l.expireKeys)
	background.Go(l.closePeriods)
	l.queue.run()
	background.Wait()
}

// Leader holds everything that the allocator keeps in memory during one Leadership. Its methods
// fail with [ids.ErrUnavailable] if the Leadership or their context ends first.
type Leader struct {
	allocator  *Allocator
	leadership *cluster.Leadership
	queue      *queue
	chores     chores
	// waiting counts the requests that wait for a window.
	waiting atomic.Int64
	// acquiring counts the leases that are asked for and not yet in the state.
	acquiring atomic.Int64
	// updating serialises calls to Update, each of which reads a definition and writes it
	// back.
	updating    turn.Lock
	undescribed undescribed
	host        *host
	windows     *windowTable
	series      seriesWindows
}

// Leadership returns the Leadership to which l belongs.
func (l *Leader) Leadership() *cluster.Leadership { return l.leadership }

// window returns the window of a sequence, and creates an empty one on first use.
func (l *Leader) window(name string) (*window, error) {
	if w := l.windows.find(name); w != nil {
		return w, nil
	}
	if err := ids.CheckName(name); err != nil {
		return nil, err
	}
	// The sequence is read under the table's lock, so that no concurrent raise, update or
	// deletion is missed. Either the FSM has applied that change and this read sees it, or
	// the change looks for the window later, under that lock, and finds it.
	return l.windows.findOrAdd(name, func() (*window, error) {
		s, err := l.leadership.State().Sequence(name)
		if err != nil {
			return nil, err
		}
		return newWindow(&s, l.host)
	})
}
