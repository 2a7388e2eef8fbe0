package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// BatchSize is the most counters that one call to the cluster carries.
const BatchSize = 1000

// Job imports one dump into a cluster. Call [Job.Plan] and then [Job.Apply].
type Job struct {
	Admin idraftv1.AdminServiceClient
	Dump  Dump
	// Mode is the mode of the sequences that the import creates.
	Mode ids.Mode
	// Skips holds, by the name of a counter, how many IDs to leave to an old service
	// that is still running. DefaultSkip, unless nil, applies to the other counters.
	Skips       map[string]int64
	DefaultSkip *int64
	// Force imports an old counter even if it has crossed its ceiling.
	Force bool
}

// Progress receives a line, as for [fmt.Printf], before each call that a job makes.
type Progress func(format string, args ...any)

// Plan is what an import does to each counter and token of a dump.
type Plan struct {
	Source Source `json:"source"`
	// DryRun is for the caller to set if it will not apply the plan.
	DryRun    bool             `json:"dry_run"`
	Sequences []PlannedCounter `json:"sequences"`
	Tokens    []PlannedToken   `json:"tokens"`
	// Warnings say what the plan assumes, and what the user should check.
	Warnings []string `json:"warnings,omitempty"`
}

// The actions in a plan. Only a counter is raised, and only a token is extended, which
// gives it more sequences.
const (
	ActionCreate = "create"
	ActionRaise  = "raise"
	ActionExtend = "extend"
	ActionKeep   = "keep"
)

// PlannedCounter is what an import does to one counter.
type PlannedCounter struct {
	Line   int    `json:"line"`
	Name   string `json:"name"`
	Action string `json:"action"`
	// OldNext is the first ID that the old service has not reserved.
	OldNext int64 `json:"old_next,string"`
	Skip    int64 `json:"skip,string"`
	// First is the lowest ID that idraft grants after the import.
	First int64 `json:"first,string"`
	// Ceiling is the bound below which the old service must stay.
	Ceiling int64 `json:"ceiling,string"`
}

// PlannedToken is what an import does to one Tinyid token. Its name comes from a hash
// of the secret, so a repeated import finds the same token.
type PlannedToken struct {
	Line      int      `json:"line"`
	Name      string   `json:"name"`
	Action    string   `json:"action"`
	Sequences []string `json:"sequences"`

	secret string
	role   idraftv1.TokenRole
	rate   int64
}

// Plan changes nothing. It fails unless the cluster would accept every row of the
// dump.
func (j *Job) Plan(ctx context.Context, progress Progress) (*Plan, error) {
	var refused refusals
	plan := &Plan{Source: j.Dump.Source, Warnings: slices.Clone(j.Dump.Warnings)}
	var err error
	if plan.Sequences, err = j.send(ctx, true, &refused, progress); err != nil {
		return nil, err
	}
	if err := j.refuseLookalikes(ctx, plan.Sequences, &refused); err != nil {
		return nil, err
	}
	if plan.Tokens, err = j.planTokens(ctx, &refused); err != nil {
		return nil, err
	}
	if err := j.warnOfUnknownGrants(ctx, plan); err != nil {
		return nil, err
	}
	if err := refused.asError(); err != nil {
		return nil, fmt.Errorf("nothing was changed, because the import is refused:%w", err)
	}
	if err := j.warnOfGaps(ctx, plan); err != nil {
		return nil, err
	}
	return plan, nil
}

// Apply carries out the plan, and returns warnings for the user even if it fails.
// An import only creates and raises, so one that failed part way can be repeated.
func (j *Job) Apply(ctx context.Context, plan *Plan, progress Progress) (warnings []string, err error) {
	var refused refusals
	done, err := j.send(ctx, false, &refused, progress)
	if err := cmp.Or(err, refused.asError()); err != nil {
		return nil, err
	}
	// A ceiling stops moving once idraft issues from the sequence, and callers may have
	// begun to use it since the plan was made.
	for i, s := range done {
		if s.Ceiling < plan.Sequences[i].Ceiling {
			warnings = append(warnings, fmt.Sprintf("the ceiling of %q is %d, which is lower than planned.", s.Name, s.Ceiling))
		}
	}
	return warnings, j.storeTokens(ctx, plan.Tokens, progress)
}

