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

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/nemesis"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/client"
)

// recoveryTimeout bounds each wait for the healed cluster: for a snapshot transfer, and
// for the nodes to reach the same state.
const recoveryTimeout = 20 * time.Second

// Progress is how far a run has come.
type Progress struct {
	Elapsed        time.Duration
	Operations, OK int64
	Faults         int64
	// Leader is the node last seen to lead, and Doing the latest fault or step.
	Leader, Doing string
}

// runner holds the state of one run in progress.
type runner struct {
	cfg      Config
	recorder *history.Recorder
	run      history.Run
	// cluster is nil if the cluster is external.
	cluster *rig.Cluster
	// calendar is nil too then, and otherwise shared by all nodes and clients.
	calendar *clock.Calendar
	// sites has one site, and in a StandbyDrill a second. serving is the one that must serve
	// at the end.
	sites   []*site
	serving *site

	// faults and doing are reported as Progress.
	faults atomic.Int64
	doing  atomic.Pointer[string]
}

// site is a cluster as the run sees it.
type site struct {
	nodes  []string
	client client.Config
	// cluster and fronts are nil if the cluster is external, and load until the load has begun.
	cluster *rig.Cluster
	fronts  []workload.Fronts
	load    *workload.Workload
}

// addSite makes the nodes of a cluster part of the run.
func (r *runner) addSite(cluster *rig.Cluster) {
	s := &site{client: r.cfg.Client, cluster: cluster}
	for _, m := range cluster.Members() {
		s.nodes = append(s.nodes, m.Name)
		s.client.Endpoints = append(s.client.Endpoints, m.Endpoint)
		s.fronts = append(s.fronts, workload.Fronts{HTTP: m.HTTP, Redis: m.Redis})
	}
	r.sites = append(r.sites, s)
}

