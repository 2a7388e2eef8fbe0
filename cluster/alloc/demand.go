package alloc

import (
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// lookAhead is how long a window should last at the recent rate of demand.
	lookAhead = 3 * time.Second
	// minAhead is the least that a window wants to reserve ahead, so that a quiet sequence
	// does not write to the log for each request.
	minAhead = 1000
	// maxGrowth caps the estimate at this multiple of the values taken since the last
	// extension, so that a short burst is not mistaken for a lasting rate.
	maxGrowth = 16
	// windowShareDivisor caps what is reserved ahead at 1/65,536 of the values left. A
	// failover skips at most one and a half such shares (half a window, and an extension in
	// flight), so a thousand failovers cost a sequence under 3% of its values.
	windowShareDivisor = 1 << 16
	// headroomShareDivisor likewise caps it at 1/16 of what is left below the ceiling, so that
	// failovers cannot use up the headroom while the archive is down.
	headroomShareDivisor = 16
	// refillShareDivisor caps a refill at 1/32 of the values left. A caller who does need all of
	// a small sequence still gets it in a few hundred refills.
	refillShareDivisor = 32
	// idleShareDivisor caps the buffer of a client without demand at 1/1024 of the values left.
	idleShareDivisor = 1024
)

// demand estimates how many values a window should reserve ahead. It reads a clock, but a
// wrong clock only makes the window too large or too small.
type demand struct {
	// taken counts the values handed out since the last call to plan, which was at since.
	// Times count from host.began, since a time.Time would take three times the room.
	taken ids.Position
	since time.Duration
	// ahead is what plan last returned.
	ahead ids.Position
}

// plan returns how many values to reserve beyond those that waiting requests need, and
// starts a new period of measurement. left is how many values the sequence will have left
// once the waiting requests' needs are reserved, and headroom how many below its ceiling.
func (d *demand) plan(now time.Duration, def ids.Definition, left, headroom ids.Position) ids.Position {
	growth := min(maxGrowth, float64(lookAhead)/float64(now-d.since+1))
	want := float64(d.taken) * growth
	// Most series are quiet, and people read their numbers. So a series reserves nothing ahead until
	// it shows demand, and a failover or an eviction leaves no gap in it.
	if !def.HasSeries() {
		want = max(want, float64(def.RangeSize), minAhead)
	}
	*d = demand{since: now, ahead: ids.Position(min(want, float64(left/windowShareDivisor), float64(headroom/headroomShareDivisor)))}
	return d.ahead
}

// shortenRefill limits one refill of a client's buffer, which is lost in a restart as a window
// is in a failover. A refill gets the share of the values left that a window may take, or the
// range size if that is more and is itself a small share. A client may refill again at once,
// and itself limits the size of its whole buffer.
//
// The result is never 0, so that the last value can be had, and a refill of an exhausted
// sequence is refused as exhausted.
func shortenRefill(def ids.Definition, count int64, left ids.Position) int64 {
	limit := max(left/windowShareDivisor, min(ids.Position(def.RangeSize), left/refillShareDivisor))
	return max(1, min(count, def.MaxRange, int64(limit)))
}

// leastBuffer returns how many values a client may buffer before it has shown any demand: the
// range size, or a very small share of the values left if that is less.
func leastBuffer(def ids.Definition, left ids.Position) int64 {
	return max(1, min(def.RangeSize, int64(left/idleShareDivisor)))
}
