package clock

import (
	"context"
	"sync/atomic"
	"time"
)

// Day is how far one turn of a [Calendar] moves its clocks.
const Day = 24 * time.Hour

// MaxTurns is the most days that one call of [Calendar.Turn] lets pass.
const MaxTurns = 25

// Calendar lets whole days pass in an instant, for all the clocks that share it. That is no
// fault: they all agree, and uptime passes too. It is safe for concurrent use, and a nil Calendar
// tells true time.
type Calendar struct {
	days  atomic.Int64
	holds atomic.Int64
}

// Days returns how many days the calendar is ahead of true time.
func (c *Calendar) Days() int64 {
	if c == nil {
		return 0
	}
	return c.days.Load()
}

// SetDays moves the calendar forward to that many days ahead of true time.
func (c *Calendar) SetDays(days int64) { c.days.Store(days) }

// SkipToYearEnd moves the calendar forward to the next 30 December, so that months and years turn
// with the days.
func (c *Calendar) SkipToYearEnd() {
	for now := c.Now().UTC(); now.Month() != time.December || now.Day() != 30; now = now.Add(Day) {
		c.days.Add(1)
	}
}

// Now returns the calendar's time. It has a monotonic reading, and so can count a node's uptime.
func (c *Calendar) Now() time.Time { return time.Now().Add(time.Duration(c.Days()) * Day) }

// Turn lets days pass during a run of about the given duration, and calls turned after each. stop
// ends that, and returns how many have passed.
func (c *Calendar) Turn(ctx context.Context, duration time.Duration, turned func()) (stop func() (days int)) {
	// A leader looks for periods to close once a second.
	interval := max(2*time.Second, duration/(MaxTurns-5))
	ctx, cancel := context.WithCancel(ctx)
	var days int
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for wait := interval / 2; days < MaxTurns && Sleep(ctx, wait); {
			if wait = interval / 20; c.holds.Load() == 0 {
				c.days.Add(1)
				days, wait = days+1, interval
				turned()
			}
		}
	}()
	return func() int {
		cancel()
		<-ended
		return days
	}
}

// Hold puts off the next day until release is called.
func (c *Calendar) Hold() (release func()) {
	c.holds.Add(1)
	return func() { c.holds.Add(-1) }
}
