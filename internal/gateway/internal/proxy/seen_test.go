package proxy

import (
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestSeenOnlyRisesAndManyScopesCrowdOutNoSequence(t *testing.T) {
	var p Proxy
	plain := &idraftv1.RangeRequest{Sequence: "plain"}
	p.remember(plain, 7, nil)
	p.remember(plain, 3, nil)
	for i := range maxRemembered + 10 {
		p.remember(&idraftv1.RangeRequest{Sequence: "scoped", Series: idraftv1.NewSeriesChoice(strconv.Itoa(i), 0)}, 1, nil)
	}
	if seen, size := p.withSeen(plain).GetSeen(), len(p.seenSeries.counters); seen != 7 || size != maxRemembered || len(p.seen.counters) != 1 {
		t.Errorf("seen is %d, in tables of %d and %d", seen, len(p.seen.counters), size)
	}
}

func TestSeenBelongsToOnePeriod(t *testing.T) {
	var p Proxy
	req := &idraftv1.RangeRequest{Sequence: "daily", Key: "k", Series: new(idraftv1.SeriesChoice)}
	day := func(ahead int) *idraftv1.Period {
		first := ids.Daily.Add(ids.DateOf(time.Now().UTC()), ahead)
		return &idraftv1.Period{FirstDay: first.String(), EndTime: timestamppb.New(first.UTC().AddDate(0, 0, 1))}
	}
	past, soon, far := day(-2), day(2), day(1000)
	for i, step := range []struct {
		seen, want         uint64
		period, wantPeriod *idraftv1.Period
	}{
		{50, 50, past, past},
		{2, 2, far, far},    // the cluster's clock has jumped ahead,
		{1, 1, soon, soon},  // and come back
		{50, 1, past, soon}, // a late retry
	} {
		p.remember(req, step.seen, step.period)
		p.seen.merge(counter{sequence: "daily"}, remembered{definition: new(ids.Definition)})
		if sent := p.withSeen(req); sent.GetSeen() != step.want || sent.GetSeenPeriod() != step.wantPeriod.GetFirstDay() {
			t.Errorf("step %d: sent %v", i, sent)
		}
	}
}
