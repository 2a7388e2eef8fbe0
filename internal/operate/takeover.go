package operate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ArchiveRecovery holds the options of a recovery from an archive. Its zero value is the
// normal case: the newest record, no skip, and every gapless sequence held.
type ArchiveRecovery struct {
	// Skips moves sequences past their ceilings, and gives the next IDs of gapless ones.
	Skips Skips
	// Record, unless 0, is the record to go on from instead of the newest. It needs a skip.
	Record uint64
	// Precautions apply to [RestoreArchive] only.
	Precautions Precautions
}

// SkipNeededError refuses a recovery that has no skip, from records whose ceilings may be
// too low. It matches [ids.ErrInvalid].
type SkipNeededError struct {
	// Reason says why the ceilings may be too low.
	Reason string
	// Sequences are those in the archive, with the skips that are suggested.
	Sequences []SavedSequence
}

func (e *SkipNeededError) Error() string { return "a skip is needed: " + e.Reason }
func (e *SkipNeededError) Unwrap() error { return ids.ErrInvalid }

// plan checks the options against a state that was read from the records in contents.
func (o ArchiveRecovery) plan(state *os.File, contents *idraftv1.ArchiveContents, now time.Time) (*restorePlan, error) {
	source := completeState
	if reason := contents.GetNeedsSkip(); reason != "" {
		if source = stateAtCeilings; !o.Skips.Given() {
			_, sequences, err := InspectBackup(state.Name(), now)
			if err != nil {
				return nil, err
			}
			return nil, &SkipNeededError{Reason: reason, Sequences: sequences}
		}
	}
	plan, err := planRestore(state, o.Skips, source, now)
	if err != nil {
		return nil, err
	}
	plan.result.Contents = contents
	return plan, nil
}

