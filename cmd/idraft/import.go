package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/migrate"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// importFlags are the choices of one import.
type importFlags struct {
	from          string
	mode          ids.Mode
	skip          *int64
	skips         map[string]int64
	dryRun, force bool
}

func newImport(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Take over the counters of Leaf, Tinyid, CosId or a segment table",
		Long: `Take over the counters of Leaf, Tinyid, CosId or a segment table, or Tinyid's
tokens. FILE is the table as CSV, TSV, JSON, a mysqldump or the mysql client's
output, or - for standard input.

The whole file is checked before anything changes. An import creates and raises
but never lowers, so it is safe to repeat.

Stop the old service before you dump its table, or leave it room with --skip.
Its counters must then stay under the ceilings in the plan: importing a newer
dump fails if one has crossed into the IDs that idraft has issued.`,
		Example: `  idraft import leaf_alloc.sql --dry-run
  idraft import leaf_alloc.sql --skip 10000000 --skip orders=500000000`,
		Args: arguments("FILE"),
	}
	r := addRemote(p, cmd)
	f := addImportFlags(cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		dump, err := readDump(p, args[0], migrate.Source(f.from))
		if err != nil {
			return err
		}
		if err := f.checkSkips(dump); err != nil {
			return err
		}
		job := &importJob{p: p, service: admin(c), flags: f, dump: dump}
		plan, err := job.plan(ctx)
		if err != nil {
			return err
		}
		if err := r.print(plan, plan.fill); err != nil {
			return err
		}
		if !f.dryRun {
			if err := job.apply(ctx, plan); err != nil {
				return fmt.Errorf("the import is unfinished, and the same command goes on with it: %w", err)
			}
		}
		plan.advise(p)
		return nil
	})
	return cmd
}

func addImportFlags(cmd *cobra.Command) *importFlags {
	f, flags := &importFlags{skips: map[string]int64{}}, cmd.Flags()
	addChoice(cmd, &f.from, "from", "", "the old service (default: recognised from the columns)",
		string(migrate.Leaf), string(migrate.Tinyid), string(migrate.CosID), string(migrate.Segment))
	flags.Var(mode(&f.mode), "mode", "the promise of the sequences that are created")
	completeModes(cmd)
	flags.Var(figures{&f.skip, f.skips}, "skip", "IDs to leave to the old service in every sequence, or in the named one; may be repeated")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the plan and change nothing")
	flags.BoolVar(&f.force, "force", false, "go on although an old counter has crossed its ceiling")
	for _, name := range []string{"from", "mode", "skip", "dry-run"} {
		setReach(cmd.Flag(name), oneCommand)
	}
	setReach(cmd.Flag("force"), noVariable)
	return f
}

// checkSkips refuses a name that is not in the dump, since a misspelt one would
// leave a busy counter without its room.
func (f *importFlags) checkSkips(dump migrate.Dump) error {
	unknown := maps.Clone(f.skips)
	for _, counter := range dump.Counters {
		delete(unknown, counter.Definition.Name)
	}
	if len(unknown) > 0 {
		return usagef("--skip names %q, which the file does not hold", slices.Sorted(maps.Keys(unknown))[0])
	}
	return nil
}

func (f *importFlags) skipOf(name string) int64 {
	if skip, named := f.skips[name]; named || f.skip == nil {
		return skip
	}
	return *f.skip
}

func readDump(p *process, path string, from migrate.Source) (migrate.Dump, error) {
	in, name := p.stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return migrate.Dump{}, err
		}
		defer file.Close()
		in, name = file, path
	}
	dump, err := migrate.Read(in, from)
	if err != nil {
		return dump, fmt.Errorf("cannot import %s, and nothing was changed: %w", name, err)
	}
	return dump, nil
}

const (
	actionCreate = "create"
	actionRaise  = "raise"
	actionExtend = "extend"
	actionKeep   = "keep"
)

