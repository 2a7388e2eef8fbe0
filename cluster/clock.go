package cluster

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// maxClockAge is how long one reading of cluster time may be extrapolated.
	maxClockAge = 10 * time.Second
	// clockAgreement is how far a Leadership's first reading may be from that of a whole poll.
	clockAgreement = 100 * time.Millisecond
)

var errNoClocks = ids.ErrUnavailable.Errorf("no quorum: the leader cannot read the clocks of a majority of the voters")

// clockReading is the value that a clock showed at a moment of this node's monotonic
// clock.
type clockReading struct{ value, at time.Time }

// now extrapolates the reading to another moment.
func (r clockReading) now(at time.Time) time.Time { return r.value.Add(at.Sub(r.at)) }

// clusterTime returns the median of the clocks of the voters that answered. If their count
// is even it takes the lower middle one, so that one wrong clock cannot move cluster time
// into the future. It reports false unless a majority of the voters answered. reports[i]
// is from servers[i].
func clusterTime(servers []server, reports []Report) (clockReading, bool) {
	at, voters := time.Now(), 0
	var clocks []time.Time
	for i, s := range servers {
		if !s.voter {
			continue
		}
		if voters++; reports[i].Role != Unreachable {
			clocks = append(clocks, reports[i].clock().now(at))
		}
	}
	if len(clocks) == 0 {
		return clockReading{}, false
	}
	slices.SortFunc(clocks, time.Time.Compare)
	return clockReading{value: clocks[(len(clocks)-1)/2], at: at}, len(clocks) > voters/2
}

// agreedTime is clusterTime for a poll that is not over. It reports false unless the clocks of a
// majority of the voters are within clockAgreement of the result. The median of all clocks lies
// among those of any majority, so the voters that have yet to answer cannot move it further.
func agreedTime(servers []server, reports []Report) (clockReading, bool) {
	median, _ := clusterTime(servers, reports)
	voters, agreeing := 0, 0
	for i, s := range servers {
		if !s.voter {
			continue
		}
		if voters++; reports[i].Role != Unreachable && reports[i].clock().now(median.at).Sub(median.value).Abs() <= clockAgreement {
			agreeing++
		}
	}
	return median, agreeing > voters/2
}

// clusterClock holds the leader's latest reading of cluster time.
type clusterClock struct {
	// known is closed once there is a reading.
	known chan struct{}

	mu     sync.Mutex
	latest clockReading
}

func (c *clusterClock) set(r clockReading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest.at.IsZero() {
		close(c.known)
	}
	c.latest = r
}

// now returns cluster time, and whether the reading behind it is recent enough to use.
func (c *clusterClock) now() (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest.now(time.Now()), time.Since(c.latest.at) < maxClockAge
}

// Now returns cluster time, the median of the voters' clocks. Early in a Leadership it waits
// for the first reading. Leases start at cluster time, but the uniqueness of IDs does not
// depend on it.
func (l *Leadership) Now(ctx context.Context) (time.Time, error) {
	now, fresh := l.clock.now()
	if fresh { // this spares ctx.Done, which starts a timer for a message of a stream
		return now, nil
	}
	select {
	case <-l.clock.known:
	case <-l.ctx.Done():
		return time.Time{}, ErrNotLeader
	case <-ctx.Done():
		return time.Time{}, errNoClocks
	}
	if now, fresh = l.clock.now(); !fresh {
		return time.Time{}, errNoClocks
	}
	return now, nil
}

// recordClockOffset sets the metric for how far this node's clock is ahead of the cluster
// time in the leader's report.
func (n *Node) recordClockOffset(leader Report) {
	offset := math.NaN()
	if leader.ClusterClock != 0 {
		cluster := clockReading{value: time.UnixMicro(leader.ClusterClock), at: leader.readAt}
		offset = n.cfg.Now().Sub(cluster.now(time.Now())).Seconds()
	}
	n.metrics.clockOffset.Set(offset)
}
