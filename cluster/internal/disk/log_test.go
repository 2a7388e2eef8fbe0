package disk

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/internal/must"
)

func TestBootstrapResumesAfterItsFirstWrite(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, f.StableStore().SetUint64([]byte(keyTerm), 1))
	f.restart()

	must.Succeed(t, f.Bootstrap(founder))
	f.restart()
	f.wantLog(1, 1)
	var first raft.Log
	must.Succeed(t, f.Log().GetLog(1, &first))
	if got := raft.DecodeConfiguration(first.Data).Servers; !slices.Equal(got, []raft.Server{founder}) {
		t.Errorf("the first members are %v, want only %v", got, founder)
	}
}

func TestBootstrapLeavesAHistoryAlone(t *testing.T) {
	for name, history := range map[string]func(*fixture){
		"log":      func(f *fixture) { f.store(1, 3) },
		"snapshot": func(f *fixture) { f.snapshot(15) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			history(f)
			before := f.syncs.Load()
			must.Succeed(t, f.Bootstrap(founder))
			if writes := f.syncs.Load() - before; writes != 0 {
				t.Errorf("Bootstrap made %d writes", writes)
			}
		})
	}
}

func TestEntriesUnderAnInstalledSnapshotAreDropped(t *testing.T) {
	f := newFixture(t)
	f.store(1, 5)
	f.snapshot(15)
	if err := f.Log().GetLog(5, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("reading a stale entry gave %v, want %v", err, raft.ErrLogNotFound)
	}
	f.store(16, 17)
	f.restart()
	f.wantLog(16, 17)
}

func TestEntriesThatACrashLeftUnderAnInstalledSnapshotAreDropped(t *testing.T) {
	f := newFixture(t)
	f.store(1, 5)
	sink, err := f.beginSnapshot(15)
	must.Succeed(t, err)
	must.Succeed(t, sink.(*watchedSink).SnapshotSink.Close())
	f.restart()
	f.wantLog(0, 0)
}

func TestEntriesThatConflictWithAnInstalledSnapshotAreDropped(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		f := newFixture(t)
		stale := entries(1, 20)
		for _, entry := range stale[10:] {
			entry.Term = 2
		}
		must.Succeed(t, f.Log().StoreLogs(stale))
		sink, err := f.beginSnapshot(15)
		must.Succeed(t, err)
		if crashed {
			must.Succeed(t, sink.(*watchedSink).SnapshotSink.Close())
			f.restart()
		} else {
			must.Succeed(t, sink.Close())
		}
		f.wantLog(16, 20)
	}
}

func TestEntriesUnderOwnSnapshotAreKept(t *testing.T) {
	f := newFixture(t)
	f.store(1, 15)
	f.snapshot(15)
	f.store(16, 17)
	f.wantLog(1, 17)
}

func TestIncompleteLogIsRefused(t *testing.T) {
	for cause, lost := range map[string]uint64{"the log begins at entry 2": 1, "log entry 3 is missing": 3} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t)
			f.store(1, 5)
			must.Succeed(t, f.Log().DeleteRange(lost, lost))
			f.wantRefusal(cause)
		})
	}
}

func TestEntryDamagedWhileRunningStopsTheNode(t *testing.T) {
	f := newFixture(t)
	f.store(1, 5)
	f.restart() // empties the cache
	flipBit(t, f.file(logFile), "content of entry 3.")

	if returns(func() error { return f.Log().GetLog(3, new(raft.Log)) }) {
		t.Error("Raft was left to carry on")
	}
	f.wantFailure("log entry 3 has a bad checksum", replaceAdvice)
}

func TestPositionsCompareByTermAndThenByIndex(t *testing.T) {
	rising := []Position{{Term: 1, Index: 5}, {Term: 1, Index: 9}, {Term: 2, Index: 6}}
	if !slices.IsSortedFunc(rising, Position.Compare) {
		t.Errorf("%v do not count as rising", rising)
	}
}
