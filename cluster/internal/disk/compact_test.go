package disk

import (
	"slices"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestOnlyACompactionIsDoneInSteps(t *testing.T) {
	const step = compactStep
	for name, c := range map[string]struct {
		// The log holds the entries from 1 to 3*step until the snapshot is taken.
		snapshot, first, last uint64
		// want is where the log begins after each write.
		want []uint64
	}{
		"a compaction":        {snapshot: 3 * step, first: 1, last: 2*step + 5, want: []uint64{step + 1, 2*step + 1, 2*step + 6}},
		"the end of the log":  {snapshot: 3 * step, first: step, last: 3 * step, want: []uint64{1}},
		"beyond the snapshot": {snapshot: 1, first: 1, last: 3 * step, want: []uint64{0}},
		// An installed snapshot has emptied the log, and Raft then compacts it from index 0.
		"an empty log": {snapshot: 4 * step, first: 0, last: 3 * step, want: []uint64{0}},
	} {
		t.Run(name, func(t *testing.T) {
			f, device := newFixture(t), &slowDevice{meanwhile: func() {}}
			f.device = device
			f.restart()
			f.store(1, 3*step)
			f.snapshot(c.snapshot)

			var got []uint64
			device.meanwhile = func() {
				oldest, err := f.Log().FirstIndex()
				must.Succeed(t, err)
				got = append(got, oldest)
			}
			if must.Succeed(t, f.Log().DeleteRange(c.first, c.last)); !slices.Equal(got, c.want) {
				t.Errorf("the writes left the log to begin at %v, want %v", got, c.want)
			}
		})
	}
}
