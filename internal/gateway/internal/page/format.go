package page

import (
	"fmt"
	"math"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
)

// absent fills a cell that has no value.
const absent = "–"

// percent rounds down, so that 100% means that nothing is left to reserve.
func percent(share float64) string {
	if 0 < share && share < 0.0001 {
		return "<0.01%"
	}
	const slack = 1e-9 // 0.57 × 10000 falls just short of 5700
	return fmt.Sprintf("%.2f%%", math.Floor(share*10000+slack)/100)
}

func rate(perSecond *float64) string {
	switch {
	case perSecond == nil:
		return absent
	case *perSecond >= 100:
		return fmt.Sprintf("%.0f/s", *perSecond)
	}
	return fmt.Sprintf("%.2f/s", *perSecond)
}

func offset(millis *float64) string {
	if millis == nil {
		return absent
	}
	return fmt.Sprintf("%+.1f ms", *millis)
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime) }

func exhaustion(s view.Sequence) string {
	switch {
	case s.LastReserved != nil && *s.Max-*s.LastReserved < s.Increment,
		s.Kind == ids.Scrambled.String() && *s.Used >= 1:
		return "all reserved"
	case s.ExhaustTime != nil:
		return s.ExhaustTime.UTC().Format(time.DateOnly)
	case s.Used == nil:
		return absent
	}
	return "not in sight"
}
