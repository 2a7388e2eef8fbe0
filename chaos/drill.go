package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/internal/operate"
)

// Drill is a disaster and the recovery from it. Its name is the kind of the one fault that
// it records in the history.
type Drill string

const (
	// BackupDrill destroys the cluster, and restores a backup with a skip.
	BackupDrill Drill = "restore"
	// StandbyDrill restores a second site from the archive, while the first one runs on.
	StandbyDrill Drill = "standby"
	// AdoptDrill puts back every disk of a cluster with an archive, and adopts it.
	AdoptDrill Drill = "adopt"
)

func (d Drill) hasArchive() bool { return d == StandbyDrill || d == AdoptDrill }

// AdequateSkip returns a safe skip for the restore of a drill of that duration. It is
// several times the IDs that the drill can issue or advance past after its backup.
func AdequateSkip(duration time.Duration) int64 {
	return 1_000_000 + 50_000*int64(duration/time.Second)
}

// drill carries out the run's drill, and lets the load go on for a while afterwards.
func (r *runner) drill(ctx context.Context, mon *monitor) {
	do, afterwards := r.backupDrill, r.cfg.Duration/2
	if r.cfg.Drill.hasArchive() {
		do, afterwards = r.archiveDrill, r.cfg.Duration/4
	}
	if err := do(ctx, mon); err == nil {
		r.setActivity("loading")
		clock.Sleep(ctx, afterwards)
	} else if ctx.Err() == nil {
		r.cluster.Report(r.run.Nodes[0], err.Error())
	}
}

// backupDrill saves a backup under load, lets the load go on past it, wipes every node and
// restores the backup. The clients stay up throughout.
func (r *runner) backupDrill(ctx context.Context, mon *monitor) error {
	load := r.serving.load
	backup := filepath.Join(r.cfg.Dir, nodesDir, "backup")
	defer func() { _ = os.Remove(backup) }()
	restore := history.Restore{Skip: r.cfg.Skip}
	if !clock.Sleep(ctx, r.cfg.Duration/5) {
		return nil
	}
	restore.Backup = r.recorder.Now()
	err := r.drillStep(ctx, "backing up", func(ctx context.Context) error {
		_, err := operate.SaveBackup(ctx, r.serving.client, backup, func(int64) {})
		return err
	})
	if err == nil {
		err = r.drillStep(ctx, "going on past the backup", load.CreateLate)
	}
	if err != nil || !clock.Sleep(ctx, r.cfg.Duration*3/10) {
		return err
	}

	defer load.ExpectRestore()()
	fault := history.Fault{Kind: string(BackupDrill), Start: r.recorder.Now(), Detail: fmt.Sprint("destroy every node, and restore with a skip of ", restore.Skip)}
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
		if _, err := operate.Restore(ctx, r.serving.client, backup, operate.Skips{All: &restore.Skip}); err != nil {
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