// send passes the counters to the cluster in batches, and returns a result for each,
// in the dump's order. It adds those that the cluster refuses to refused.
func (j *Job) send(ctx context.Context, dryRun bool, refused *refusals, progress Progress) ([]PlannedCounter, error) {
	verb := "Importing"
	if dryRun {
		verb = "Checking"
	}
	rows := make([]PlannedCounter, 0, len(j.Dump.Counters))
	// Each dry run starts from the same state, so only their sum shows if all of them fit.
	// The first release reports no room.
	added, room := int64(0), int64(math.MaxInt64)
	for batch := range slices.Chunk(j.Dump.Counters, BatchSize) {
		progress("%s: %d of %d counters", verb, len(rows), len(j.Dump.Counters))
		request := j.request(batch, dryRun)
		reply, err := j.call(ctx, request)
		if err != nil {
			return nil, err
		}
		if reply.Room != nil {
			added, room = added+reply.GetNewSequences(), reply.GetRoom()
		}
		for i, result := range reply.GetResults() {
			row := newPlannedCounter(batch[i], request.GetCounters()[i].GetSkip(), result)
			if result.GetError() != nil {
				refused.add(row.Line, fmt.Sprintf("%q", row.Name), result.GetError().AsError())
			}
			rows = append(rows, row)
		}
	}
	if added > room {
		return nil, fmt.Errorf("%w; deleted sequences count too", errNoRoom("sequences", added, room))
	}
	return rows, nil
}

func errNoRoom(what string, added, room int64) error {
	return ids.ErrLimit.Errorf("nothing was changed, because the import would add %d %s, and the cluster's limit leaves room for %d", added, what, room)
}

// existing returns which of names are counters of the cluster. It asks by a dry run, which
// takes a whole batch of names in one call.
func (j *Job) existing(ctx context.Context, names []string) (map[string]bool, error) {
	found := map[string]bool{}
	for batch := range slices.Chunk(names, BatchSize) {
		request := &idraftv1.ImportRequest{DryRun: true}
		for _, name := range batch {
			request.Counters = append(request.Counters, &idraftv1.ImportedCounter{Definition: idraftv1.NewDefinition(ids.DefineCounter(name))})
		}
		reply, err := j.call(ctx, request)
		if err != nil {
			return nil, err
		}
		for i, result := range reply.GetResults() {
			action := result.GetAction()
			found[batch[i]] = action == idraftv1.ImportAction_IMPORT_ACTION_KEEP || action == idraftv1.ImportAction_IMPORT_ACTION_RAISE
		}
	}
	return found, nil
}

// refuseLookalikes refuses to create a sequence if the cluster has its name in another
// normal form. That one is probably meant, and would stay below the old counter.
func (j *Job) refuseLookalikes(ctx context.Context, rows []PlannedCounter, refused *refusals) error {
	var names []string
	rowOf := map[string]PlannedCounter{}
	for _, row := range rows {
		for _, other := range otherSpellings(row.Name) {
			if row.Action == ActionCreate && ids.CheckName(other) == nil {
				names, rowOf[other] = append(names, other), row
			}
		}
	}
	found, err := j.existing(ctx, names)
	for _, name := range names {
		if found[name] {
			refused.add(rowOf[name].Line, fmt.Sprintf("%+q", rowOf[name].Name), fmt.Errorf("the cluster has %+q, which differs only in its "+
				"Unicode normal form: use that spelling, or create this sequence first if both are meant", name))
		}
	}
	return err
}

// warnOfUnknownGrants warns of tokens for sequences that neither the dump nor the cluster
// has. MySQL matches names in any case, so a grant for ORDERS may have served for orders.
func (j *Job) warnOfUnknownGrants(ctx context.Context, plan *Plan) error {
	lineOf := map[string]int{}
	for _, k := range slices.Backward(j.Dump.Tokens) {
		for _, name := range k.Sequences {
			lineOf[name] = k.Line
		}
	}
	for _, c := range j.Dump.Counters {
		delete(lineOf, c.Definition.Name)
	}
	names := slices.Sorted(maps.Keys(lineOf))
	found, err := j.existing(ctx, names)
	if err != nil {
		return err
	}
	// The warning gives lines and no names, since a misplaced token may stand for a name.
	var lines []int
	for _, name := range names {
		if !found[name] {
			lines = append(lines, lineOf[name])
		}
	}
	if lines != nil {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("the tokens name counters that neither the file nor the cluster has (%d, the first for the token on line %d).\n"+
			"Import the counters too, and check that the names match exactly.", len(lines), slices.Min(lines)))
	}
	return nil
}

// warnOfGaps warns of each gapless sequence that the plan raises. A dry run does not tell a
// sequence's mode, so it reads the list, which takes fewer calls than asking for each.
func (j *Job) warnOfGaps(ctx context.Context, plan *Plan) error {
	raisedTo := map[string]int64{}
	for _, row := range plan.Sequences {
		if row.Action == ActionRaise {
			raisedTo[row.Name] = row.First
		}
	}
	if len(raisedTo) == 0 {
		return nil
	}
	return operate.EachSequence(ctx, j.Admin, func(s *idraftv1.Sequence) {
		d := s.GetDefinition()
		first, raised := raisedTo[d.GetName()]
		if !raised || d.GetMode() != idraftv1.Mode_MODE_GAPLESS {
			return
		}
		def := ids.Definition{Name: d.GetName(), Start: d.GetStart(), Increment: d.GetIncrement(), Max: d.GetMax()}
		if mark := ids.Position(s.GetMark()); mark < def.PositionFrom(first) {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("sequence %q is gapless, and the import skips its IDs from %d to %d: "+
				"those that the old service has not issued are a gap for good.", def.Name, def.Value(mark), first-def.Increment))
		}
	})
}

