package sim

import (
	"os"
	"runtime/debug"
	"testing"
)

// Both settings only save time: together they halve that of a run.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	// Snapshots are really synced, which costs nothing in memory.
	if dir, err := os.MkdirTemp("/dev/shm", "idraft-sim-"); err == nil && os.Setenv("TMPDIR", dir) == nil {
		defer func() { _ = os.RemoveAll(dir) }()
	}
	m.Run()
}
