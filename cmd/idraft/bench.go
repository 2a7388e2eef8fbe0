package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

const (
	maxBenchCallers   = 10_000
	maxBenchSequences = 10_000_000
	maxBenchRate      = 1_000_000_000
)

func newBench(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Load a cluster and measure its rate and latency",
		Long: fmt.Sprintf(`Load a cluster, measure its rate and latency, and check the IDs for duplicates.

It needs an admin token where tokens are on, since it creates sequences of its
own, named bench-*. Up to %d are deleted afterwards, and each leaves a tombstone.
More are left in place, so use a cluster that you can throw away.

Each caller calls again as soon as it has an answer. With --rate, calls follow a
timetable instead, and latency counts from when each was due. That includes the
lateness of this machine's timers, which can be a millisecond.

The fronts are the Go client, a plain unary gRPC stub, HTTP and the Redis protocol.
The first two find the leader. The others need --front-address.

The exit code is 1 if an ID came twice, or if no call succeeded.`, bench.MaxDeleted),
		Example: `  idraft bench
  idraft bench --buffered --callers 2
  idraft bench --mode gapless --rate 2000 -o json
  idraft bench --mode ordered --front redis --front-address n1:7403`,
		Args: arguments(),
	}
	r := addRemote(p, cmd)
	options := bench.Options{Front: "client", Notef: p.notef}
	load := bench.Load{Duration: 10 * time.Second, Warmup: time.Second}
	var callers, sequences, rate int64 = 64, 1, 0
	flags := cmd.Flags()
	flags.Var(numberIn(&callers, 1, maxBenchCallers), "callers", "how many call at once")
	flags.Var(parsed[ids.Mode]{&options.Mode, "unique|ordered|gapless", ids.ParseMode}, "mode", "the promise of the sequences")
	addChoice(cmd, &options.Front, "front", "", "how to call", "client", "grpc", "http", "redis")
	flags.StringVar(&options.FrontAddress, "front-address", "", "`HOST:PORT` of the front, best the leader's")
	flags.BoolVar(&options.Buffered, "buffered", false, "let the Go client take unique IDs ahead")
	flags.Var(numberIn(&sequences, 1, maxBenchSequences), "sequences", "how many sequences share the calls")
	flags.Var(numberIn(&options.Count, 0, ids.DefineCounter("").MaxRange), "count", "size of the range that a call takes (default: one ID, by Next)")
	flags.Var(duration(&load.Duration), "duration", "how long to measure")
	flags.Var(durationOrZero(&load.Warmup), "warmup", "how long to call before measuring")
	flags.Var(numberIn(&rate, 0, maxBenchRate), "rate", "calls a second, of all callers together (default: as many as they can)")
	completeWords(cmd, "mode", "unique", "ordered", "gapless")
	// More than are deleted stay for good.
	setReach(cmd.Flag("sequences"), oneCommand)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options.Client, options.Sequences = r.config, int(sequences)
		load.Callers, load.Rate = int(callers), float64(rate)
		if err := options.Validate(); err != nil {
			return usageError{err}
		}
		target, err := bench.Idraft(cmd.Context(), options)
		if err != nil {
			return err
		}
		defer target.Close()
		p.notef("Measuring for %v, after a warm-up of %v.", load.Duration, load.Warmup)
		result, err := bench.Run(cmd.Context(), load, target)
		if err != nil {
			return err
		}
		return reportBench(p, r.output, options, load, result)
	}
	return cmd
}
