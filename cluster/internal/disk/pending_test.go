package disk

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/internal/must"
)

// heldDevice holds back one write, and lets later ones overtake it.
type heldDevice struct {
	holdsNext atomic.Bool
	// outcome ends the held write, which fails unless it is nil.
	outcome chan error
}

func (*heldDevice) Simulated() bool { return true }

func (d *heldDevice) Write(write func() error) error {
	if d.holdsNext.Swap(false) {
		if err := <-d.outcome; err != nil {
			return err
		}
	}
	return write()
}

// withPending runs test on a log in which entries 1 to 3 are synced, and 4 and 5 are pending
// until it sends their outcome.
func withPending(t *testing.T, test func(t *testing.T, f *fixture, outcome chan<- error)) {
	synctest.Test(t, func(t *testing.T) {
		f, device := newFixture(t), &heldDevice{outcome: make(chan error)}
		defer close(device.outcome)
		f.device = device
		f.restart()
		f.store(1, 3)
		device.holdsNext.Store(true)
		f.StartAppend(entries(4, 5))
		synctest.Wait()
		test(t, f, device.outcome)
	})
}

func TestPendingEntriesAreReadButNotSynced(t *testing.T) {
	withPending(t, func(t *testing.T, f *fixture, outcome chan<- error) {
		f.wantLog(1, 5)
		for _, want := range entries(1, 5) {
			var got raft.Log
			must.Succeed(t, f.Log().GetLog(want.Index, &got))
			if string(got.Data) != string(want.Data) || got.Extensions != nil {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		must.Succeed(t, f.AwaitSynced(3))

		synced := make(chan error, 1)
		go func() { synced <- f.AwaitSynced(4) }()
		if synctest.Wait(); len(synced) > 0 {
			t.Fatal("a pending entry counts as synced")
		}
		outcome <- nil
		must.Succeed(t, <-synced)
		f.restart()
		f.wantLog(1, 5)
	})
}

func TestLaterWritesWaitForAPendingAppend(t *testing.T) {
	for name, write := range map[string]func(*Dir) error{
		"append":         func(d *Dir) error { return d.Log().StoreLogs(entries(6, 6)) },
		"started append": func(d *Dir) error { d.StartAppend(entries(6, 6)); return d.AwaitSynced(6) },
		"truncate":       func(d *Dir) error { return d.Log().DeleteRange(4, 5) },
		"term":           func(d *Dir) error { return d.StableStore().SetUint64([]byte(keyTerm), 2) },
		"vote":           func(d *Dir) error { return d.StableStore().Set([]byte(keyVoteFor), []byte("a")) },
		"snapshot":       func(d *Dir) error { return d.dropSupersededEntries(Position{Term: 2, Index: 9}) },
	} {
		t.Run(name, func(t *testing.T) {
			withPending(t, func(t *testing.T, f *fixture, outcome chan<- error) {
				written := make(chan error, 1)
				go func() { written <- write(f.Dir) }()
				if synctest.Wait(); len(written) > 0 {
					t.Fatal("it overtook the pending append")
				}
				outcome <- nil
				must.Succeed(t, <-written)
			})
		})
	}
}

func TestFailedPendingAppendStopsTheNode(t *testing.T) {
	withPending(t, func(t *testing.T, f *fixture, outcome chan<- error) {
		outcome <- errors.New("no space left")
		synctest.Wait()
		f.wantFailure("a write to "+f.root+" failed", "no space left")
		wantError(t, f.AwaitSynced(4), "no space left")
		if returns(func() error { f.StartAppend(entries(6, 6)); return nil }) {
			t.Error("Raft was left to carry on")
		}
		f.restart()
		f.wantLog(1, 3)
	})
}