// call sends one batch, and checks that each counter has a result.
func (j *Job) call(ctx context.Context, request *idraftv1.ImportRequest) (*idraftv1.ImportResponse, error) {
	reply, err := j.Admin.Import(ctx, request)
	if got, want := len(reply.GetResults()), len(request.GetCounters()); err == nil && got != want {
		return nil, fmt.Errorf("the cluster gave %d results for %d counters", got, want)
	}
	return reply, err
}

func (j *Job) request(batch []Counter, dryRun bool) *idraftv1.ImportRequest {
	request := &idraftv1.ImportRequest{DryRun: dryRun, Force: j.Force}
	for _, counter := range batch {
		counter.Definition.Mode = j.Mode
		skip, named := j.Skips[counter.Definition.Name]
		if !named && j.DefaultSkip != nil {
			skip = *j.DefaultSkip
		}
		request.Counters = append(request.Counters, &idraftv1.ImportedCounter{
			Definition: idraftv1.NewDefinition(counter.Definition),
			Next:       counter.Next,
			Skip:       skip,
		})
	}
	return request
}

func newPlannedCounter(c Counter, skip int64, result *idraftv1.ImportResult) PlannedCounter {
	return PlannedCounter{
		Line: c.Line, Name: c.Definition.Name, OldNext: c.Next, Skip: skip,
		Action: strings.ToLower(strings.TrimPrefix(result.GetAction().String(), "IMPORT_ACTION_")),
		First:  result.GetFloor(), Ceiling: result.GetCeiling(),
	}
}

func (j *Job) planTokens(ctx context.Context, refused *refusals) ([]PlannedToken, error) {
	planned := []PlannedToken{}
	if len(j.Dump.Tokens) == 0 {
		return planned, nil
	}
	stored := map[string]*idraftv1.Token{}
	err := operate.EachToken(ctx, j.Admin, func(token *idraftv1.Token) { stored[token.GetName()] = token })
	if err != nil {
		return nil, err
	}
	added := 0
	for _, k := range j.Dump.Tokens {
		token := planToken(k, stored)
		if err := cmp.Or(auth.CheckSecret(k.Secret, false), auth.CheckPatterns(token.Sequences)); err != nil {
			refused.add(k.Line, "a token", err)
		}
		if token.Action == ActionCreate {
			added++
		}
		planned = append(planned, token)
	}
	if room := fsm.MaxTokens - len(stored); added > room {
		return nil, errNoRoom("tokens", int64(added), int64(room))
	}
	return planned, nil
}

// planToken keeps the role, the patterns and the rate of a token that already exists, and only
// adds patterns. A repeated import thus keeps what an operator has set since.
func planToken(k Token, stored map[string]*idraftv1.Token) PlannedToken {
	sum := sha256.Sum256([]byte(k.Secret))
	name := fmt.Sprintf("tinyid-%x", sum[:6])
	old := stored[name]
	patterns := slices.Clone(old.GetSequences())
	for _, sequence := range k.Sequences {
		if pattern := auth.Literal(sequence); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	action := ActionKeep
	switch {
	case old == nil:
		action = ActionCreate
	case len(patterns) > len(old.GetSequences()):
		action = ActionExtend
	}
	role := cmp.Or(old.GetRole(), auth.Allocate)
	return PlannedToken{Line: k.Line, Name: name, Action: action, Sequences: patterns, secret: k.Secret, role: role, rate: old.GetRate()}
}

func (j *Job) storeTokens(ctx context.Context, tokens []PlannedToken, progress Progress) error {
	for i, k := range tokens {
		if k.Action == ActionKeep {
			continue
		}
		progress("Importing: %d of %d tokens", i, len(tokens))
		token := &idraftv1.Token{Name: k.Name, Role: k.role, Sequences: k.Sequences, Rate: k.rate}
		if _, err := j.Admin.CreateToken(ctx, &idraftv1.CreateTokenRequest{Token: token, Secret: k.secret}); err != nil {
			return fmt.Errorf("line %d, a token: %w", k.Line, err)
		}
	}
	return nil
}

// refusals collects the rows that cannot be imported, each with its reason.
type refusals []string

func (r *refusals) add(line int, what string, cause error) {
	*r = append(*r, fmt.Sprintf("line %d, %s: %v", line, what, cause))
}

func (r *refusals) asError() error {
	if len(*r) == 0 {
		return nil
	}
	text := "\n  " + strings.Join((*r)[:min(len(*r), maxListedErrors)], "\n  ")
	if more := len(*r) - maxListedErrors; more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return errors.New(text)
}
