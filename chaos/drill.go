package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/internal/operate"
)

// drillKind is what the history calls the drill's one fault.
const drillKind = "restore"

// AdequateSkip is several times what a drill of that length can issue or
// advance past after its backup.
func AdequateSkip(duration time.Duration) int64 {
	return 1_000_000 + 50_000*int64(duration/time.Second)
}

// drill backs up, lets the load go on, destroys the cluster and restores it.
func (t *trial) drill(ctx context.Context, load *workload.Workload, watch *watcher) error {
	backup := filepath.Join(t.cfg.Dir, nodesDir, "backup")
	defer func() { _ = os.Remove(backup) }()
	restore := history.Restore{Skip: t.cfg.Skip}
	if !pause(ctx, t.cfg.Duration/5) {
		return nil
	}
	restore.Backup = t.recorder.Now()
	err := t.step(ctx, "backing up", func(ctx context.Context) error {
		_, err := operate.SaveBackup(ctx, t.cfg.Client, backup, func(int64) {})
		return err
	})
	if err == nil {
		err = t.step(ctx, "going on past the backup", load.CreateLate)
	}
	if err != nil || !pause(ctx, t.cfg.Duration*3/10) {
		return err
	}

	defer load.ExpectRestore()()
	fault := history.Fault{Kind: drillKind, Start: t.recorder.Now(), Detail: fmt.Sprint("destroy every node, and restore with a skip of ", restore.Skip)}
	t.faults.Add(1)
	restart, err := t.cluster.Wipe(t.cluster.Nodes())
	restart()
	if err != nil {
		return err
	}
	watch.forget()
	restore.At = t.recorder.Now()
	t.run.Restore = &restore
	err = t.step(ctx, "restoring", func(ctx context.Context) error {
		if _, err := operate.Restore(ctx, t.cfg.Client, backup, operate.Skips{All: &restore.Skip}); err != nil {
			return err
		}
		return load.Redo(ctx, restore.Skip)
	})
	fault.End, fault.Took = t.recorder.Now(), err == nil
	t.run.Faults = append(t.run.Faults, fault)
	return err
}

func (t *trial) step(ctx context.Context, doing string, do func(context.Context) error) error {
	t.announce(doing)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := do(ctx); err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
