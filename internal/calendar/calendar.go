// Package calendar says which period of a sequence a moment lies in, and when a period ends.
//
// Only the leader asks. The period then travels in commands and replies, so members and clients
// with other zone data still agree on it.
package calendar

import (
	"cmp"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // a container image need not have zone files

	"github.com/idraft/idraft/ids"
)

// Calendar holds the periods of one sequence.
type Calendar struct {
	reset ids.Reset
	zone  *time.Location
}

// zoneName leaves out the files that only some systems have, such as localtime and right/UTC, so
// that every member finds the zone.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)

// zones holds each zone that has been loaded, since one takes kilobytes. There are about 600.
var zones sync.Map

// For returns the calendar of a sequence. If the sequence does not reset, every period is zero.
func For(def ids.Definition) (Calendar, error) {
	name := cmp.Or(def.Zone, ids.DefaultZone)
	if zone, loaded := zones.Load(name); loaded {
		return Calendar{reset: def.Reset, zone: zone.(*time.Location)}, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || !zoneName.MatchString(name) || zone == time.Local {
		return Calendar{}, ids.ErrInvalid.Errorf("unknown zone %q: use a name of the IANA time zone database, such as UTC, Asia/Shanghai or Europe/Berlin", name)
	}
	zones.Store(name, zone)
	return Calendar{reset: def.Reset, zone: zone}, nil
}

// Date returns the date of a moment in the sequence's zone.
func (c Calendar) Date(at time.Time) ids.Date { return ids.DateOf(at.In(c.zone)) }

// Period returns the period in which a moment lies.
func (c Calendar) Period(at time.Time) ids.Date { return c.reset.Period(c.Date(at)) }

// Start returns the first moment whose date is at least d.
//
// That is not always a midnight, and [time.Date] does not promise to find it: clocks may jump
// over midnight, pass it twice, or skip the whole day. So Start walks through the zone's offsets.
func (c Calendar) Start(d ids.Date) time.Time {
	const beyondAnyOffset = 24 * time.Hour
	for from := d.UTC().Add(-beyondAnyOffset).In(c.zone); ; {
		_, offset := from.Zone()
		midnight := d.UTC().Add(-time.Duration(offset) * time.Second)
		_, until := from.ZoneBounds()
		switch {
		case midnight.Before(from):
			return from.UTC()
		case !until.After(from) || midnight.Before(until):
			return midnight
		}
		from = until
	}
}

// End returns the first moment after a period.
func (c Calendar) End(period ids.Date) time.Time { return c.Start(c.reset.Add(period, 1)) }

// Skips reports whether the zone has no such day, as Samoa had no 30 December 2011.
func (c Calendar) Skips(d ids.Date) bool { return c.Date(c.Start(d)) != d }

// Next returns the first period after the given one that the zone does not skip.
func (c Calendar) Next(period ids.Date) ids.Date { return c.Period(c.End(period)) }
