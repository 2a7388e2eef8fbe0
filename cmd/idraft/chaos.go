package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/chaos"
	"github.com/idraft/idraft/client"
)

var drills = []string{string(chaos.BackupDrill), string(chaos.StandbyDrill), string(chaos.AdoptDrill)}

func newChaos(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Inject faults into a cluster under load and check its guarantees",
		Long: `Start a cluster of real processes on this machine, put it under load, inject faults,
and check every ID that it issued. The same --seed gives the same schedule of faults.

The faults rewind-majority, rewind-all and fork put older copies of disks back, so that
the cluster must halt, and then resume it. They are used only if --faults names them.

With --drill, rehearse a disaster instead: take a backup under load, destroy the
cluster, and restore it while the clients keep running. If --skip is too small, IDs
repeat and the run reports a violation.

Two drills rehearse a recovery from an archive. --drill=standby cuts the cluster off from
its archive, restores a second one beside it, and loads both. --drill=adopt puts every
disk back, and adopts the cluster once it has halted.

With --endpoints, put the load on new sequences in your own staging cluster, and
cause the faults yourself.

The exit code is 0 if the run is valid, 1 if it found a violation, and 3 if it is
inconclusive.`,
		Example: `  idraft chaos
  idraft chaos --nodes 5 --duration 10m --seed 7 --faults kill,clock
  idraft chaos --faults kill,partition,rewind-majority,rewind-all,fork
  idraft chaos --drill --duration 20s
  idraft chaos --drill=standby --duration 20s
  idraft chaos --endpoints n1:7400,n2:7400,n3:7400 --duration 5m`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && cmd.Flags().Changed("drill") && slices.Contains(drills, args[0]) {
				return fmt.Errorf("the name of a drill needs an equals sign: --drill=%s", args[0])
			}
			return arguments()(cmd, args)
		},
	}
	r := addRemoteWith(p, cmd, client.Config{Timeout: defaultTimeout})
	// Do not read IDRAFT_ENDPOINTS, which is likely to name a production cluster.
	setScope(cmd.Flag("endpoints"), oneCommand)
	config := chaos.Config{Duration: time.Minute, Faults: chaos.DefaultFaults()}
	nodes, seed := "3", int64(0)
	flags := cmd.Flags()
	addChoice(cmd, &nodes, "nodes", "", "how many nodes to run", "3", "5")
	flags.Var(duration(&config.Duration), "duration", "how long to run the load and the faults")
	flags.Var(number(&seed, 0), "seed", "seed for the schedule of faults (default: random)")
	flags.Var(parsed[[]string]{&config.Faults, "KIND,...", parseFaults}, "faults", "the kinds of fault to inject; the kind power needs root on Linux")
	flags.StringVar(&config.Dir, "out", "", "`DIR` for the report, the history and the logs (default: idraft-chaos-SEED)")
	flags.Var(parsed[chaos.Drill]{&config.Drill, strings.Join(drills, "|"), parseDrill}, "drill", "rehearse a recovery, instead of injecting faults")
	flags.Lookup("drill").NoOptDefVal = string(chaos.BackupDrill)
	completeWords(cmd, "drill", drills...)
	flags.Var(number(&config.Skip, 0), "skip", "how many IDs the drill's restore skips (default: enough to be safe)")
	setScope(cmd.Flag("skip"), oneCommand)
	completeDirectories(cmd, "out")
	cmd.MarkFlagsMutuallyExclusive("endpoints", "nodes")
	cmd.MarkFlagsMutuallyExclusive("endpoints", "faults")
	cmd.MarkFlagsMutuallyExclusive("drill", "endpoints")
	cmd.MarkFlagsMutuallyExclusive("drill", "faults")
	cmd.AddCommand(newChaosCheck(p), newChaosNode(p))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case !flags.Changed("skip"):
			config.Skip = chaos.AdequateSkip(config.Duration)
		case config.Drill == "":
			return usagef("--skip needs --drill")
		case config.Drill != chaos.BackupDrill:
			return usagef("--drill=%s takes no --skip: a recovery from the archive needs none", config.Drill)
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

// parseDrill also takes true and false, for IDRAFT_DRILL.
func parseDrill(text string) (chaos.Drill, error) {
	switch on, err := strconv.ParseBool(text); {
	case on:
		return chaos.BackupDrill, nil
	case err == nil:
		return "", nil
	case slices.Contains(drills, text):
		return chaos.Drill(text), nil
	}
	return "", errors.New("must be one of " + strings.Join(drills, ", "))
}

// newChaosNode returns the hidden command by which a chaos run starts its nodes. Being
// separate, it keeps fault injection out of serve.
func newChaosNode(p *process) *cobra.Command {
	return &cobra.Command{
		Use:     "node",
		Short:   "Run one node of a chaos run",
		Example: "  idraft chaos node    # started by a chaos run, which sends it commands on standard input",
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
		Short:   "Check a saved run again",
		Long:    "Check the history that a run saved in DIR, and rewrite its result and report.",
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
		for _, line := range append(r.WhyInconclusive, r.Notes...) {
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
