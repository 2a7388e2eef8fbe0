package disk

import (
	"slices"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestOnlyACompactionIsDoneInSteps(t *testing.T) {
	const step = compactStep
	f, device := newFixture(t), &slowDevice{meanwhile: func() {}}
	f.device = device
	f.restart()
	f.store(1, 5*step)
	f.snapshot(3 * step)

	// wantWrites checks where the log begins after each write.
	wantWrites := func(first, last uint64, want ...uint64) {
		t.Helper()
		var got []uint64
		device.meanwhile = func() {
			oldest, err := f.Log().FirstIndex()
			must.Succeed(t, err)
			got = append(got, oldest)
		}
		if must.Succeed(t, f.Log().DeleteRange(first, last)); !slices.Equal(got, want) {
			t.Errorf("deleting %d to %d left the log to begin at %v, want %v", first, last, got, want)
		}
	}
	wantWrites(1, 2*step+5, step+1, 2*step+1, 2*step+6)
	wantWrites(3*step+1, 5*step, 2*step+6)
	f.wantLog(2*step+6, 3*step)
}
