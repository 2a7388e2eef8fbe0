package client

import (
	"math"
	"time"
)

const (
	// maxForesight bounds a forecast at this multiple of the IDs really used,
	// so that a short burst is not taken for a steady rate.
	maxForesight = 16
	// maxForecast is a minute of a core that does nothing but take IDs.
	maxForecast = 1 << 34
)

// demand measures how fast IDs are used. The past fades with a time constant
// of half a runway.
type demand struct {
	last time.Time
	// used IDs over span runways, both faded alike.
	used, span float64
}

// record notes that n IDs were used, evenly, since the last record.
func (d *demand) record(now time.Time, n int64, runway time.Duration) {
	weight := 1.0
	if age := 2 * float64(now.Sub(d.last)) / float64(runway); age > 0 && !d.last.IsZero() {
		faded := -math.Expm1(-age)
		d.used *= 1 - faded
		d.span = d.span*(1-faded) + faded/2
		weight = faded / age
	}
	d.used += weight * float64(n)
	d.last = now
}

// forecast returns how many IDs one runway will use.
func (d *demand) forecast() int64 {
	return int64(min(d.used/max(d.span, 1.0/maxForesight), maxForecast))
}
