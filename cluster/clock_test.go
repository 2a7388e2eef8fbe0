package cluster

import (
	"testing"
	"time"
)

func TestClusterTimeIsTheLowerMedianOfAMajority(t *testing.T) {
	const away = 0
	for name, c := range map[string]struct {
		hours []int64 // what each voter's clock says
		want  int64
	}{
		"three":         {[]int64{9, 1, 2}, 2},
		"two of three":  {[]int64{9, away, 2}, 2},
		"four":          {[]int64{9, 8, 1, 2}, 2},
		"one of three":  {[]int64{9, away, away}, away},
		"two of four":   {[]int64{9, 8, away, away}, away},
		"three of five": {[]int64{9, 1, 2, away, away}, 2},
	} {
		var seats []seat
		var reports []Report
		for _, hour := range c.hours {
			report := Report{Role: Follower, Clock: hour * time.Hour.Microseconds(), readAt: time.Now()}
			if hour == away {
				report = Report{Role: Unreachable}
			}
			seats, reports = append(seats, seat{voter: true}), append(reports, report)
		}
		got, ok := clusterTime(seats, reports)
		if hour := got.said.Unix() / 3600; ok != (c.want != away) || ok && hour != c.want {
			t.Errorf("%s: got hour %d, %v, want %d", name, hour, ok, c.want)
		}
	}
}
