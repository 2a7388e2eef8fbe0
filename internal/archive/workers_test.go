package archive

import (
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func testLayout(t *testing.T) ids.Layout {
	layout, err := ids.NewLayout("time:41,worker:10,sequence:12", time.Millisecond, time.Unix(1, 0))
	must.Succeed(t, err)
	return layout
}

func TestSpareWorkersLeaveHalfUncovered(t *testing.T) {
	const now, later = 1000, 1e9
	run := func(first, count ids.Worker, like fsm.WorkerStatus) (workers []fsm.WorkerStatus) {
		for like.Number = first; like.Number < first+count; like.Number++ {
			workers = append(workers, like)
		}
		return workers
	}
	var (
		leased   = fsm.WorkerStatus{Leased: true, FirstUnused: later, Ceiling: later}
		covered  = fsm.WorkerStatus{Ceiling: later}
		restored = fsm.WorkerStatus{FirstUnused: later}
		lapsed   = fsm.WorkerStatus{Leased: true, FirstUnused: now, Ceiling: now}
	)
	for name, c := range map[string]struct {
		total        ids.Worker
		workers      []fsm.WorkerStatus
		first, count ids.Worker
	}{
		"a new sequence":            {1024, nil, 0, 16},
		"few workers":               {8, nil, 0, 4},
		"one worker":                {1, nil, 0, 1},
		"as many as are in use":     {1024, run(0, 100, leased), 100, 100},
		"up to half":                {1024, run(0, 400, leased), 400, 112},
		"past half on demand":       {1024, run(0, 800, leased), 800, 100},
		"all in use":                {4, run(0, 4, leased), 0, 0},
		"after a restore":           {32, run(0, 16, restored), 16, 8},
		"covered ones before lower": {1024, append(run(0, 16, lapsed), run(16, 16, covered)...), 16, 16},
	} {
		_, spare := chooseWorkers(ids.SnowflakeSettings{Layout: testLayout(t), LastWorker: c.total - 1}, c.workers, now)
		if !slices.EqualFunc(spare, run(c.first, c.count, covered), func(a, b fsm.WorkerStatus) bool { return a.Number == b.Number }) {
			t.Errorf("%s: got %v, want %d from %d", name, spare, c.count, c.first)
		}
	}
}
