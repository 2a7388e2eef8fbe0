package client

import "time"

const (
	// A paused node looks connected, so only a deadline reveals it.
	minPatience = time.Second
	maxPatience = 8 * time.Second
	// timeoutsToGrow lets a minority of paused nodes pass at the short deadline.
	timeoutsToGrow = 3

	minBackoff = 5 * time.Millisecond
	maxBackoff = 50 * time.Millisecond
)

// pace sets the deadlines of a run of attempts and the pauses between them.
type pace struct {
	nodes int
	// patience is how long the next attempt may take.
	patience time.Duration

	timeouts int // at the present patience
	quick    int // failures in a row that came quickly
	backoff  time.Duration
}

func newPace(nodes int) pace {
	return pace{nodes: nodes, patience: minPatience, backoff: minBackoff}
}

// succeeded keeps enough patience for another attempt as slow as this one.
func (p *pace) succeeded(took time.Duration) {
	*p = newPace(p.nodes)
	p.patience = min(max(2*took, minPatience), maxPatience)
}

// failed returns how long to pause before the next attempt.
func (p *pace) failed(took time.Duration) time.Duration {
	// A node that is stuck says so shortly before the deadline, which counts too.
	if took >= p.patience/2 {
		p.quick = 0
		if p.timeouts++; p.timeouts >= min(p.nodes, timeoutsToGrow) {
			p.timeouts, p.patience = 0, min(2*p.patience, maxPatience)
		}
		return 0
	}
	if p.quick++; p.quick < p.nodes {
		return 0
	}
	pause := p.backoff
	p.quick, p.backoff = 0, min(2*pause, maxBackoff)
	return pause
}
