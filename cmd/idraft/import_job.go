package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/internal/migrate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// importBatch is the most counters that one call takes.
const importBatch = 1000

// importJob carries one dump into a cluster.
type importJob struct {
	p       *process
	service idraftv1.AdminServiceClient
	flags   *importFlags
	dump    migrate.Dump
}

// plan changes nothing, and fails unless every row of the dump is acceptable.
func (j *importJob) plan(ctx context.Context) (*importPlan, error) {
	var refused refusals
	plan := &importPlan{Source: j.dump.Source, DryRun: j.flags.dryRun}
	var err error
	if plan.Sequences, err = j.send(ctx, true, &refused); err != nil {
		return nil, err
	}
	if plan.Tokens, err = j.planTokens(ctx, &refused); err != nil {
		return nil, err
	}
	if err := refused.asError(); err != nil {
		return nil, fmt.Errorf("nothing was changed, because the import is refused:%w", err)
	}
	return plan, nil
}

func (j *importJob) apply(ctx context.Context, plan *importPlan) error {
	var refused refusals
	done, err := j.send(ctx, false, &refused)
	if err != nil {
		return err
	}
	if err := refused.asError(); err != nil {
		return err
	}
	// Callers may have begun on a sequence since the plan, which fixes its ceiling.
	for i, s := range done {
		if s.Ceiling < plan.Sequences[i].Ceiling {
			j.p.notef("Warning: the ceiling of %q is %d, which is lower than planned.", s.Name, s.Ceiling)
		}
	}
	return j.storeTokens(ctx, plan.Tokens)
}

// send returns a row for each counter, in the dump's order.
func (j *importJob) send(ctx context.Context, dryRun bool, refused *refusals) ([]plannedCounter, error) {
	verb := "Importing"
	if dryRun {
		verb = "Checking"
	}
	progress := progressLine{p: j.p}
	if len(j.dump.Counters) <= importBatch {
		progress.shown = time.Now() // one call is not worth a line in a log
	}
	defer progress.clear()

	rows := make([]plannedCounter, 0, len(j.dump.Counters))
	for batch := range slices.Chunk(j.dump.Counters, importBatch) {
		progress.show("%s: %d of %d counters", verb, len(rows), len(j.dump.Counters))
		request := j.request(batch, dryRun)
		reply, err := j.service.Import(ctx, request)
		if err != nil {
			return nil, err
		}
		if got := len(reply.GetResults()); got != len(batch) {
			return nil, fmt.Errorf("the cluster gave %d results for %d counters", got, len(batch))
		}
		for i, result := range reply.GetResults() {
			row := newPlannedCounter(batch[i], request.GetCounters()[i].GetSkip(), result)
			if result.GetError() != nil {
				refused.add(row.Line, fmt.Sprintf("%q", row.Name), result.GetError().AsError())
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (j *importJob) request(batch []migrate.Counter, dryRun bool) *idraftv1.ImportRequest {
	request := &idraftv1.ImportRequest{DryRun: dryRun, Force: j.flags.force}
	for _, counter := range batch {
		counter.Definition.Mode = j.flags.mode
		request.Counters = append(request.Counters, &idraftv1.ImportedCounter{
			Definition: idraftv1.NewDefinition(counter.Definition),
			Next:       counter.Next,
			Skip:       j.flags.skipOf(counter.Definition.Name),
		})
	}
	return request
}

// refusals gathers the rows that cannot be imported.
type refusals []string

func (r *refusals) add(line int, what string, cause error) {
	*r = append(*r, fmt.Sprintf("line %d, %s: %v", line, what, cause))
}

func (r *refusals) asError() error {
	if len(*r) == 0 {
		return nil
	}
	text := "\n  " + strings.Join((*r)[:min(len(*r), listedSequences)], "\n  ")
	if more := len(*r) - listedSequences; more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return errors.New(text)
}