// importPlan is what an import does, as the user sees it.
type importPlan struct {
	Source    migrate.Source   `json:"source"`
	DryRun    bool             `json:"dry_run"`
	Sequences []plannedCounter `json:"sequences"`
	Tokens    []plannedToken   `json:"tokens"`
}

type plannedCounter struct {
	Line    int    `json:"line"`
	Name    string `json:"name"`
	Action  string `json:"action"`
	OldNext int64  `json:"old_next,string"`
	Skip    int64  `json:"skip,string"`
	First   int64  `json:"first,string"`
	Ceiling int64  `json:"ceiling,string"`
}

func newPlannedCounter(c migrate.Counter, skip int64, result *idraftv1.ImportResult) plannedCounter {
	return plannedCounter{
		Line: c.Line, Name: c.Definition.Name, OldNext: c.Next, Skip: skip,
		Action: strings.ToLower(strings.TrimPrefix(result.GetAction().String(), "IMPORT_ACTION_")),
		First:  result.GetFloor(), Ceiling: result.GetCeiling(),
	}
}

func (plan *importPlan) fill(t table) {
	if len(plan.Sequences) > 0 {
		t.row("NAME", "ACTION", "OLD NEXT", "FIRST ID", "CEILING")
	}
	for _, s := range plan.Sequences {
		t.row(s.Name, s.Action, s.OldNext, s.First, s.Ceiling)
	}
	if len(plan.Tokens) == 0 {
		return
	}
	if len(plan.Sequences) > 0 {
		t.row()
	}
	t.row("TOKEN", "ACTION", "LINE", "SEQUENCES")
	for _, k := range plan.Tokens {
		t.row(k.Name, k.Action, k.Line, strings.Join(k.Sequences, ","))
	}
}

// advise sums up, and says what the promise now rests on.
func (plan *importPlan) advise(p *process) {
	actions, roomless := map[string]int{}, 0
	for _, s := range plan.Sequences {
		actions[s.Action]++
		if s.Skip == 0 {
			roomless++
		}
	}
	summary := "Imported from %s: %d created, %d raised, %d kept; tokens: %d."
	if plan.DryRun {
		summary = "Nothing was changed. The plan for %s: %d to create, %d to raise, %d to keep; tokens: %d."
	}
	p.notef(summary, plan.Source, actions[actionCreate], actions[actionRaise], actions[actionKeep], len(plan.Tokens))
	if roomless > 0 {
		p.notef("Warning: with no --skip (%d of %d counters), the old service must have been stopped before this\n"+
			"dump was made, and must stay stopped. Otherwise both will issue the same IDs.", roomless, len(plan.Sequences))
	}
	if roomless < len(plan.Sequences) {
		p.notef("Each old counter must stay under its ceiling. To check, run a newer dump with --dry-run.")
	}
	if len(plan.Sequences) > 0 {
		p.notef("Ranges that clients already hold stay valid, so IDs below the first may still appear.")
	}
}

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

type plannedToken struct {
	Line      int      `json:"line"`
	Name      string   `json:"name"`
	Action    string   `json:"action"`
	Sequences []string `json:"sequences"`

	secret string
	rate   int64
}