// restoreID is what restorePlan.id is for a backup. It leaves out the state, which changes
// between attempts for as long as the old cluster stores records.
func (o ArchiveRecovery) restoreID(archiveID string) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %d %q %q", archiveID, o.Record, fmt.Sprint(o.Skips.Named), fmt.Sprint(o.Skips.Next)) // fmt sorts a map's keys
	o.Skips.digestSeries(digest)
	if o.Skips.All != nil {
		fmt.Fprintln(digest, *o.Skips.All)
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// RestoreArchive forms a new cluster from the archive at url and the nodes at cfg.Endpoints,
// and returns when it issues IDs. The cluster that has used the archive until now halts when
// it sees the takeover. Every node must be empty, or left from an earlier attempt with the
// same options. cfg.Timeout bounds each step.
func RestoreArchive(ctx context.Context, cfg client.Config, url string, options ArchiveRecovery) (Restored, error) {
	timeout := cmp.Or(cfg.Timeout, readTimeout)
	cfg.Timeout = min(timeout, transferTimeout) // for the calls that move no state
	ns, err := connectFounders(ctx, cfg)
	if err != nil {
		return Restored{}, err
	}
	defer ns.close()
	archiveID, err := ns.probeArchive(ctx, url, cfg.Timeout)
	if err != nil {
		return Restored{}, err
	}
	restoreID := options.restoreID(archiveID)
	cluster, err := ns.checkEmpty(ctx, restoreID)
	if err != nil {
		return Restored{}, err
	}
	state, discard, err := createScratch()
	if err != nil {
		return Restored{}, err
	}
	defer discard()
	r := archiveRestore{nodes: ns, cfg: cfg, timeout: timeout, url: url, archiveID: archiveID, options: options, cluster: cluster, state: state}

	prepare := r.takeOver
	if ns[0].status.GetCluster() == cluster {
		prepare = r.recall
	}
	plan, lastRecord, err := prepare(ctx)
	if err != nil {
		return Restored{}, err
	}
	plan.id = restoreID
	result := plan.result
	if result.Formed, err = ns.formRestored(ctx, plan, cluster, timeout); err != nil {
		return Restored{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := ns[0].awaitRecordAfter(ctx, lastRecord); err != nil {
		return Restored{}, err
	}
	if result.Already && len(result.Held) > 0 {
		withSeries := result.HeldWithSeries
		result.Held, result.HeldWithSeries = nil, nil // some may have been released since
		err = EachSequence(ctx, ns[0].admin, func(s *idraftv1.Sequence) {
			if name := s.GetDefinition().GetName(); s.GetHeld() {
				_, hasSeries := slices.BinarySearch(withSeries, name)
				result.hold(name, hasSeries)
			}
		})
	}
	return result, err
}

// readTimeout is the timeout of a recovery whose client.Config has none. It is long because
// the new cluster must store a full record, which may be large and far away.
const readTimeout = 5 * time.Minute

// probeArchive checks that every node can use the archive at url, and returns its identity.
func (ns nodes) probeArchive(ctx context.Context, url string, timeout time.Duration) (id string, err error) {
	for i, n := range ns {
		name := n.status.GetSelf().GetName()
		if !knowsArchives(n.status.GetSelf()) {
			return "", fsm.ErrNotUnderstood(fsm.ArchiveFeature, []string{name})
		}
		reply, err := patientAdmin(n.client, timeout).ProbeArchive(ctx, &idraftv1.ProbeArchiveRequest{Url: url})
		if err != nil {
			return "", fmt.Errorf("%s cannot use the archive, and nothing was changed: %w", name, err)
		}
		if i > 0 && reply.GetId() != id {
			return "", ids.ErrConflict.Errorf("%s and %s find different archives at %s, and nothing was changed: give every node the same storage",
				ns[0].status.GetSelf().GetName(), name, url)
		}
		id = reply.GetId()
	}
	return id, nil
}

// archiveRestore is a restore from an archive whose nodes have agreed to take part.
type archiveRestore struct {
	nodes nodes
	cfg   client.Config
	// timeout is how long the node that reads the archive may be silent.
	timeout        time.Duration
	url, archiveID string
	options        ArchiveRecovery
	// cluster is the identity of the new cluster.
	cluster string
	// state holds what was last read.
	state *os.File
}

// takeOver checks the options, stores the takeover, and returns the plan for the state as of
// the takeover, and the takeover's number.
func (r archiveRestore) takeOver(ctx context.Context) (*restorePlan, uint64, error) {
	contents, err := r.read(ctx, "")
	if err != nil {
		return nil, 0, err
	}
	plan, err := r.options.plan(r.state, contents, recoveryTime(r.cfg))
	if err != nil {
		return nil, 0, err
	}
	if err := r.nodes.checkVersions(plan.result.Backup); err != nil {
		return nil, 0, err
	}
	if err := r.options.Precautions.check(ctx, r.cfg, r.nodes, plan.result, r.cluster); err != nil {
		return nil, 0, err
	}

	if contents, err = r.read(ctx, r.cluster); err != nil {
		return nil, 0, fmt.Errorf("the restore is unfinished and may have halted the old cluster; the same command resumes it: %w", err)
	}
	if plan, err = r.options.plan(r.state, contents, recoveryTime(r.cfg)); err != nil {
		return nil, 0, errChangedBeforeTakeover(err)
	}
	return plan, contents.GetTakeover(), nil
}

// recall stands in for takeOver when an earlier attempt has sent the state. Its plan only
// describes the archive.
func (r archiveRestore) recall(ctx context.Context) (*restorePlan, uint64, error) {
	newest := r
	newest.options.Record = 0
	plan, err := newest.describe(ctx)
	if err == nil && plan.result.Backup.Cluster == r.cluster {
		// The new cluster has stored a record, and its marks have not jumped to those ceilings.
		plan.result.Exhausted = nil
		return plan, 0, nil
	}
	if r.options.Record != 0 {
		plan, err = r.describe(ctx)
	}
	// The node gave its status before it stored a record, and so named the takeover.
	return plan, r.nodes[0].status.GetArchive().GetRecord(), err
}

// describe reads the archive and leaves out the skips, since the new cluster may have passed
// the next IDs by now.
func (r archiveRestore) describe(ctx context.Context) (*restorePlan, error) {
	contents, err := r.read(ctx, "")
	if err != nil {
		return nil, err
	}
	plan, err := planRestore(r.state, Skips{}, completeState, recoveryTime(r.cfg))
	if err != nil {
		return nil, err
	}
	plan.result.Contents = contents
	plan.result.Held = slices.DeleteFunc(plan.result.Held, r.options.Skips.states)
	plan.result.HeldWithSeries = slices.DeleteFunc(plan.result.HeldWithSeries, r.options.Skips.states)
	return plan, nil
}

// read has the first node read the archive into r.state. Unless takeoverCluster is empty,
// the node first stores a takeover that names it.
func (r archiveRestore) read(ctx context.Context, takeoverCluster string) (*idraftv1.ArchiveContents, error) {
	w := newIdleWatchdog(ctx, r.timeout)
	defer w.stop()
	n, request := r.nodes[0], &idraftv1.ReadArchiveRequest{Url: r.url, Record: r.options.Record, TakeoverCluster: takeoverCluster}
	var first *idraftv1.ReadArchiveResponse
	err := overwrite(r.state, func() (err error) {
		first, err = receiveState(w, n.admin.ReadArchive, request, r.state)
		return err
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", n.endpoint, err)
	case first.GetContents().GetId() != r.archiveID:
		return nil, ids.ErrConflict.Errorf("another archive has taken the place of the one at %s during the restore: find out which is the right one", r.url)
	}
	return first.GetContents(), nil
}

// errChangedBeforeTakeover explains options that fitted the first reading of the archive and
// do not fit the second. It wraps only the text of cause, whose callers would otherwise
// report that nothing was changed.
func errChangedBeforeTakeover(cause error) error {
	return ids.ErrConflict.Errorf("the takeover is stored and halts the old cluster, but that had stored more since the check. "+
		"Correct the following, and run this again:\n%s", cause.Error())
}

// AdoptArchive declares the cluster at cfg.Endpoints to be the one that its archive belongs
// to, and returns when it issues IDs. It is a restore in place: every mark goes on from the
// highest ceiling in the archive or on a member. confirm, unless nil, is asked before
// anything changes. cfg.Timeout bounds each step.
func AdoptArchive(ctx context.Context, cfg client.Config, options ArchiveRecovery, confirm func(ResumePlan) error) (resumed Resumed, err error) {
	cfg.Timeout = cmp.Or(cfg.Timeout, readTimeout)
	err = withMerged(ctx, cfg, options.prepareAdopt(false), func(merged ResumePlan) error {
		plan, err := options.plan(merged.file, merged.Effects.Contents, recoveryTime(cfg))
		if err != nil {
			return err
		}
		if merged.Effects = plan.result; confirm != nil {
			if err := confirm(merged); err != nil {
				return err
			}
		}
		if err := merged.download(ctx, cfg, options.prepareAdopt(true)); err != nil {
			return fmt.Errorf("the adoption is unfinished and may have left the cluster halted; run it again: %w", err)
		}
		if plan, err = options.plan(merged.file, merged.Effects.Contents, recoveryTime(cfg)); err != nil {
			return errChangedBeforeTakeover(err)
		}
		resumed, err = merged.carryOut(ctx, cfg, plan)
		return err
	})
	return resumed, err
}

func (o ArchiveRecovery) prepareAdopt(takeOver bool) merger {
	return func(w *idleWatchdog, n *node, p *ResumePlan, out io.Writer) error {
		first, err := receiveState(w, n.admin.PrepareAdopt, &idraftv1.PrepareAdoptRequest{TakeOver: takeOver, Record: o.Record}, out)
		if status.Code(err) == codes.Unimplemented {
			return fsm.ErrNotUnderstood(fsm.ArchiveFeature, []string{n.endpoint})
		}
		p.setSurvey(first.GetSurvey())
		p.HasArchive = true
		p.Effects.Contents, p.lastRecord = first.GetContents(), first.GetContents().GetTakeover()
		return err
	}
}
