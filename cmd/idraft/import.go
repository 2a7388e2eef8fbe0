package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/migrate"
)

func newImport(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Import the counters of Leaf, Tinyid, CosId or a segment table",
		Long: `Import the counters of Leaf, Tinyid, CosId or a segment table, or Tinyid's tokens.
FILE holds the table as CSV, TSV, JSON, a mysqldump or the mysql client's output,
in UTF-8 or in UTF-16 with a byte-order mark. Give - to read standard input.

Leaf's max_id is the first free ID, but in most other tables it is the last one used.
Unless the table's name or --from shows that it is Leaf's, it is read the higher way,
with a warning. For a table with other columns, name them with --column.

The whole file is checked before anything changes. An import creates sequences and
moves them forward, but never back, so it is safe to repeat.

Stop the old service before you dump its table. If it must keep running, leave it
some IDs with --skip. It must then stay below the CEILING that the plan shows for
each counter, because idraft's IDs begin there. Importing a newer dump fails if an
old counter has reached IDs that idraft has issued.`,
		Example: `  idraft import leaf_alloc.sql --dry-run
  idraft import leaf_alloc.sql --skip 10000000 --skip orders=500000000
  idraft import leaf_alloc.csv --from leaf
  idraft import counters.csv --column name=business_id --column last=current_max_id`,
		Args: arguments("FILE"),
	}
	r := addRemote(p, cmd)
	job := migrate.Job{Skips: map[string]int64{}}
	var from string
	var columns migrate.Columns
	flags := cmd.Flags()
	addChoice(cmd, &from, "from", "", "the old service (default: recognised from the table's name and columns)",
		string(migrate.Leaf), string(migrate.Tinyid), string(migrate.CosID), string(migrate.Segment))
	flags.Var(&columns, "column", "a column of a home-made table: name, step, and last (the last ID used) or next (the first free ID); may be repeated")
	completeWords(cmd, "column", "name=", "last=", "next=", "step=")
	flags.Var(mode(&job.Mode), "mode", "the mode of the sequences that the import creates")
	completeModes(cmd)
	flags.Var(numbersByName{&job.DefaultSkip, job.Skips}, "skip", "how many IDs to leave to the old service, in every sequence or in the named one; may be repeated")
	dryRun := flags.Bool("dry-run", false, "print the plan and change nothing")
	flags.BoolVar(&job.Force, "force", false, "import even if an old counter has crossed its ceiling")
	for _, name := range []string{"from", "mode", "skip", "dry-run"} {
		setScope(cmd.Flag(name), oneCommand)
	}
	setScope(cmd.Flag("force"), noVariable)
	// A next= that was right for one table would read the next table too low.
	setScope(cmd.Flag("column"), noVariable)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		job.Admin = admin(c)
		if job.Dump, err = readDump(p, args[0], migrate.Options{From: migrate.Source(from), Columns: columns}); err != nil {
			return err
		}
		if err := checkSkipNames(job.Skips, job.Dump); err != nil {
			return err
		}
		line := importProgress(p, job.Dump)
		plan, err := job.Plan(ctx, line.show)
		line.clear()
		if err != nil {
			p.warn(job.Dump.Warnings) // a higher reading may be why a counter has crossed its ceiling
			return err
		}
		plan.DryRun = *dryRun
		if err := r.print(plan, func(t table) { planTable(t, plan) }); err != nil {
			return err
		}
		p.warn(plan.Warnings)
		if !*dryRun {
			line = importProgress(p, job.Dump)
			warnings, err := job.Apply(ctx, plan, line.show)
			line.clear()
			p.warn(warnings)
			if err != nil {
				return fmt.Errorf("the import is unfinished, and the same command goes on with it: %w", err)
			}
		}
		adviseAfterImport(p, plan)
		return nil
	})
	return cmd
}

// importProgress returns the progress line for one pass over the dump. A dump that
// fits in one call writes no line to a log, unless the pass turns out to be slow.
func importProgress(p *process, dump migrate.Dump) *progressLine {
	if len(dump.Counters) <= migrate.BatchSize {
		return &progressLine{p: p, shown: time.Now()}
	}
	return &progressLine{p: p}
}

