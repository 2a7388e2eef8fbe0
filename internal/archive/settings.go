package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/store"
)

const day = 24 * time.Hour

// The settings of a new archive, unless the admin chooses others.
const (
	DefaultHeadroom = day
	DefaultInterval = time.Minute
	DefaultKeep     = 7 * day
)

// ProbeTimeout bounds the probe of a store, and MemberProbeTimeout each other member's part in it.
// A leader spends at most five seconds on a request.
const (
	ProbeTimeout       = 4500 * time.Millisecond
	MemberProbeTimeout = 3 * time.Second
)

// Refusal gives a reason to an error of the archive. It is final, so that an admin hears of it at
// once, unless the caller's own deadline may be the cause.
func Refusal(ctx context.Context) ids.Reason {
	if ctx.Err() != nil {
		return ids.ErrUnavailable
	}
	return ids.ErrConflict
}

// complete checks the settings, and fills in those that are 0 from before or from the defaults.
func complete(s, before fsm.ArchiveSettings) (_ fsm.ArchiveSettings, err error) {
	s.Headroom = cmp.Or(s.Headroom, before.Headroom, DefaultHeadroom)
	s.Interval = cmp.Or(s.Interval, before.Interval, DefaultInterval)
	s.Keep = cmp.Or(s.Keep, before.Keep, DefaultKeep)
	switch {
	case s.Headroom < time.Second || s.Headroom > 365*day:
		return s, ids.ErrInvalid.Errorf("the headroom must be from 1 second to 365 days, not %v", s.Headroom)
	case s.Interval < 50*time.Millisecond || s.Interval > day:
		return s, ids.ErrInvalid.Errorf("the interval must be from 50 milliseconds to 24 hours, not %v", s.Interval)
	case s.Keep < 0:
		return s, ids.ErrInvalid.Errorf("the time to keep records, %v, is negative", s.Keep)
	}
	s.URL, err = store.Canonical(s.URL)
	return s, err
}

// Enable turns the archive on, or changes its settings, and returns once a record is stored.
// A duration that is 0 keeps its value, or else gets its default.
func (k *Keeper) Enable(ctx context.Context, settings fsm.ArchiveSettings) error {
	if err := k.commitSettings(ctx, settings); err != nil {
		return err
	}
	if err := k.AwaitRecord(ctx, "the archive is enabled"); err != nil {
		return err
	}
	if !k.cfg.Log.Archive().On() {
		return ids.ErrConflict.Errorf("the archive is not enabled: another cluster has just taken its location, or an admin has disabled it")
	}
	return nil
}

func (k *Keeper) commitSettings(ctx context.Context, settings fsm.ArchiveSettings) error {
	k.enabling.Lock()
	defer k.enabling.Unlock()
	if err := k.cfg.Log.Confirm(ctx); err != nil {
		return err
	}
	a := k.cfg.Log.Archive()
	settings, err := complete(settings, a.ArchiveSettings)
	switch {
	case err != nil:
		return err
	case a.On() && a.URL != settings.URL:
		return fsm.ErrOtherArchive(a.URL)
	case a.On():
		return k.cfg.Log.Commit(&fsm.ChangeArchive{Settings: settings})
	}
	enable, err := k.inspect(ctx, settings)
	if err != nil {
		return Refusal(ctx).Errorf("the archive was not enabled: %v", err)
	}
	now, err := k.cfg.ClusterTime(ctx)
	if err != nil {
		return err
	}
	// Ceilings limit marks from this entry on, so it also lifts those of the sequences in use.
	p := newPlanner(k.cfg.State, k.cfg.Now)
	p.scan(settings, func() bool { return k.ctx.Err() != nil })
	r := p.review(fsm.Archive{ArchiveSettings: settings}, now)
	lifts := slices.Concat(r.lifts, r.optional)
	first := fitEntry(lifts)
	if err := k.cfg.Log.Commit(append([]fsm.Command{enable}, lifts[:first]...)...); err != nil {
		return err
	}
	defer k.wakeUp()
	_, err = k.commitLifts(lifts[first:], nil)
	return err
}

// inspect checks that every member can use a location, and that no other cluster relies on it.
// It returns the command that enables the archive there.
func (k *Keeper) inspect(ctx context.Context, settings fsm.ArchiveSettings) (*fsm.EnableArchive, error) {
	s, err := k.cfg.OpenStore(settings.URL)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	if err := s.Prepare(ctx); err != nil {
		return nil, err
	}
	if err := store.Probe(ctx, s, func(name string) error { return k.cfg.ProbeMembers(settings.URL, name) }); err != nil {
		return nil, err
	}
	records, err := list(ctx, s, 0)
	if err != nil || len(records) == 0 {
		return &fsm.EnableArchive{Settings: settings, ID: rand.Text()}, err
	}
	newest := records[len(records)-1].number
	h, err := readHeader(ctx, s, newest)
	switch {
	case isUnreadable(err):
		return nil, fmt.Errorf("the location already holds %s, which cannot be read (%w): choose an empty location", Name(newest), err)
	case err != nil:
		return nil, err
	case h.Cluster != k.cfg.Origin().Cluster:
		return nil, fmt.Errorf("the location holds the archive of another cluster, %q: choose an empty location, or restore that archive with `idraft archive restore`", h.Cluster)
	case !h.Closing:
		return nil, fmt.Errorf("the location holds records of this cluster, up to %s, which it has left without closing them: choose an empty location", Name(newest))
	}
	return &fsm.EnableArchive{Settings: settings, ID: h.Archive, After: fsm.Record{Number: h.Number, Nonce: h.Nonce, Time: fsm.Millis(h.Time.UnixMilli())}}, nil
}

// lastLookTimeout is how long a forced Disable waits for a silent store.
const lastLookTimeout = 2 * time.Second

// Disable turns the archive off, after a closing record unless force is set. It returns the URL
// that the archive had, or "" if there was none.
func (k *Keeper) Disable(ctx context.Context, force bool) (url string, err error) {
	if err := k.cfg.Log.Confirm(ctx); err != nil {
		return "", err
	}
	a := k.cfg.Log.Archive()
	if force && a.On() {
		// A cluster that has been replaced must not lose its ceilings. Usually nothing can tell.
		looking, cancel := context.WithTimeout(ctx, lastLookTimeout)
		defer cancel()
		if unplanned, ok := errors.AsType[*UnplannedError](k.Check(looking)); ok {
			return "", ids.ErrConflict.Errorf("the archive is not disabled, and the cluster has halted: %v", unplanned)
		}
		defer k.wakeUp()
		return a.URL, k.cfg.Log.Commit(&fsm.DetachArchive{ID: a.ID})
	}
	k.closing.Add(1)
	defer k.closing.Add(-1)
	for k.cfg.Log.Archive().On() {
		if err := k.AwaitRecord(ctx, "the archive is to be closed"); err != nil {
			return "", fmt.Errorf("%w; it may yet close; if its store is gone for good, add --force", err)
		}
	}
	return a.URL, nil
}

// ProbeShared probes a store on which another member has just created the named object.
func ProbeShared(ctx context.Context, s store.Store, name string) error {
	object, err := s.Open(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("the node does not see what the leader has written there: give every node the same storage")
	}
	if err != nil {
		return err
	}
	return cmp.Or(object.Close(), store.Probe(ctx, s, nil))
}
