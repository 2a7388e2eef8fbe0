package cluster

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
)

// clockLife is how long the voters' clocks are trusted not to have changed.
const clockLife = 10 * time.Second

var errNoClocks = ids.ErrUnavailable.Errorf("no quorum: the leader cannot read the clocks of a majority of the voters")

// reading is what a clock said at a moment of this node's monotonic clock.
type reading struct{ said, at time.Time }

// now projects the reading to a later moment.
func (r reading) now(at time.Time) time.Time { return r.said.Add(at.Sub(r.at)) }

// clusterTime returns the median of the clocks of the voters that answered, the
// lower one if their count is even, so that one clock can never move it into the
// future. It reports false if they are no majority.
func clusterTime(seats []seat, reports []Report) (reading, bool) {
	at, voters := time.Now(), 0
	var clocks []time.Time
	for i, s := range seats {
		if !s.voter {
			continue
		}
		if voters++; reports[i].Role != Unreachable {
			clocks = append(clocks, reports[i].clock().now(at))
		}
	}
	if len(clocks) == 0 {
		return reading{}, false
	}
	slices.SortFunc(clocks, time.Time.Compare)
	return reading{said: clocks[(len(clocks)-1)/2], at: at}, len(clocks) > voters/2
}

// termClock is a leader's last reading of cluster time.
type termClock struct {
	// known is closed at the first.
	known chan struct{}

	mu     sync.Mutex
	latest reading
}

func (c *termClock) set(r reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest.at.IsZero() {
		close(c.known)
	}
	c.latest = r
}

func (c *termClock) now() (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest.now(time.Now()), time.Since(c.latest.at) < clockLife
}

// Now returns cluster time. Uniqueness does not depend on it.
func (t *Term) Now(ctx context.Context) (time.Time, error) {
	select {
	case <-t.clock.known:
	case <-t.ctx.Done():
		return time.Time{}, ErrNotLeader
	case <-ctx.Done():
		return time.Time{}, errNoClocks
	}
	now, fresh := t.clock.now()
	if !fresh {
		return time.Time{}, errNoClocks
	}
	return now, nil
}

// noteOffset compares this node's clock with the cluster time in a leader's report.
func (n *Node) noteOffset(leader Report) {
	offset := math.NaN()
	if leader.ClusterClock != 0 {
		cluster := reading{said: time.UnixMicro(leader.ClusterClock), at: leader.readAt}
		offset = n.cfg.Now().Sub(cluster.now(time.Now())).Seconds()
	}
	n.metrics.clockOffset.Set(offset)
}
