// Package clock is a wall clock that a fault can skew, and a calendar on which days pass
// in seconds. Go reads the machine's clock without libc, so tools such as libfaketime have
// no effect, and a wrong clock has to be injected.
package clock

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// Skew is how a clock is wrong. The zero Skew is true time.
type Skew struct {
	// Offset is added to the time.
	Offset time.Duration `json:"offset,omitempty"`
	// Drift is the seconds gained per second: -1 stops the clock.
	Drift float64 `json:"drift,omitempty"`
	// Strobe is added to the time during every other Period, so that the clock jumps
	// back and forth.
	Strobe time.Duration `json:"strobe,omitempty"`
	Period time.Duration `json:"period,omitempty"`
	// Since is when drift and strobe began; the default is when the Skew is set.
	Since time.Time `json:"since,omitzero"`
}

func (s Skew) at(now time.Time) time.Time {
	elapsed := now.Sub(s.Since)
	now = now.Add(s.Offset + time.Duration(s.Drift*float64(elapsed)))
	if s.Period > 0 && elapsed/s.Period%2 == 0 {
		now = now.Add(s.Strobe)
	}
	return now
}

// Clock is safe for concurrent use. The zero Clock tells true time.
type Clock struct {
	// Calendar, which may be nil, must be set before the first use.
	Calendar *Calendar
	skew     atomic.Pointer[Skew]
}

// Now returns the skewed time. It strips the monotonic reading, since comparisons would
// use that reading and miss a jump.
func (c *Clock) Now() time.Time {
	now := time.Now().Round(0)
	if skew := c.skew.Load(); skew != nil {
		now = skew.at(now)
	}
	return now.Add(time.Duration(c.Calendar.Days()) * Day)
}

// Watch starts to watch the clock. earliest returns a time that it has not shown less than since
// then, or the zero time if its skew was replaced meanwhile.
func (c *Clock) Watch() (earliest func() time.Time) {
	skew, began, days := c.skew.Load(), time.Now().Round(0), time.Duration(c.Calendar.Days())*Day
	return func() time.Time {
		switch {
		case c.skew.Load() != skew:
			return time.Time{}
		case skew == nil:
			return began.Add(days)
		}
		// Without its strobe the clock runs one way, so it was lowest at the start or is so now.
		steady := Skew{Offset: skew.Offset + min(skew.Strobe, 0) + days, Drift: skew.Drift, Since: skew.Since}
		return slices.MinFunc([]time.Time{steady.at(began), steady.at(time.Now().Round(0))}, time.Time.Compare)
	}
}

// Set replaces the clock's skew.
func (c *Clock) Set(skew Skew) {
	if skew.Since.IsZero() {
		skew.Since = time.Now()
	}
	c.skew.Store(&skew)
}

// Sleep waits for d, or until ctx ends, and reports whether ctx is still alive. No
// Skew affects it.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
