package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/poll"
)

const (
	recordInterval = 100 * time.Millisecond
	// haltTimeout is how long a cluster may take to act on a record that it can read.
	haltTimeout = 15 * time.Second
	// knockTime is how long callers knock at a cluster that has halted.
	knockTime = 500 * time.Millisecond
	// slowStore delays each call to the store while the disks that were put back start. A
	// cluster that served before it had read the archive would have time to show it.
	slowStore = 200 * time.Millisecond
)

// drillArchive makes the ceilings last a few seconds: long enough for an old site to issue
// IDs beside its standby, and short enough for it to reach them.
var drillArchive = workload.Archive{MaxRange: 10_000, Headroom: 3 * time.Second}

func (r *runner) archiveDir() string { return filepath.Join(r.cfg.Dir, nodesDir, "archive") }

func (r *runner) archiveURL() (string, error) {
	dir, err := filepath.Abs(r.archiveDir())
	return (&url.URL{Scheme: "file", Path: dir}).String(), err
}

// enableArchive gives the cluster an archive in a directory, and returns how the load must
// fit it.
func (r *runner) enableArchive(ctx context.Context) (*workload.Archive, error) {
	return &drillArchive, r.drillStep(ctx, "enabling the archive", func(ctx context.Context) error {
		location, err := r.archiveURL()
		if err == nil {
			_, err = operate.EnableArchive(ctx, r.serving.client, operate.ArchiveSettings{URL: location, Headroom: drillArchive.Headroom, Interval: recordInterval})
		}
		return err
	})
}

// archiveDrill carries out a drill with an archive, and then lets the gapless sequences go
// on from the books.
func (r *runner) archiveDrill(ctx context.Context, mon *monitor) error {
	t := new(history.Takeover)
	r.run.Takeover = t
	r.setActivity("loading")
	if !clock.Sleep(ctx, r.cfg.Duration/4) {
		return ctx.Err()
	}
	do, detail := r.putBackAndAdopt, "put back every disk, and adopt the cluster"
	if r.cfg.Drill == StandbyDrill {
		do, detail = r.moveToStandby, "cut the site off from the archive, and restore a standby beside it"
	}
	err := do(ctx, t, mon)
	if err == nil {
		t.Books = r.recorder.Now()
		err = r.drillStep(ctx, "going on from the books", r.serving.load.ReleaseHolds)
	}
	if err == nil {
		t.Released = r.recorder.Now()
	}
	if t.Lost > 0 {
		r.run.Faults = append(r.run.Faults, history.Fault{Kind: string(r.cfg.Drill), Detail: detail, Start: t.Lost, End: r.recorder.Now(), TookEffect: err == nil})
	}
	return err
}

// moveToStandby cuts the cluster off from its archive, restores the standby, and loads both.
// When the old site has had time to reach the ceilings of its counters, it gets the archive
// back, and must halt.
func (r *runner) moveToStandby(ctx context.Context, t *history.Takeover, mon *monitor) error {
	old, standby := r.sites[0], r.sites[1]
	// The next day lies past the ceilings of all Snowflake workers, so it waits until the old site has
	// had time to lease some beside its standby.
	letDaysPass := sync.OnceFunc(r.calendar.Hold())
	defer letDaysPass()
	if err := r.moveOnInArchive(ctx, t, mon); err != nil {
		return err
	}
	if err := r.cluster.SetStoreFault(ctx, storelink.Fault{Down: true}); err != nil {
		return err
	}
	r.faults.Add(1)
	t.Replaced, t.Lost, t.Began = old.nodes, r.recorder.Now(), r.recorder.Now()
	err := r.drillStep(ctx, "restoring the standby", func(ctx context.Context) error {
		location, err := r.archiveURL()
		if err == nil {
			_, err = operate.RestoreArchive(ctx, standby.client, location, operate.ArchiveRecovery{})
		}
		return err
	})
	if err != nil {
		return err
	}
	t.Serving = r.recorder.Now()
	if standby.load, err = old.load.AddStandby(ctx, standby.client, standby.fronts); err != nil {
		return err
	}
	r.serving = standby
	r.setActivity("loading both sites")
	half := max(r.cfg.Duration/4, drillArchive.Headroom)
	clock.Sleep(ctx, half)
	letDaysPass()
	clock.Sleep(ctx, half)

	defer old.load.Abandon()
	t.Reachable = r.recorder.Now()
	if err := r.cluster.SetStoreFault(ctx, storelink.Fault{}); err != nil {
		return err
	}
	defer mon.resetLeader()
	return r.awaitHalt(ctx, t, mon.of(old.nodes))
}

// putBackAndAdopt copies every disk, lets the cluster store later records, and puts the
// copies back. The cluster must halt, and is then adopted. The clients stay up throughout.
func (r *runner) putBackAndAdopt(ctx context.Context, t *history.Takeover, mon *monitor) error {
	copies, err := r.cluster.Copy(r.cluster.Nodes())
	if err != nil {
		return err
	}
	defer copies.Remove()
	if err := r.moveOnInArchive(ctx, t, mon); err != nil {
		return err
	}
	clock.Sleep(ctx, r.cfg.Duration/4)

	r.serving.load.ExpectHold()
	r.faults.Add(1)
	restart, err := copies.PutBack()
	t.Lost, t.Reachable = r.recorder.Now(), r.recorder.Now()
	err = errors.Join(err, r.cluster.SetStoreFault(ctx, storelink.Fault{Delay: slowStore}))
	restart()
	if err != nil {
		return err
	}
	if err := errors.Join(r.awaitHalt(ctx, t, mon), r.cluster.SetStoreFault(ctx, storelink.Fault{})); err != nil {
		return err
	}

	mon.resetLeader()
	t.Began = r.recorder.Now()
	err = r.drillStep(ctx, "adopting", func(ctx context.Context) error {
		_, err := operate.AdoptArchive(ctx, r.serving.client, operate.ArchiveRecovery{}, nil)
		return err
	})
	if err != nil {
		return err
	}
	t.Serving = r.recorder.Now()
	r.setActivity("loading, with the gapless sequences held")
	clock.Sleep(ctx, r.cfg.Duration/4)
	return ctx.Err()
}

// moveOnInArchive creates the late sequences, and waits until the archive holds all that
// has been answered so far.
func (r *runner) moveOnInArchive(ctx context.Context, t *history.Takeover, mon *monitor) error {
	return r.drillStep(ctx, "waiting for records", func(ctx context.Context) error {
		if err := r.serving.load.CreateLate(ctx); err != nil {
			return err
		}
		t.Recorded = r.recorder.Now()
		// The next record may have been planned already.
		wanted := mon.newestRecord(ctx) + 2
		return poll.Until(ctx, time.Minute, "a record", func() error {
			if newest := mon.newestRecord(ctx); newest < wanted {
				return fmt.Errorf("the newest is %d, and not yet %d", newest, wanted)
			}
			return nil
		})
	})
}

// awaitHalt waits until all nodes of mon have halted, and then lets the callers knock.
func (r *runner) awaitHalt(ctx context.Context, t *history.Takeover, mon *monitor) error {
	r.setActivity("waiting for the halt")
	if err := poll.Until(ctx, haltTimeout, "the halt", func() error { return mon.checkHalted(ctx) }); err != nil {
		return err
	}
	t.Halted = r.recorder.Now()
	clock.Sleep(ctx, knockTime)
	return ctx.Err()
}
