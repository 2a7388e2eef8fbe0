package chaos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/nemesis"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/chaos/internal/workload"
)

// settleTimeout is how long healed replicas may take to reach the same state.
const settleTimeout = 20 * time.Second

// Progress is how far a run has come.
type Progress struct {
	Elapsed        time.Duration
	Operations, OK int64
	Faults         int64
	// Leader is the node last seen to lead, and Doing the latest fault or step.
	Leader, Doing string
}

// trial is one run in progress.
type trial struct {
	cfg      Config
	recorder *history.Recorder
	run      history.Run
	// cluster and fronts are nil if the cluster is the user's.
	cluster *rig.Cluster
	fronts  []workload.Fronts

	faults atomic.Int64
	doing  atomic.Pointer[string]
}

func (t *trial) onOwnCluster(ctx context.Context) (err error) {
	dir := filepath.Join(t.cfg.Dir, nodesDir)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	t.run.Kinds = slices.Clone(t.cfg.Faults)
	if t.cfg.Drill {
		t.run.Kinds = []string{drillKind}
	}
	disks := slices.ContainsFunc(t.run.Kinds, needsDisks)
	if disks {
		if why := rig.DisksAvailable(dir); why != nil {
			disks, t.run.Kinds = false, slices.DeleteFunc(t.run.Kinds, needsDisks)
			t.run.Notes = append(t.run.Notes, fmt.Sprintf("The fault power was left out: %v.", why))
		}
	}
	if len(t.run.Kinds) == 0 {
		return fmt.Errorf("no fault is left to cause. %s", t.run.Notes[0])
	}
	t.cluster, err = rig.Start(ctx, rig.Config{
		Dir: dir, Nodes: t.cfg.Nodes, Seed: t.cfg.Seed, Command: t.cfg.Command, Disks: disks, Now: t.recorder.Now,
	})
	if err != nil {
		return fmt.Errorf("start the cluster: %w", err)
	}
	defer func() { err = errors.Join(err, t.cluster.Close()) }()
	for _, m := range t.cluster.Members() {
		t.run.Nodes = append(t.run.Nodes, m.Name)
		t.cfg.Client.Endpoints = append(t.cfg.Client.Endpoints, m.Endpoint)
		t.fronts = append(t.fronts, workload.Fronts{HTTP: m.HTTP, Redis: m.Redis})
	}
	err = t.carryOut(ctx)
	t.run.Incidents = append(t.cluster.Incidents(), t.run.Incidents...)
	t.run.Snapshots, t.run.Transfers = t.cluster.Snapshots()
	return err
}

func needsDisks(kind string) bool { return kind == "power" }

// carryOut loads the cluster, breaks it, heals it, and notes how it ends.
func (t *trial) carryOut(ctx context.Context) error {
	t.announce("loading")
	watch, err := newWatcher(t.run.Nodes, t.cfg.Client, t.recorder.Now)
	if err != nil {
		return err
	}
	defer watch.close()
	load, err := workload.New(ctx, workload.Config{
		Client: t.cfg.Client, Fronts: t.fronts, Seed: t.cfg.Seed, Duration: t.cfg.Duration, Recorder: t.recorder,
		Drill: t.cfg.Drill, External: t.run.External,
	})
	if err != nil {
		return err
	}
	defer load.Close()

	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { t.run.Reigns = watch.follow(watching) })
	watchers.Go(func() { t.showProgress(watching, watch) })
	defer watchers.Wait()
	defer stopWatching()

	t.disturb(ctx, load, watch)
	t.run.Duration = t.recorder.Now()
	t.announce("healing")
	if t.cluster != nil && !t.cfg.Drill {
		t.ensureTransfer(ctx, watch)
	}
	load.Stop()
	load.Describe(&t.run)
	if ctx.Err() == nil {
		t.finish(ctx, load, watch)
	}
	if t.run.Complete = ctx.Err() == nil; !t.run.Complete {
		t.run.Endings = nil
	}
	if t.run.External {
		t.announce("deleting its sequences")
		if err := load.Remove(ctx); err != nil {
			t.run.Notes = append(t.run.Notes, fmt.Sprintf("Some %v.", err))
		}
	}
	return nil
}

