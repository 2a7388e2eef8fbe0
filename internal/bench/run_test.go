package bench

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// counting gives each caller 1, 2, 3, … after a delay, on the test's fake clock.
func counting(delay time.Duration) Target {
	return Target{Open: func(int) (Call, error) {
		var id int64
		return func(context.Context) (ids.Range, error) {
			time.Sleep(delay)
			id++
			return single(id), nil
		}, nil
	}}
}

func runInFakeTime(t *testing.T, load Load, target Target) (result Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		result, err = Run(t.Context(), load, target)
		must.Succeed(t, err)
	})
	return result
}

func TestDuplicatesCountWithinASequence(t *testing.T) {
	load, target := Load{Callers: 2, Duration: time.Second}, counting(10*time.Millisecond)
	if r := runInFakeTime(t, load, target); r.Calls != 200 || r.IDs != 200 || r.Duplicates != 100 || r.Rate != 200 {
		t.Errorf("one sequence: %+v", r)
	}
	target.Sequence = func(caller, _ int) int { return caller }
	if r := runInFakeTime(t, load, target); r.Duplicates != 0 {
		t.Errorf("a sequence each: %+v", r)
	}
}

func TestWarmupIsCheckedButNotMeasured(t *testing.T) {
	r := runInFakeTime(t, Load{Callers: 2, Warmup: 95 * time.Millisecond, Duration: 105 * time.Millisecond}, counting(10*time.Millisecond))
	if r.Calls != 22 || r.Duplicates != 20 {
		t.Errorf("%+v", r)
	}
}

func TestFixedRateCountsFromTheIntendedStart(t *testing.T) {
	load := Load{Callers: 1, Duration: time.Second, Rate: 10}
	if r := runInFakeTime(t, load, counting(200*time.Millisecond)); r.Calls != 10 || r.Max != 1100*time.Millisecond || r.Rate != 5 {
		t.Errorf("behind: %+v", r)
	}
	if r := runInFakeTime(t, load, counting(3*time.Second)); r.Calls != 4 || r.Unsent != 6 {
		t.Errorf("cut off: %+v", r)
	}
}

func TestAHungCallEndsAsAnError(t *testing.T) {
	r := runInFakeTime(t, Load{Callers: 3, Duration: time.Second}, Target{Open: func(int) (Call, error) {
		return func(ctx context.Context) (ids.Range, error) {
			<-ctx.Done()
			return single(1), errors.New("hung")
		}, nil
	}})
	if r != (Result{Calls: 3, Errors: 3, FirstError: "hung"}) {
		t.Errorf("%+v", r)
	}
}

func TestQuantilesAreCloseAndNeverLow(t *testing.T) {
	for d := time.Duration(0); d < 100*time.Hour; d += d/7 + 1 {
		var h histogram
		h.add(d)
		h.add(1000 * time.Hour)
		if got := h.quantile(0.5); got < d || got > d+d/64 {
			t.Fatalf("%d reads as %d", d, got)
		}
	}
}
