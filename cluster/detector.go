package cluster

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// A leader may be silent for silenceMargin times as long as it has lately taken to answer
	// a probe.
	silenceMargin = 4
	// A slow answer is forgotten with the half-life slowAnswerMemory. One that came after the
	// leader was suspected has the half-life lateAnswerMemory, so that a cause which recurs
	// cannot bring one election after another.
	slowAnswerMemory = 30 * time.Second
	lateAnswerMemory = 10 * time.Minute
	// silenceSteps is the number of sleeps that make up the wait for a probe's answer.
	silenceSteps = 10
)

// suspicion is a follower's finding that the leader of a view has failed.
type suspicion struct {
	view *View
	// cause is for the log.
	cause string
	// holds reports whether the leader has still shown no sign of life.
	holds func() bool
}

// detector is a follower's failure detector. It may be wrong, which costs at most an election.
type detector struct {
	node       *Node
	raft       *raft.Raft
	suspicions chan suspicion

	mu sync.Mutex
	// slowAnswers covers all answers to probes, and lateAnswers those that came after a suspicion.
	slowAnswers, lateAnswers peak
}

func newDetector(n *Node, r *raft.Raft) *detector {
	return &detector{
		node: n, raft: r, suspicions: make(chan suspicion),
		slowAnswers: peak{halfLife: slowAnswerMemory}, lateAnswers: peak{halfLife: lateAnswerMemory},
	}
}

// start watches each leader that this node follows, until the node stops.
func (d *detector) start() {
	d.node.goroutines.Go(func() { d.watchEachLeader(d.watchForDeath) })
	d.node.goroutines.Go(func() { d.watchEachLeader(d.watchForSilence) })
}

// watchEachLeader calls watch for each view in which another member leads. watch must return
// once the view has ended.
func (d *detector) watchEachLeader(watch func(*View)) {
	for n := d.node; n.ctx.Err() == nil; {
		view := n.View()
		if view.Leader.ID != "" && view.Leader.ID != n.self.ID {
			watch(view)
		}
		select {
		case <-view.Context.Done():
		case <-n.ctx.Done():
		}
	}
}

func (d *detector) raise(s suspicion) {
	select {
	case d.suspicions <- s:
	case <-s.view.Context.Done():
	}
}

// watchForDeath suspects the leader if a Raft connection closes and the leader then fails a call.
func (d *detector) watchForDeath(view *View) {
	isDead := func() bool { return d.node.isDead(view.Leader) }
	for {
		select {
		case <-view.Context.Done():
			return
		case <-d.node.transport.disconnects:
		}
		if isDead() {
			d.raise(suspicion{view: view, cause: "dead", holds: isDead})
		}
	}
}

// isDead reports whether a call to m fails other than by a timeout, as it does when m's
// port is closed, or m is starting or stopping. A member that reports its term or stays
// silent is not dead.
func (n *Node) isDead(m Member) bool {
	_, err := n.askTerm(m)
	return err != nil && !isTimeout(err)
}

// watchForSilence suspects the leader once nothing has come from it for silenceLimit. After a
// quarter of that time it sends a probe, which is a call for the leader's term. Neither end of
// that call needs its disk or Raft's main loop, so a slow write is not taken for silence.
//
// The first probe is sent at once. Until one has been answered the speed of the link is
// unknown, and the leader is left to Raft's timers.
func (d *detector) watchForSilence(view *View) {
	var answeredAt atomic.Pointer[time.Time]
	for view.Context.Err() == nil {
		sent, answered, suspected := time.Now(), make(chan struct{}), new(atomic.Bool)
		d.node.goroutines.Go(func() {
			if _, err := d.node.askTerm(view.Leader); err == nil {
				d.recordAnswer(time.Since(sent), suspected.Load())
				answeredAt.Store(new(time.Now()))
				close(answered)
			}
		})
		silent := func() bool {
			at := answeredAt.Load()
			return (at == nil || !at.After(sent)) && !d.raft.LastContact().After(sent)
		}
		if staysSilent(view, d.silenceLimit()/4*3, silent, answered) && answeredAt.Load() != nil {
			suspected.Store(true)
			d.raise(suspicion{view: view, cause: "silent", holds: silent})
		}
		d.awaitQuiet(view)
	}
}

// staysSilent reports whether silent holds throughout the wait. It gives up early if answered
// is closed or the view ends.
//
// The wait is a series of short sleeps, and each counts only for as long as it was meant to
// last. Time in which this process did not run says nothing about the leader, whose answer may
// lie unread.
func staysSilent(view *View, wait time.Duration, silent func() bool, answered <-chan struct{}) bool {
	for range silenceSteps {
		select {
		case <-time.After(wait / silenceSteps):
		case <-answered:
			return false
		case <-view.Context.Done():
			return false
		}
		if !silent() {
			return false
		}
	}
	return true
}

// awaitQuiet waits until Raft has heard nothing from the leader for a quarter of silenceLimit,
// counted from now at the earliest, or until the view ends. That may take days, in which the
// limit shrinks.
func (d *detector) awaitQuiet(view *View) {
	for left := d.silenceLimit() / 4; left > 0 && sleep(view.Context, left); {
		left = d.silenceLimit()/4 - time.Since(d.raft.LastContact())
	}
}

// silenceLimit is how long the leader may be silent before it is suspected. On a quick network
// that is two fifths of the election timeout, but at least 200 ms.
func (d *detector) silenceLimit() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return max(d.node.callTimeout()/5*2, silenceMargin*max(d.slowAnswers.value(), d.lateAnswers.value()))
}

// recordAnswer notes how long the leader took to answer a probe, and whether it was suspected
// meanwhile.
func (d *detector) recordAnswer(took time.Duration, late bool) {
	if took > d.node.callTimeout() {
		return // the call would have timed out, had this process been running
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.slowAnswers.observe(took)
	if late {
		d.lateAnswers.observe(took)
	}
}

// peak is the longest of some durations, each of which shrinks by half in every halfLife.
type peak struct {
	halfLife time.Duration
	longest  time.Duration
	at       time.Time
}

func (p *peak) value() time.Duration {
	return time.Duration(float64(p.longest) * math.Exp2(-float64(time.Since(p.at))/float64(p.halfLife)))
}

func (p *peak) observe(d time.Duration) {
	if d > p.value() {
		p.longest, p.at = d, time.Now()
	}
}
