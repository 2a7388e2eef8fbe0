package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ResumePlan is the merged state of a halted cluster.
type ResumePlan struct {
	// Path is a backup in which each mark is the highest on any member that answered.
	Path string
	// Merged and Missing name the members that answered, and those that did not.
	Merged, Missing []string
	// Members names those with which the cluster goes on.
	Members []string
	// Warnings says what the members disagreed on, beyond their marks, and whether this
	// machine's clock is far from the node's.
	Warnings []string
	// HasArchive is whether the cluster has an archive. The marks are then at their ceilings.
	HasArchive bool
	// Effects is what the skips will do. [PlanResume] does not set it.
	Effects Restored

	// file is open at Path.
	file *os.File
	// lastRecord is the newest record of the archive that was stored before the cluster
	// goes on.
	lastRecord uint64
	// endpoint is the node that has merged the state, and digest is its word for the members'
	// logs.
	endpoint, digest string
}

// Resumed describes a cluster that serves again.
type Resumed struct {
	Restored
	Merged, Missing []string
}

// Resume ends the halt of a cluster, and returns when it serves. Every mark goes on from the
// highest on any member that answers, plus its skip. confirm, unless nil, is asked before
// anything changes. cfg.Timeout bounds each step.
func Resume(ctx context.Context, cfg client.Config, skips Skips, confirm func(ResumePlan) error) (resumed Resumed, err error) {
	if !skips.Given() {
		return Resumed{}, ids.ErrInvalid.Errorf("a resume needs a skip: IDs may have been issued that no member remembers")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, transferTimeout)
	err = PlanResume(ctx, cfg, func(merged ResumePlan) error {
		source := plainState
		if merged.HasArchive {
			source = stateAtCeilings
		}
		plan, err := planRestore(merged.file, skips, source, recoveryTime(cfg))
		if err != nil {
			return err
		}
		if merged.Effects = plan.result; confirm != nil {
			if err := confirm(merged); err != nil {
				return err
			}
		}
		resumed, err = merged.carryOut(ctx, cfg, plan)
		return err
	})
	return resumed, err
}

// PlanResume has one of the nodes merge the states of the members, and passes the result to
// use. It changes nothing. The file at Path is gone afterwards.
func PlanResume(ctx context.Context, cfg client.Config, use func(ResumePlan) error) error {
	return withMerged(ctx, cfg, prepareResume, func(plan ResumePlan) error {
		backup, err := ReadBackup(plan.Path, func(fsm.Sequence) {})
		if err != nil {
			return err
		}
		plan.HasArchive = backup.Archive != ""
		return use(plan)
	})
}

// merger has a node merge the members' states. It describes them in p, and copies the
// result to out.
type merger func(w *idleWatchdog, n *node, p *ResumePlan, out io.Writer) error

func prepareResume(w *idleWatchdog, n *node, p *ResumePlan, out io.Writer) error {
	first, err := receiveState(w, n.admin.PrepareResume, new(idraftv1.PrepareResumeRequest), out)
	p.setSurvey(first.GetSurvey())
	return err
}

func (p *ResumePlan) setSurvey(survey *idraftv1.ResumeSurvey) {
	p.digest, p.Warnings = survey.GetDigest(), survey.GetNotes()
	p.Merged, p.Missing, p.Members = survey.GetMerged(), survey.GetMissing(), survey.GetMembers()
}

// withMerged tries merge on each node that answers, and passes the first result to use.
func withMerged(ctx context.Context, cfg client.Config, merge merger, use func(ResumePlan) error) error {
	cfg.Timeout = cmp.Or(cfg.Timeout, transferTimeout)
	surveyCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	_, answers, err := Survey(surveyCtx, cfg)
	if err != nil {
		return err
	}
	file, discard, err := createScratch()
	if err != nil {
		return err
	}
	defer discard()

	plan := ResumePlan{Path: file.Name(), file: file}
	for _, a := range answers {
		plan.lastRecord = max(plan.lastRecord, a.Status.GetArchive().GetRecord())
	}
	var errs []error
	for _, a := range answers {
		if a.Status == nil {
			continue
		}
		plan.endpoint = a.Endpoint
		switch err := plan.download(ctx, cfg, merge); {
		case err == nil:
			return use(plan)
		case !errors.Is(err, ids.ErrUnavailable):
			return err
		default:
			errs = append(errs, fmt.Errorf("%s: %w", a.Endpoint, err))
		}
	}
	return fmt.Errorf("no node could merge the members' states, and nothing was changed:\n%w", errors.Join(errs...))
}

// download fills in the plan and its file from its endpoint.
func (p *ResumePlan) download(ctx context.Context, cfg client.Config, merge merger) error {
	n, err := dial(cfg, p.endpoint)
	if err != nil {
		return err
	}
	defer n.close()
	w := newIdleWatchdog(ctx, cfg.Timeout)
	defer w.stop()
	if err := overwrite(p.file, func() error { return merge(w, n, p, p.file) }); err != nil {
		return err
	}
	if p.Effects.Complete() {
		return nil
	}
	warning, err := nodes{n}.clockWarning(w.ctx, time.Time{})
	if warning != "" {
		p.Warnings = append(p.Warnings, warning)
	}
	return err
}

// carryOut sends the state back with its skips, and waits until the members that took part
// are ready and the cluster issues IDs.
func (p ResumePlan) carryOut(ctx context.Context, cfg client.Config, plan *restorePlan) (Resumed, error) {
	n, err := dial(cfg, p.endpoint)
	if err != nil {
		return Resumed{}, err
	}
	defer n.close()
	err = upload(ctx, n.admin.Resume, &idraftv1.ResumeRequest{Digest: p.digest}, plan, cfg.Timeout,
		func(data []byte) *idraftv1.ResumeRequest { return &idraftv1.ResumeRequest{Data: data} })
	if errors.Is(err, ids.ErrUnavailable) {
		return Resumed{}, fmt.Errorf("the resume may be unfinished; if `idraft status` still shows a halt, run it again: %w", err)
	}
	if err != nil {
		return Resumed{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	isBehind := func(m *idraftv1.MemberStatus) bool {
		return !m.GetReady() && slices.Contains(p.Merged, m.GetMember().GetName())
	}
	for n.refresh(ctx) != nil || n.status.GetProblem() != "" || slices.ContainsFunc(n.status.GetMembers(), isBehind) {
		if halt := n.status.GetHalt(); halt.GetByArchive() {
			return Resumed{}, errHaltedByArchive(halt)
		} else if halt != nil {
			return Resumed{}, ids.ErrUnavailable.Errorf("the cluster was resumed, and has halted again, so run this once more: %s", halt.GetCause())
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return Resumed{}, ids.ErrUnavailable.Errorf("the cluster was resumed, but not all its members are ready yet: see `idraft status`")
		}
	}
	if plan.source != plainState {
		if err := n.awaitRecordAfter(ctx, p.lastRecord); err != nil {
			return Resumed{}, err
		}
	}
	resumed := Resumed{Restored: plan.result, Merged: p.Merged, Missing: p.Missing}
	resumed.Formed = Formed{Cluster: n.status.GetCluster(), Members: len(n.status.GetMembers())}
	return resumed, nil
}