// checkSkipNames refuses a --skip for a name that is not in the dump. If a misspelt
// name were ignored, the old service would not get the room that it needs.
func checkSkipNames(skips map[string]int64, dump migrate.Dump) error {
	unknown := maps.Clone(skips)
	for _, counter := range dump.Counters {
		delete(unknown, counter.Definition.Name)
	}
	if len(unknown) > 0 {
		return usagef("--skip names %q, which the file does not hold", slices.Sorted(maps.Keys(unknown))[0])
	}
	return nil
}

func readDump(p *process, path string, options migrate.Options) (migrate.Dump, error) {
	in, name := p.stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return migrate.Dump{}, err
		}
		defer file.Close()
		in, name = file, path
	}
	dump, err := migrate.Read(in, options)
	if err != nil {
		return dump, fmt.Errorf("cannot import %s, and nothing was changed: %w", name, err)
	}
	return dump, nil
}

func planTable(t table, plan *migrate.Plan) {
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

// adviseAfterImport sums up the plan, and tells the user what the old service must do
// so that no ID is issued twice.
func adviseAfterImport(p *process, plan *migrate.Plan) {
	actions, withoutSkip := map[string]int{}, 0
	for _, s := range plan.Sequences {
		actions[s.Action]++
		if s.Skip == 0 {
			withoutSkip++
		}
	}
	summary := "Imported from %s: %d created, %d raised, %d kept; tokens: %d."
	if plan.DryRun {
		summary = "Nothing was changed. The plan for %s: %d to create, %d to raise, %d to keep; tokens: %d."
	}
	p.notef(summary, plan.Source, actions[migrate.ActionCreate], actions[migrate.ActionRaise], actions[migrate.ActionKeep], len(plan.Tokens))
	if withoutSkip > 0 {
		p.notef("Warning: with no --skip (%d of %d counters), the old service must have been stopped before this\n"+
			"dump was made, and must stay stopped. Otherwise both will issue the same IDs.", withoutSkip, len(plan.Sequences))
	}
	if withoutSkip < len(plan.Sequences) {
		p.notef("Each old counter must stay under its ceiling. To check, run a newer dump with --dry-run.")
	}
	if len(plan.Sequences) > 0 {
		p.notef("Ranges that clients already hold stay valid, so IDs below the first may still appear.")
	}
}

func newExport(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the counters as Leaf's table, in SQL or CSV",
		Long: `Print the counters as Leaf's table, in SQL or CSV. max_id is the first value that
idraft has not reserved. The SQL adds missing rows and raises existing ones, but
never lowers one. Sequences that do not fit the table are listed on standard error.

Stop every caller first. Otherwise the other system would repeat the IDs that
idraft issues after the export.`,
		Example: "  idraft export --to leaf | mysql leaf\n  idraft export --to csv > counters.csv",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	to := "csv"
	addChoice(cmd, &to, "to", "", "leaf writes SQL for Leaf's database, and csv writes a file that import reads", "leaf", "csv")
	setScope(cmd.Flag("to"), oneCommand)
	// --to chooses the format, so --output has no use here.
	cmd.Flag("output").Hidden = true
	setScope(cmd.Flag("output"), noVariable)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		if r.format == "json" {
			return usagef("an export is SQL or CSV, as --to says; for JSON, run: idraft sequence list -o json")
		}
		exported, leftOut, err := migrate.Export(ctx, admin(c), p.stdout, to == "leaf", p.notef)
		if err != nil {
			return err
		}
		p.notef("Sequences: %d exported, %d left out.", exported, leftOut)
		if to == "csv" {
			p.notef("To import this file with no ID skipped, give --from leaf.")
		}
		p.notef("Warning: every caller of idraft must have been stopped before this export, and must stay\n" +
			"stopped. Otherwise both systems will issue the same IDs.")
		return nil
	})
	return cmd
}