// onOwnCluster starts a cluster, executes the run on it, and shuts it down.
func (r *runner) onOwnCluster(ctx context.Context) (err error) {
	dir := filepath.Join(r.cfg.Dir, nodesDir)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	r.cfg.Client.Token = rig.Token
	r.run.Kinds = slices.Clone(r.cfg.Faults)
	if r.cfg.Drill != "" {
		r.run.Kinds = []string{string(r.cfg.Drill)}
	}
	disks := slices.ContainsFunc(r.run.Kinds, needsDisks)
	if disks {
		if why := rig.DisksAvailable(dir); why != nil {
			disks, r.run.Kinds = false, slices.DeleteFunc(r.run.Kinds, needsDisks)
			r.run.Notes = append(r.run.Notes, fmt.Sprintf("The fault power was left out: %v.", why))
		}
	}
	if len(r.run.Kinds) == 0 {
		return fmt.Errorf("no fault is left to cause. %s", r.run.Notes[0])
	}
	// The archive holds scrambling keys, and goes with the nodes' data.
	defer func() { err = errors.Join(err, os.RemoveAll(r.archiveDir())) }()
	r.calendar = new(clock.Calendar)
	r.calendar.SkipToYearEnd()
	r.cfg.Client.Now = r.calendar.Now
	cfg := rig.Config{Dir: dir, Nodes: r.cfg.Nodes, Seed: r.cfg.Seed, Command: r.cfg.Command, Disks: disks, Now: r.recorder.Now, Calendar: r.calendar}
	if r.cluster, err = rig.Start(ctx, cfg); err != nil {
		return fmt.Errorf("start the cluster: %w", err)
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()
	clusters := []*rig.Cluster{r.cluster}
	if cfg.Standby = r.cfg.Drill == StandbyDrill; cfg.Standby {
		var standby *rig.Cluster
		if standby, err = rig.Start(ctx, cfg); err != nil {
			return fmt.Errorf("start the standby's nodes: %w", err)
		}
		defer func() { err = errors.Join(err, standby.Close()) }()
		clusters = append(clusters, standby)
	}
	for _, cluster := range clusters {
		r.addSite(cluster)
	}
	err = r.execute(ctx)
	for _, cluster := range clusters {
		r.run.Incidents = append(cluster.Incidents(), r.run.Incidents...)
		r.run.Alarms = append(r.run.Alarms, cluster.Alarms()...)
	}
	r.run.Snapshots, r.run.Transfers = r.cluster.Snapshots()
	return err
}

// needsDisks reports whether a fault needs each node to have a file system image of its
// own.
func needsDisks(kind string) bool { return kind == "power" }

// execute starts the load, injects the faults, and records the nodes' final states once
// the faults are healed.
func (r *runner) execute(ctx context.Context) error {
	r.setActivity("loading")
	r.serving = r.sites[0]
	everyNode := r.cfg.Client
	everyNode.Endpoints = nil
	for _, s := range r.sites {
		r.run.Nodes, everyNode.Endpoints = append(r.run.Nodes, s.nodes...), append(everyNode.Endpoints, s.client.Endpoints...)
	}
	mon, err := newMonitor(r.run.Nodes, everyNode, r.recorder.Now)
	if err != nil {
		return err
	}
	defer mon.close()
	isDrill := r.cfg.Drill != ""
	loadConfig := workload.Config{
		Client: r.serving.client, Fronts: r.serving.fronts, Seed: r.cfg.Seed, Duration: r.cfg.Duration, Recorder: r.recorder,
		Drill: isDrill, Halts: !isDrill && slices.ContainsFunc(r.run.Kinds, nemesis.Halts), External: r.run.External, Calendar: r.calendar,
	}
	if r.cfg.Drill.hasArchive() {
		if loadConfig.Archive, err = r.enableArchive(ctx); err != nil {
			return err
		}
	}
	if r.serving.load, err = workload.New(ctx, loadConfig); err != nil {
		return err
	}
	defer r.eachLoad((*workload.Workload).Close)

	monitoring, stopMonitoring := context.WithCancel(ctx)
	var monitors sync.WaitGroup
	monitors.Go(func() { r.run.Leaderships = mon.recordLeaderships(monitoring) })
	monitors.Go(func() { r.showProgress(monitoring, mon) })
	defer monitors.Wait()
	defer stopMonitoring()

	r.injectFaults(ctx, mon)
	r.run.Duration = r.recorder.Now()
	r.setActivity("healing")
	// Nothing resumes a cluster that is still halted, so nothing waits for it to serve.
	load, serving := r.serving.load, mon.of(r.serving.nodes)
	halt := serving.halt(ctx)
	if halt != nil {
		load.Abandon()
	} else if r.cluster != nil && !isDrill {
		r.ensureSnapshotTransfer(ctx, mon)
	}
	r.eachLoad((*workload.Workload).Stop)
	r.eachLoad(func(w *workload.Workload) { w.Describe(&r.run) })
	if halt != nil {
		r.recordHalt(ctx, serving, halt.GetCause())
	} else if ctx.Err() == nil {
		r.recordFinalStates(ctx, load, serving)
	}
	if r.run.Complete = ctx.Err() == nil; !r.run.Complete {
		r.run.FinalStates = nil
	}
	if r.run.External {
		r.setActivity("deleting its sequences")
		if err := load.DeleteSequences(ctx); err != nil {
			r.run.Notes = append(r.run.Notes, fmt.Sprintf("Some %v.", err))
		}
	}
	return nil
}

func (r *runner) eachLoad(do func(*workload.Workload)) {
	for _, s := range r.sites {
		if s.load != nil {
			do(s.load)
		}
	}
}

// injectFaults runs the nemesis or the drill, and returns when the time for faults is
// over. On an external cluster it only waits.
func (r *runner) injectFaults(ctx context.Context, mon *monitor) {
	if r.run.External {
		clock.Sleep(ctx, r.cfg.Duration)
		return
	}
	defer r.passDays(ctx)()
	if r.cfg.Drill != "" {
		r.drill(ctx, mon)
		return
	}
	r.run.Faults, r.run.Rewinds = nemesis.Run(ctx, nemesis.Config{
		Cluster:      r.cluster,
		Seed:         r.cfg.Seed,
		Duration:     r.cfg.Duration,
		Kinds:        r.run.Kinds,
		Load:         r.serving.load,
		Leader:       mon.leader,
		ForgetLeader: mon.resetLeader,
		Now:          r.recorder.Now,
		OnStart: func(f history.Fault) {
			r.faults.Add(1)
			r.setActivity(f.Kind + ": " + f.Detail)
		},
	})
}

// passDays turns the calendar of all nodes and clients until stop is called.
func (r *runner) passDays(ctx context.Context) (stop func()) {
	stopTurning := r.calendar.Turn(ctx, r.cfg.Duration, func() {
		for _, s := range r.sites {
			s.cluster.FollowCalendar()
		}
	})
	return func() { r.run.Days = stopTurning() }
}

// ensureSnapshotTransfer makes the leader send a snapshot, if no fault has caused one.
// It keeps a follower down while the others take snapshots and compact their logs, and
// then restarts it. The load must still be running.
func (r *runner) ensureSnapshotTransfer(ctx context.Context, mon *monitor) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	// await waits until a snapshot has been installed, the nodes have taken the given
	// total of snapshots, or limit has passed.
	await := func(limit time.Duration, snapshots int) (sent bool) {
		for deadline := time.Now().Add(limit); ; {
			taken, installed := r.cluster.Snapshots()
			if installed > 0 || taken >= snapshots || time.Now().After(deadline) || !clock.Sleep(ctx, statusInterval) {
				return installed > 0
			}
		}
	}
	for !await(time.Second, math.MaxInt) && ctx.Err() == nil {
		nodes := r.cluster.Nodes()
		followers := slices.DeleteFunc(slices.Clone(nodes), func(n *rig.Node) bool { return n.Name() == mon.leader() })
		restart, _ := r.cluster.Kill(followers[len(followers)-1:])
		taken, _ := r.cluster.Snapshots()
		await(recoveryTimeout, taken+2*len(nodes))
		restart()
	}
}