func (t *trial) disturb(ctx context.Context, load *workload.Workload, watch *watcher) {
	if t.run.External {
		pause(ctx, t.cfg.Duration)
		return
	}
	if t.cfg.Drill {
		if err := t.drill(ctx, load, watch); err == nil {
			t.announce("loading")
			pause(ctx, t.cfg.Duration/2)
		} else if ctx.Err() == nil {
			t.cluster.Report(t.run.Nodes[0], err.Error())
		}
		return
	}
	t.run.Faults = nemesis.Run(ctx, nemesis.Config{
		Cluster:  t.cluster,
		Seed:     t.cfg.Seed,
		Duration: t.cfg.Duration,
		Kinds:    t.run.Kinds,
		Clients:  load.Clocks(),
		Leader:   watch.leader,
		Now:      t.recorder.Now,
		OnStart: func(f history.Fault) {
			t.faults.Add(1)
			t.announce(f.Kind + ": " + f.Detail)
		},
	})
}

// ensureTransfer leaves a follower behind the log, if no fault has happened to.
func (t *trial) ensureTransfer(ctx context.Context, watch *watcher) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	// await ends after limit, at that many snapshots taken, or once one has been sent.
	await := func(limit time.Duration, snapshots int) (sent bool) {
		for deadline := time.Now().Add(limit); ; {
			taken, installed := t.cluster.Snapshots()
			if installed > 0 || taken >= snapshots || time.Now().After(deadline) || !pause(ctx, watchInterval) {
				return installed > 0
			}
		}
	}
	for !await(time.Second, math.MaxInt) && ctx.Err() == nil {
		nodes := t.cluster.Nodes()
		followers := slices.DeleteFunc(slices.Clone(nodes), func(n *rig.Node) bool { return n.Name() == watch.leader() })
		restart, _ := t.cluster.Kill(followers[len(followers)-1:])
		taken, _ := t.cluster.Snapshots()
		await(settleTimeout, taken+2*len(nodes))
		restart()
	}
}

// finish asks every node for IDs, and then for a digest of its state at rest.
func (t *trial) finish(ctx context.Context, load *workload.Workload, watch *watcher) {
	t.run.Endings = make([]history.Ending, len(t.run.Nodes))
	var drawing sync.WaitGroup
	for i, node := range t.run.Nodes {
		drawing.Go(func() {
			err := load.Draw(ctx, i)
			t.run.Endings[i] = history.Ending{Node: node, Served: err == nil}
			if err != nil {
				t.run.Endings[i].Problem = err.Error()
			}
		})
	}
	drawing.Wait()
	if slices.ContainsFunc(t.run.Endings, func(e history.Ending) bool { return e.Served }) {
		load.Resolve(ctx)
	}
	if t.run.External {
		return // its other users keep it from resting
	}
	var hashes []string
	for deadline := time.Now().Add(settleTimeout); time.Now().Before(deadline) && pause(ctx, 100*time.Millisecond); {
		if hashes = watch.hashes(ctx); hashes[0] != "" && len(slices.Compact(slices.Clone(hashes))) == 1 {
			break
		}
	}
	for i, hash := range hashes {
		t.run.Endings[i].StateHash = hash
	}
}

func (t *trial) announce(doing string) { t.doing.Store(&doing) }

func (t *trial) showProgress(ctx context.Context, watch *watcher) {
	for pause(ctx, time.Second) {
		tally := t.recorder.Tally()
		t.cfg.Progress(Progress{
			Elapsed: t.recorder.Now(), Operations: tally.Ops, OK: tally.OK,
			Faults: t.faults.Load(), Leader: watch.leader(), Doing: *t.doing.Load(),
		})
	}
}

// pause waits for d and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