// planToken only adds to the rights of a token that is there, so that a repeated
// import keeps what an operator has set since.
func planToken(k migrate.Token, stored map[string]*idraftv1.Token) plannedToken {
	sum := sha256.Sum256([]byte(k.Secret))
	name := fmt.Sprintf("tinyid-%x", sum[:6])
	old := stored[name]
	patterns := slices.Clone(old.GetSequences())
	for _, sequence := range k.Sequences {
		if pattern := auth.Literal(sequence); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	action := actionKeep
	switch {
	case old == nil:
		action = actionCreate
	case len(patterns) > len(old.GetSequences()):
		action = actionExtend
	}
	return plannedToken{Line: k.Line, Name: name, Action: action, Sequences: patterns, secret: k.Secret, rate: old.GetRate()}
}

func (j *importJob) planTokens(ctx context.Context, refused *refusals) ([]plannedToken, error) {
	planned := []plannedToken{}
	if len(j.dump.Tokens) == 0 {
		return planned, nil
	}
	stored, err := j.storedTokens(ctx)
	if err != nil {
		return nil, err
	}
	for _, k := range j.dump.Tokens {
		token := planToken(k, stored)
		if err := cmp.Or(auth.CheckSecret(k.Secret, false), auth.CheckPatterns(token.Sequences)); err != nil {
			refused.add(k.Line, "a token", err)
		}
		planned = append(planned, token)
	}
	return planned, nil
}

func (j *importJob) storedTokens(ctx context.Context) (map[string]*idraftv1.Token, error) {
	stored := map[string]*idraftv1.Token{}
	for after := ""; ; {
		page, err := j.service.ListTokens(ctx, &idraftv1.ListTokensRequest{PageToken: after})
		if err != nil {
			return nil, err
		}
		for _, token := range page.GetTokens() {
			stored[token.GetName()] = token
		}
		if after = page.GetNextPageToken(); after == "" {
			return stored, nil
		}
	}
}

func (j *importJob) storeTokens(ctx context.Context, tokens []plannedToken) error {
	progress := progressLine{p: j.p, shown: time.Now()}
	defer progress.clear()
	for i, k := range tokens {
		if k.Action == actionKeep {
			continue
		}
		progress.show("Importing: %d of %d tokens", i, len(tokens))
		token := &idraftv1.Token{Name: k.Name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: k.Sequences, Rate: k.rate}
		if _, err := j.service.CreateToken(ctx, &idraftv1.CreateTokenRequest{Token: token, Secret: k.secret}); err != nil {
			return fmt.Errorf("line %d, a token: %w", k.Line, err)
		}
	}
	return nil
}

// leafRow is a counter in the terms of Leaf's table.
type leafRow struct {
	ids.Definition
	// next is Leaf's max_id: the first value that is not reserved.
	next int64
}

func newExport(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the counters as Leaf's table, in SQL or CSV",
		Long: `Print the counters as Leaf's table, in SQL or CSV. max_id is the first value that
idraft has not reserved. The SQL adds rows and raises those that are there, and
never lowers one. Sequences that the table cannot hold are named on stderr.

Stop every caller first: IDs that are reserved after the export would be issued again.`,
		Example: "  idraft export --to leaf | mysql leaf\n  idraft export --to csv > counters.csv",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	to := "csv"
	addChoice(cmd, &to, "to", "", "SQL for Leaf's database, or CSV that import reads", "leaf", "csv")
	setReach(cmd.Flag("to"), oneCommand)
	// --to chooses the form.
	cmd.Flag("output").Hidden = true
	setReach(cmd.Flag("output"), noVariable)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		if r.format == "json" {
			return usagef("an export is SQL or CSV, as --to says; for JSON, run: idraft sequence list -o json")
		}
		// All is read first, so that a failure cannot leave half a table.
		rows, left, err := exportRows(ctx, p, admin(c), to == "leaf")
		if err != nil {
			return err
		}
		out := bufio.NewWriter(p.stdout)
		if to == "leaf" {
			p.warn(sharedLeafRows(rows))
			writeLeafSQL(out, rows)
		} else {
			writeLeafCSV(out, rows)
		}
		if err := out.Flush(); err != nil {
			return err
		}
		p.notef("Sequences: %d exported, %d left out.", len(rows), left)
		p.notef("Warning: every caller of idraft must have been stopped before this export, and must stay\n" +
			"stopped. Otherwise both systems will issue the same IDs.")
		return nil
	})
	return cmd
}