// recordFinalStates records whether each node serves, and then the hash of its state.
// It asks for hashes until they agree or recoveryTimeout has passed.
func (r *runner) recordFinalStates(ctx context.Context, load *workload.Workload, mon *monitor) {
	r.run.FinalStates = load.Finish(ctx, mon.nodes)
	r.run.Ledgers = load.ListLedgers(ctx)
	if r.run.External {
		return // Other users may keep changing the state, so the hashes need not agree.
	}
	var hashes []string
	for deadline := time.Now().Add(recoveryTimeout); time.Now().Before(deadline) && clock.Sleep(ctx, 100*time.Millisecond); {
		if hashes = mon.stateHashes(ctx); hashes[0] != "" && len(slices.Compact(slices.Clone(hashes))) == 1 {
			break
		}
	}
	for i, hash := range hashes {
		r.run.FinalStates[i].StateHash = hash
	}
}

// recordHalt records the final states of a cluster that is halted.
func (r *runner) recordHalt(ctx context.Context, mon *monitor, cause string) {
	for i, hash := range mon.stateHashes(ctx) {
		r.run.FinalStates = append(r.run.FinalStates, history.FinalState{Node: mon.nodes[i], StateHash: hash, Problem: "the cluster is halted: " + cause})
	}
}

func (r *runner) setActivity(doing string) { r.doing.Store(&doing) }

func (r *runner) showProgress(ctx context.Context, mon *monitor) {
	for clock.Sleep(ctx, time.Second) {
		counts := r.recorder.Counts()
		r.cfg.Progress(Progress{
			Elapsed: r.recorder.Now(), Operations: counts.Ops, OK: counts.OK,
			Faults: r.faults.Load(), Leader: mon.leader(), Doing: *r.doing.Load(),
		})
	}
}
