package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/internal/operate"
)

// drillKind is the kind of the one fault that a drill records in the history.
const drillKind = "restore"

// AdequateSkip returns a safe skip for the restore of a drill of that duration. It is
// several times the IDs that the drill can issue or advance past after its backup.
func AdequateSkip(duration time.Duration) int64 {
	return 1_000_000 + 50_000*int64(duration/time.Second)
}

// drill saves a backup under load, lets the load go on past it, wipes every node and
// restores the backup. The clients stay up throughout.
func (r *runner) drill(ctx context.Context, load *workload.Workload, mon *monitor) error {
	backup := filepath.Join(r.cfg.Dir, nodesDir, "backup")
	defer func() { _ = os.Remove(backup) }()
	restore := history.Restore{Skip: r.cfg.Skip}
	if !clock.Sleep(ctx, r.cfg.Duration/5) {
		return nil
	}
	restore.Backup = r.recorder.Now()
	err := r.drillStep(ctx, "backing up", func(ctx context.Context) error {
		_, err := operate.SaveBackup(ctx, r.cfg.Client, backup, func(int64) {})
		return err
	})
	if err == nil {
		err = r.drillStep(ctx, "going on past the backup", load.CreateLate)
	}
	if err != nil || !clock.Sleep(ctx, r.cfg.Duration*3/10) {
		return err
	}

	defer load.ExpectRestore()()
	fault := history.Fault{Kind: drillKind, Start: r.recorder.Now(), Detail: fmt.Sprint("destroy every node, and restore with a skip of ", restore.Skip)}
	r.faults.Add(1)
	restart, err := r.cluster.Wipe(r.cluster.Nodes())
	restart()
	if err != nil {
		return err
	}
	mon.resetLeader()
	restore.At = r.recorder.Now()
	r.run.Restore = &restore
	err = r.drillStep(ctx, "restoring", func(ctx context.Context) error {
		if _, err := operate.Restore(ctx, r.cfg.Client, backup, operate.Skips{All: &restore.Skip}); err != nil {
			return err
		}
		return load.RedoAfterRestore(ctx, restore.Skip)
	})
	fault.End, fault.TookEffect = r.recorder.Now(), err == nil
	r.run.Faults = append(r.run.Faults, fault)
	return err
}

// drillStep shows one step of the drill as progress, and runs it with a timeout.
func (r *runner) drillStep(ctx context.Context, doing string, do func(context.Context) error) error {
	r.setActivity(doing)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := do(ctx); err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