func exportRows(ctx context.Context, p *process, service idraftv1.AdminServiceClient, sql bool) (rows []leafRow, left int, err error) {
	for after := ""; ; {
		page, err := service.ListSequences(ctx, &idraftv1.ListSequencesRequest{PageToken: after})
		if err != nil {
			return nil, 0, err
		}
		for _, s := range page.GetSequences() {
			row, err := newLeafRow(s, sql)
			if err != nil {
				p.notef("Left out %q: %v.", s.GetDefinition().GetName(), err)
				left++
				continue
			}
			if row.Max != math.MaxInt64 || row.Mode != ids.Unique || row.Prefix != "" || row.Width != 0 {
				p.notef("Only the counter of %q is exported: the table has no mode, max, prefix or width.", row.Name)
			}
			rows = append(rows, row)
		}
		if after = page.GetNextPageToken(); after == "" {
			return rows, left, nil
		}
	}
}

// newLeafRow fails for a sequence that Leaf would continue with other values.
func newLeafRow(s *idraftv1.Sequence, sql bool) (leafRow, error) {
	d, err := s.GetDefinition().AsDefinition()
	switch {
	case err != nil:
		return leafRow{}, err
	case d.Kind != ids.Counter:
		return leafRow{}, fmt.Errorf("it is a %v sequence, and the table holds plain counters", d.Kind)
	case d.Increment != 1:
		return leafRow{}, fmt.Errorf("its increment is %d, and Leaf counts by 1", d.Increment)
	case sql && utf8.RuneCountInString(d.Name) > leafNameLength:
		return leafRow{}, fmt.Errorf("its name is longer than Leaf's %d characters", leafNameLength)
	case !sql && strings.TrimSpace(d.Name) != d.Name:
		return leafRow{}, errors.New("its name begins or ends with a space, which an import would drop")
	case ids.Position(s.GetMark()) >= d.Capacity():
		return leafRow{}, errors.New("it is exhausted")
	}
	return leafRow{Definition: d, next: d.Value(ids.Position(s.GetMark()))}, nil
}

func writeLeafCSV(w io.Writer, rows []leafRow) {
	fmt.Fprintln(w, "biz_tag,max_id,step,description")
	for _, row := range rows {
		fmt.Fprintf(w, "%s,%d,%d,%s\n", csvText(row.Name), row.next, row.RangeSize, csvText(row.Description))
	}
}

// csvText puts a tab before text that a spreadsheet might take for a formula or
// a number. No name holds a tab, so unlike an apostrophe it cannot be mistaken
// for part of one.
func csvText(text string) string {
	if first, _ := utf8.DecodeRuneInString(text); text != "" && !unicode.IsLetter(first) {
		text = "\t" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// The widths of Leaf's columns, in characters.
const (
	leafNameLength        = 128
	leafDescriptionLength = 256
)

func writeLeafSQL(w io.Writer, rows []leafRow) {
	fmt.Fprint(w, "SET NAMES utf8mb4;\nSTART TRANSACTION;\n")
	for _, row := range rows {
		description := fmt.Sprintf("%.*s", leafDescriptionLength, row.Description)
		fmt.Fprintf(w, "INSERT INTO leaf_alloc (biz_tag, max_id, step, description) VALUES (%s, %d, %d, %s)"+
			" ON DUPLICATE KEY UPDATE max_id = GREATEST(max_id, %[2]d);\n",
			sqlText(row.Name), row.next, min(row.RangeSize, math.MaxInt32), sqlText(description))
	}
	fmt.Fprint(w, "COMMIT;\n")
}

// sharedLeafRows names the sequences that MySQL's usual collations take for one.
func sharedLeafRows(rows []leafRow) (warnings []string) {
	seen := map[string]string{}
	for _, row := range rows {
		key := strings.ToLower(strings.TrimRight(row.Name, " "))
		if other, shared := seen[key]; shared {
			warnings = append(warnings, fmt.Sprintf("%q and %q will share one row, at the higher max_id, unless biz_tag is binary.", other, row.Name))
		}
		seen[key] = row.Name
	}
	return warnings
}

// sqlText means the same with and without NO_BACKSLASH_ESCAPES, because it
// never writes a backslash.
func sqlText(text string) string {
	if strings.Contains(text, `\`) {
		return fmt.Sprintf("_utf8mb4 X'%X'", text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
