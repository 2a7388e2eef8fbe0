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
