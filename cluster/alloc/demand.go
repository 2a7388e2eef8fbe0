package alloc

import (
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// lookAhead is how much recent demand a window holds.
	lookAhead = 3 * time.Second
	// leastAhead keeps a quiet sequence from writing to the log for each request.
	leastAhead = 1000
	// maxGrowth keeps a short burst from being taken for a lasting rate.
	maxGrowth = 16
	// shareDivisor caps what is reserved ahead at a share of what is left. A
	// failover loses at most one and a half of these, so a thousand failovers
	// cost a sequence under 3% of its values.
	shareDivisor = 1 << 16
)

// demand sizes a window. The clock that it reads affects only that.
type demand struct {
	// taken counts the values handed out since the last plan.
	taken ids.Position
	since time.Time
	// ahead is the last plan.
	ahead ids.Position
}

// plan returns how many values to reserve beyond those already asked for, when
// left are not spoken for.
func (d *demand) plan(now time.Time, def ids.Definition, left ids.Position) ids.Position {
	growth := min(maxGrowth, float64(lookAhead)/float64(now.Sub(d.since)+1))
	want := max(float64(d.taken)*growth, float64(def.RangeSize), leastAhead)
	*d = demand{since: now, ahead: ids.Position(min(want, float64(left/shareDivisor)))}
	return d.ahead
}

// shortenRefill holds a client's buffer to the same share, since it too is lost
// in a restart. It allows one range while there is one, and never returns 0, so
// that an exhausted sequence is reported as that.
func shortenRefill(def ids.Definition, count int64, left ids.Position) int64 {
	limit := min(left, max(left/shareDivisor, ids.Position(def.RangeSize)))
	return max(1, min(count, def.MaxRange, int64(limit)))
}
