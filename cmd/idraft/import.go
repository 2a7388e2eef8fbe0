package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/migrate"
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
	flags.Var(parsed[ids.Mode]{&f.mode, "unique|ordered|gapless", ids.ParseMode}, "mode", "the promise of the sequences that are created")
	completeWords(cmd, "mode", "unique", "ordered", "gapless")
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
