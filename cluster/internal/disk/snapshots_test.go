package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestMissingSnapshotIsRefused(t *testing.T) {
	for name, history := range map[string]func(*fixture){
		"log compacted": func(f *fixture) {
			f.store(1, 20)
			f.snapshot(15)
			must.Succeed(f.t, f.Log().DeleteRange(1, 10))
		},
		// In these two the log looks whole, but the node has acknowledged more than it holds.
		"installed over an old log": func(f *fixture) {
			f.store(1, 5)
			f.snapshot(15)
		},
		"installed over no log": func(f *fixture) { f.snapshot(15) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			history(f)
			f.restart()
			must.Succeed(t, os.RemoveAll(f.file(snapshotsDir)))
			f.wantRefusal("is missing or unreadable")
		})
	}
}

func TestFlippedMemberInSnapshotIsRefused(t *testing.T) {
	f := newFixture(t)
	flipBit(t, filepath.Join(f.file(snapshotsDir), f.snapshot(15), "meta.json"), string(founder.Address))
	f.wantRefusal("the members in snapshot")
}

func TestFlippedSnapshotContentStopsTheNode(t *testing.T) {
	f := newFixture(t)
	id := f.snapshot(15)
	flipBit(t, filepath.Join(f.file(snapshotsDir), id, "state.bin"), "content")
	_, _, err := f.Snapshots().Open(id)
	wantError(t, err, id)
	f.wantFailure("CRC mismatch", replaceAdvice)
}

func TestALargeSnapshotIsSyncedInSteps(t *testing.T) {
	f := newFixture(t)
	sink, err := f.beginSnapshot(10)
	must.Succeed(t, err)
	for _, want := range []int{syncStep / 2, 0, syncStep / 2} {
		_, err := sink.Write(make([]byte, syncStep/2))
		if unsynced := sink.(*watchedSink).unsynced; err != nil || unsynced != want {
			t.Fatalf("%d bytes wait for a sync, want %d: %v", unsynced, want, err)
		}
	}
	must.Succeed(t, sink.Close())
	_, content, err := f.Snapshots().Open(sink.ID()) // which verifies it
	must.Succeed(t, err)
	must.Succeed(t, content.Close())
}

func TestSnapshotsMayFinishOutOfOrder(t *testing.T) {
	f := newFixture(t)
	own, err := f.beginSnapshot(10)
	must.Succeed(t, err)
	f.snapshot(15)
	wantError(t, own.Close(), "a later snapshot")
	f.restart()
	if end := f.SnapshotEnd(); end.Index != 15 {
		t.Errorf("the newest snapshot is at %d, want 15", end.Index)
	}
}

func TestACrashBeforeASnapshotIsRecordedIsHarmless(t *testing.T) {
	f := newFixture(t)
	f.snapshot(10)
	sink, err := f.beginSnapshot(15)
	must.Succeed(t, err)
	must.Succeed(t, sink.(*watchedSink).SnapshotSink.Close())
	f.restart()
}

func TestAnOlderSnapshotInPlaceOfTheNewestIsRefused(t *testing.T) {
	f := newFixture(t)
	f.snapshot(10)
	saved := t.TempDir()
	must.Succeed(t, os.CopyFS(saved, os.DirFS(f.file(snapshotsDir))))
	f.snapshot(15)
	must.Succeed(t, os.RemoveAll(f.file(snapshotsDir)))
	must.Succeed(t, os.CopyFS(f.file(snapshotsDir), os.DirFS(saved)))
	f.wantRefusal("is missing or unreadable")
}

// slowDevice lets something else happen before a write returns.
type slowDevice struct{ meanwhile func() }

func (*slowDevice) Simulated() bool { return true }

func (d *slowDevice) Write(write func() error) error {
	defer d.meanwhile()
	return write()
}

// Raft would take the older snapshot for its newest. As leader it would then find the last entry of
// the newer one nowhere, and send that snapshot again and again.
func TestASnapshotThatIsOvertakenDuringItsLastWriteFails(t *testing.T) {
	f, device := newFixture(t), &slowDevice{meanwhile: func() {}}
	f.device = device
	f.restart()
	device.meanwhile = func() {
		if f.current().Snapshot.Index == 10 {
			device.meanwhile = func() {}
			f.snapshot(15)
		}
	}
	sink, err := f.beginSnapshot(10)
	must.Succeed(t, err)
	if err := sink.Close(); !errors.Is(err, errSuperseded) || f.SnapshotEnd().Index != 15 {
		t.Errorf("got %v, and the newest snapshot ends at %+v", err, f.SnapshotEnd())
	}
}
