package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/apply"
)

func newApply(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make the sequences match a YAML file",
		Long: `Create and update sequences so that they match a YAML file. Its keys are the flags of
'idraft sequence create':

  sequences:
    - name: orders
      mode: ordered
      max: 2147483647

The whole file is checked, and compared with the cluster, before anything changes.
Sequences that the file does not name are left alone, and none is ever deleted.

A key that is left out stands for its default. If the sequence has another value,
that is a conflict: write the value that you want. It is safe to apply a file again.`,
		Example: `  idraft apply -f sequences.yaml --dry-run
  idraft apply -f sequences.yaml
  idraft apply -f sequences.yaml --check -o json`,
		Args: arguments(),
	}
	r := addRemote(p, cmd)
	var path string
	cmd.Flags().VarP(filePath(&path), "file", "f", "the `FILE` to apply, or - for standard input")
	dryRun := cmd.Flags().Bool("dry-run", false, "print the plan and change nothing")
	check := cmd.Flags().Bool("check", false, "as --dry-run, but exit with 1 on any difference")
	for _, name := range []string{"file", "dry-run", "check"} {
		setScope(cmd.Flag(name), oneCommand)
	}
	require(cmd, "file")
	completeFiles(cmd, "file")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		if *dryRun && *check {
			return exclusive(cmd, "dry-run", "check")
		}
		file, err := readDefinitions(ctx, p, path)
		if err != nil {
			return err
		}
		plan, err := file.Plan(ctx, admin(c))
		if err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		var failure error
		if *dryRun || *check {
			failure = plan.Conflicts()
		} else {
			failure = plan.Run(ctx)
		}
		warnOfSteps(p, plan)
		if err := printSteps(r.output, plan); err != nil || failure != nil {
			return cmp.Or(failure, err)
		}

		creates, updates := plan.Count(apply.Create), plan.Count(apply.Update)
		switch {
		case creates+updates == 0:
			p.notef("The cluster matches the file.")
		case *check:
			return fmt.Errorf("the cluster differs from the file: %d to create, %d to update", creates, updates)
		case *dryRun:
			p.notef("%d to create, %d to update. Nothing was changed.", creates, updates)
		default:
			p.notef("%d created, %d updated.", creates, updates)
		}
		return nil
	})
	return cmd
}

// readDefinitions reads the file at path, or standard input for "-".
func readDefinitions(ctx context.Context, p *process, path string) (*apply.File, error) {
	if path != "-" {
		return apply.ReadFile(path)
	}
	// Read in a goroutine, because a read cannot be cancelled and Ctrl-C must still end the command.
	var file *apply.File
	read := make(chan error, 1)
	go func() {
		var err error
		file, err = apply.Read(p.stdin, "stdin")
		read <- err
	}()
	select {
	case err := <-read:
		return file, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func warnOfSteps(p *process, plan *apply.Plan) {
	for _, s := range plan.Steps {
		for _, warning := range s.Warnings {
			p.notef("Warning: %s: %s", s.Name, warning)
		}
	}
}

func printSteps(out *output, plan *apply.Plan) error {
	return out.print(plan, func(t table) {
		if len(plan.Steps) > 0 {
			t.row("NAME", "ACTION", "CHANGES")
		}
		for _, s := range plan.Steps {
			action := s.Action
			if s.Done {
				action += "d" // created or updated
			}
			var changes []string
			for _, change := range s.Changes {
				changes = append(changes, change.String())
			}
			t.row(s.Name, action, cmp.Or(printable(strings.Join(changes, ", ")), "-"))
		}
	})
}
