package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/chaos"
	"github.com/idraft/idraft/client"
)

func newChaos(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Break a cluster under load and check that no promise breaks",
		Long: `Start a cluster of real processes on this machine, load it, break it, and check
every ID that it gave out. The seed repeats the schedule of faults.

With --drill, back up under load, destroy the cluster and restore it while the
clients stay up. With too small a --skip, that ends as a violation.

With --endpoints, load your own staging cluster instead, on new sequences, while
you cause the faults.

The exit code is 0 for valid, 1 for a violation and 3 for inconclusive.`,
		Example: `  idraft chaos
  idraft chaos --nodes 5 --duration 10m --seed 7 --faults kill,clock
  idraft chaos --drill --duration 20s
  idraft chaos --endpoints n1:7400,n2:7400,n3:7400 --duration 5m`,
		Args: arguments(),
	}
	r := addRemoteWith(p, cmd, client.Config{Timeout: defaultTimeout})
	// An exported IDRAFT_ENDPOINTS is likely to name a cluster in production.
	setReach(cmd.Flag("endpoints"), oneCommand)
	config := chaos.Config{Duration: time.Minute, Faults: chaos.Faults()}
	nodes, seed := "3", int64(0)
	flags := cmd.Flags()
	addChoice(cmd, &nodes, "nodes", "", "size of the cluster", "3", "5")
	flags.Var(duration(&config.Duration), "duration", "how long load and faults go on")
	flags.Var(number(&seed, 0), "seed", "decides the schedule of faults (default: random)")
	flags.Var(parsed[[]string]{&config.Faults, "KIND,...", parseFaults}, "faults", "the kinds of fault; power needs root on Linux")
	flags.StringVar(&config.Dir, "out", "", "`DIR` for the report, the history and the logs (default: idraft-chaos-SEED)")
	flags.BoolVar(&config.Drill, "drill", false, "rehearse a restore from a backup, in place of the faults")
	flags.Var(number(&config.Skip, 0), "skip", "IDs that the drill's restore skips (default: enough)")
	setReach(cmd.Flag("skip"), oneCommand)
	completeDirectories(cmd, "out")
	cmd.MarkFlagsMutuallyExclusive("endpoints", "nodes")
	cmd.MarkFlagsMutuallyExclusive("endpoints", "faults")
	cmd.MarkFlagsMutuallyExclusive("drill", "endpoints")
	cmd.MarkFlagsMutuallyExclusive("drill", "faults")
	cmd.AddCommand(newChaosCheck(p), newChaosNode(p))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !flags.Changed("skip") {
			config.Skip = chaos.AdequateSkip(config.Duration)
		} else if !config.Drill {
			return usageError{errors.New("--skip needs --drill")}
		}
		program, err := os.Executable()
		if err != nil {
			return err
		}
		if !flags.Changed("seed") {
			seed = rand.Int64N(1_000_000)
		}
		if config.Dir == "" {
			config.Dir = fmt.Sprint("idraft-chaos-", seed)
		}
		config.Seed, config.Nodes, config.Client = uint64(seed), int(nodes[0]-'0'), r.config
		config.Command = []string{program, "chaos", "node"}
		p.notef("Running for %v with seed %d.", config.Duration, seed)
		line := &progressLine{p: p}
		config.Progress = func(now chaos.Progress) {
			line.show("%4.0fs  %d calls, %d ok  %d faults  leader %s  %s", now.Elapsed.Seconds(), now.Operations, now.OK, now.Faults, now.Leader, now.Doing)
		}
		result, err := chaos.Run(cmd.Context(), config)
		line.clear()
		if err != nil {
			return err
		}
		return printVerdict(r.output, result, config.Dir)
	}
	return cmd
}

func parseFaults(text string) ([]string, error) {
	var kinds []string
	for kind := range strings.SplitSeq(text, ",") {
		if kind = strings.TrimSpace(kind); !slices.Contains(chaos.Faults(), kind) {
			return nil, errors.New("must be some of " + strings.Join(chaos.Faults(), ", "))
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// newChaosNode is how a run starts its nodes, so that serve needs no switch for faults.
func newChaosNode(p *process) *cobra.Command {
	return &cobra.Command{
		Use:     "node",
		Short:   "Run one node of a chaos run",
		Example: "  idraft chaos node    # as a run starts it, with orders on standard input",
		Hidden:  true,
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return chaos.RunNode(cmd.Context(), p.stdin, p.stdout, p.stderr)
		},
	}
}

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
