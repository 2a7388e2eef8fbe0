package disk

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/internal/must"
)

func TestFailedWriteStopsTheNode(t *testing.T) {
	for name, write := range map[string]func(*Dir) error{
		"append":  func(d *Dir) error { return d.Log().StoreLogs(entries(1, 1)) },
		"compact": func(d *Dir) error { return d.Log().DeleteRange(1, 1) },
		"term":    func(d *Dir) error { return d.Votes().SetUint64([]byte(keyTerm), 2) },
		"vote":    func(d *Dir) error { return d.Votes().Set([]byte(keyVoteFor), []byte("a")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			must.Succeed(t, f.bolt.Close())
			if returns(func() error { return write(f.Dir) }) {
				t.Error("Raft was left to carry on")
			}
			f.wantFailure("a write to "+f.root+" failed", "then restart the node")

			_, err := f.beginSnapshot(1)
			wantError(t, err, "a write to "+f.root+" failed")
		})
	}
}

func TestStalledWriteStopsTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		lasting := func(d time.Duration) func() error {
			return func() error { time.Sleep(d); return nil }
		}
		for range 3 {
			must.Succeed(t, f.guard.write(lasting(stallLimit-2*stallTick)))
		}
		if len(f.failures) > 0 {
			t.Fatalf("slow writes stopped the node: %v", <-f.failures)
		}

		_ = f.guard.write(lasting(stallLimit + stallTick))
		f.wantFailure("has stalled for 10s", "check the disk")
		wantError(t, f.guard.write(lasting(0)), "has stalled")
	})
}
