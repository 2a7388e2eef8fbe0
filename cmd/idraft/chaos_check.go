package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/chaos"
)

const exitInconclusive = 3

func newChaosCheck(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check DIR",
		Short:   "Judge a saved run again",
		Long:    "Judge the history that a run saved in DIR, and write its result and report anew.",
		Example: "  idraft chaos check idraft-chaos-7",
		Args:    arguments("DIR"),
	}
	out := addOutput(p, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		result, err := chaos.Check(args[0])
		if err != nil {
			return err
		}
		return printVerdict(out, result, args[0])
	}
	return cmd
}

func printVerdict(out *output, r chaos.Result, dir string) error {
	err := out.print(r, func(t table) {
		t.row(fmt.Sprintf("%s: %d calls (%d ok, %d failed, %d unknown), %d IDs, %d faults, %d terms",
			strings.ToUpper(string(r.Verdict)), r.Operations, r.OK, r.Failed, r.Unknown, r.IDs, r.Faults, r.Terms))
		for _, v := range r.Violations {
			t.row(fmt.Sprintf("  %s: %s", strings.TrimSpace(v.Rule+" "+v.Sequence), v.Summary))
		}
		for _, line := range append(r.Doubts, r.Notes...) {
			t.row("  " + line)
		}
		if r.TooShort {
			t.row("A longer --duration may settle this.")
		}
		t.row("Report: " + filepath.Join(dir, chaos.ReportFile))
	})
	switch {
	case err != nil || r.Verdict == chaos.Valid:
		return err
	case r.Verdict == chaos.Inconclusive:
		return exitCode(exitInconclusive)
	}
	return exitCode(exitFailure)
}
