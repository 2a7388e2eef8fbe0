package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSkews(t *testing.T) {
	for name, test := range map[string]struct {
		skew Skew
		want time.Duration
	}{
		"true":       {Skew{}, 0},
		"jump":       {Skew{Offset: -time.Hour}, -time.Hour},
		"drift":      {Skew{Drift: 0.5}, 5 * time.Second},
		"strobe on":  {Skew{Strobe: time.Hour, Period: 4 * time.Second}, time.Hour},
		"strobe off": {Skew{Strobe: time.Hour, Period: 3 * time.Second}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var c Clock
			c.Set(test.skew)
			time.Sleep(10 * time.Second)
			if got := c.Now().Sub(time.Now().Round(0)); got != test.want {
				t.Errorf("%s: off by %v, want %v", name, got, test.want)
			}
		})
	}
}

func TestNoMonotonicReading(t *testing.T) {
	if now := new(Clock).Now(); now.String() != now.Round(0).String() {
		t.Errorf("%v has a monotonic reading", now)
	}
}

func TestAHeldDayPassesLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, turns := Clock{Calendar: new(Calendar)}, 0
		c.Calendar.SkipToYearEnd()
		release := c.Calendar.Hold()
		stop := c.Calendar.Turn(t.Context(), time.Second, func() { turns++ })
		time.Sleep(time.Minute)
		release()
		time.Sleep(3 * time.Second)
		if days, today := stop(), c.Now().UTC().Format(time.DateOnly); days != 2 || turns != 2 || today != "2001-01-01" {
			t.Errorf("%d days and %d turns led to %s", days, turns, today)
		}
	})
}

func TestWatchGivesTheEarliestReading(t *testing.T) {
	for _, skew := range []Skew{{}, {Offset: Day}, {Drift: -2}, {Strobe: -Day, Period: time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			var c Clock
			c.Set(skew)
			earliest, want := c.Watch(), c.Now()
			for range 2 {
				if time.Sleep(time.Second); c.Now().Before(want) {
					want = c.Now()
				}
			}
			if got := earliest(); !got.Equal(want) {
				t.Errorf("%+v: got %v, want %v", skew, got, want)
			}
			if c.Set(skew); !earliest().IsZero() {
				t.Errorf("%+v: a new skew went unnoticed", skew)
			}
		})
	}
}
