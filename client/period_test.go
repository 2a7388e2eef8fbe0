package client

import (
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func dailyHandle(t *testing.T) (*fakeNode, *Sequence) {
	cluster := newFakeCluster()
	cluster.define("daily", func(d *ids.Definition) {
		d.Mode, d.Reset, d.TextFormat = ids.Ordered, ids.Daily, "{yyyy}{mm}{dd}{n:2}"
		*d = d.WithDefaults()
	})
	n := cluster.start(t)
	return n, connect(t, Config{}, n).Sequence("daily")
}

// numberOn is a reply with one number of a day in UTC.
func numberOn(day ids.Date, number int64) []*idraftv1.RangeResult {
	results := oneRange(number, 1, 1)
	results[0].Period = &idraftv1.Period{FirstDay: day.String(), EndTime: timestamppb.New(day.UTC().AddDate(0, 0, 1))}
	return results
}

func TestOnlyAStepBackWithinAPeriodIsBackwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, s := dailyHandle(t)
		n.replyAlways(numberOn(2027_03_01, 50))
		next(t, s)
		n.replyAlways(numberOn(2027_03_02, 1))
		next(t, s)
		equal(t, "seen", n.requests()[1].GetSeen(), 50)
		equal(t, "its period", n.requests()[1].GetSeenPeriod(), "2027-03-01")
		wantError(t, nextError(t.Context(), s), ids.ErrBackwards)
		n.replyAlways(numberOn(2027_03_01, 50))
		wantError(t, nextError(t.Context(), s), ids.ErrBackwards)
		n.replyAlways(numberOn(2027_03_01, 51))
		must.Succeed(t, nextError(t.Context(), s))
	})
}

func TestBadPeriodsAndNumbersAreNotHandedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, s := dailyHandle(t)
		lateEnd := numberOn(2027_03_01, 1)
		lateEnd[0].Period.EndTime.Seconds += 3 * 86400
		for text, results := range map[string][]*idraftv1.RangeResult{
			`"", ending at`:           oneRange(1, 1, 1),
			"is no period":            lateEnd,
			"the date 2027-03-01":     numberOn(2027_03_02, 1),
			"does not fit the format": numberOn(2027_03_01, 100),
		} {
			n.replyAlways(results)
			wantErrorText(t, nextError(t.Context(), s.On(2027_03_01)), text)
		}
	})
}
