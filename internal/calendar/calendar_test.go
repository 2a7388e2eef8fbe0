package calendar

import (
	"errors"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func load(t *testing.T, reset ids.Reset, zone string) Calendar {
	t.Helper()
	c, err := For(ids.Definition{Reset: reset, Zone: zone})
	must.Succeed(t, err)
	return c
}

func TestAPeriodEndsWhenItsZoneSaysSo(t *testing.T) {
	for _, test := range []struct {
		why    string
		zone   string
		reset  ids.Reset
		period ids.Date
		end    string
		hours  float64
	}{
		{"an ordinary day", "Asia/Shanghai", ids.Daily, 2027_03_01, "2027-03-01T16:00:00Z", 24},
		{"summer time begins", "Europe/Berlin", ids.Daily, 2024_03_31, "2024-03-31T22:00:00Z", 23},
		{"summer time ends", "Europe/Berlin", ids.Daily, 2024_10_27, "2024-10-27T23:00:00Z", 25},
		{"by half an hour", "Australia/Lord_Howe", ids.Daily, 2024_10_06, "2024-10-06T13:00:00Z", 23.5},
		{"the next day has no midnight", "America/Sao_Paulo", ids.Daily, 2017_10_14, "2017-10-15T03:00:00Z", 24},
		{"the last hour comes twice", "America/Sao_Paulo", ids.Daily, 2018_02_17, "2018-02-18T03:00:00Z", 25},
		{"the next midnight comes twice", "America/Havana", ids.Daily, 2023_11_04, "2023-11-05T04:00:00Z", 24},
		{"the next day is skipped", "Pacific/Apia", ids.Daily, 2011_12_29, "2011-12-30T10:00:00Z", 24},
		{"a leap month", "UTC", ids.Monthly, 2028_02_01, "2028-03-01T00:00:00Z", 29 * 24},
		{"a year", "Pacific/Kiritimati", ids.Yearly, 2027_01_01, "2027-12-31T10:00:00Z", 365 * 24},
	} {
		c := load(t, test.reset, test.zone)
		end := c.End(test.period)
		if end.Format(time.RFC3339) != test.end || end.Sub(c.Start(test.period)).Hours() != test.hours {
			t.Errorf("%s: from %v to %v", test.why, c.Start(test.period), end)
		}
	}
}

// These years hold Samoa's skipped day, and years beyond the zones' lists of changes.
func TestPeriodsFollowEachOtherWithoutGapOrOverlap(t *testing.T) {
	for _, zone := range []string{"UTC", "Pacific/Apia", "America/Santiago", "America/Havana", "Asia/Beirut", "Africa/Casablanca"} {
		c := load(t, ids.Daily, zone)
		for _, year := range []ids.Date{2011, 2040, 2100} {
			for day := year*1_00_00 + 1_01; day < (year+2)*1_00_00; day = c.Next(day) {
				if end := c.End(day); c.Period(end.Add(-1)) != day || c.Period(end) <= day || c.Skips(day) {
					t.Fatalf("in %s, %v ends at %v", zone, day, end)
				}
			}
		}
	}
}

func TestSamoaSkipsADay(t *testing.T) {
	c := load(t, ids.Daily, "Pacific/Apia")
	if !c.Skips(2011_12_30) || c.Next(2011_12_29) != 2011_12_31 {
		t.Errorf("29 December is followed by %v", c.Next(2011_12_29))
	}
}

func TestAZoneMustMeanTheSameOnEveryNode(t *testing.T) {
	for _, zone := range []string{"Local", "localtime", "right/UTC", "Europe//Berlin", "Europe", "Mars/Olympus", "+08:00", "../UTC"} {
		if _, err := For(ids.Definition{Reset: ids.Daily, Zone: zone}); !errors.Is(err, ids.ErrInvalid) {
			t.Errorf("%q gives %v", zone, err)
		}
	}
	for _, zone := range []string{"Etc/GMT+5", "America/Port-au-Prince", "America/Argentina/Buenos_Aires", "Africa/Dar_es_Salaam"} {
		load(t, ids.Daily, zone)
	}
}
