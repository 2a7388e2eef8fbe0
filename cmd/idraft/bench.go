package main

import (
	"cmp"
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
		Short: "Measure the rate and latency of a cluster",
		Long: fmt.Sprintf(`Put a cluster under load, measure its rate and latency, and check the IDs for
duplicates.

It creates its own sequences, named bench-*, so it needs an admin token if the
cluster uses tokens. If there are at most %d, it deletes them afterwards, though the
cluster keeps a record of each. If there are more, it leaves them, so use a cluster
that you can throw away.

By default, each caller calls again as soon as it has an answer. With --rate, calls
follow a fixed schedule, and latency is measured from when each call was due. That
includes the delay of this machine's timers, which can be a millisecond.

--front chooses how to call: with the Go client, a plain unary gRPC stub, HTTP or the
Redis protocol. The first two find the leader. The others need --front-address.

The exit code is 1 if an ID was received twice, or if no call succeeded.`, bench.MaxDeleted),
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
	flags.Var(numberIn(&callers, 1, maxBenchCallers), "callers", "how many callers run at once")
	flags.Var(mode(&options.Mode), "mode", "the mode of the sequences")
	addChoice(cmd, &options.Front, "front", "", "how to call the cluster", "client", "grpc", "http", "redis")
	flags.StringVar(&options.FrontAddress, "front-address", "", "`HOST:PORT` to call with --front, preferably on the leader")
	flags.BoolVar(&options.Buffered, "buffered", false, "let the Go client buffer unique IDs")
	flags.Var(numberIn(&sequences, 1, maxBenchSequences), "sequences", "how many sequences to spread the calls over")
	flags.Var(numberIn(&options.Count, 0, ids.DefineCounter("").MaxRange), "count", "take a range of this many IDs in each call (default: a single ID, with Next)")
	flags.Var(duration(&load.Duration), "duration", "how long to measure")
	flags.Var(durationOrZero(&load.Warmup), "warmup", "how long to call before measuring")
	flags.Var(numberIn(&rate, 0, maxBenchRate), "rate", "calls per second, for all callers together (default: as many as possible)")
	completeModes(cmd)
	// Above bench.MaxDeleted, the sequences stay in the cluster, so this flag must not
	// apply by accident.
	setScope(cmd.Flag("sequences"), oneCommand)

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

// benchReport is the JSON form of a result. It includes the settings, so that a saved
// result can be read by itself.
type benchReport struct {
	Front      string  `json:"front"`
	Mode       string  `json:"mode"`
	Buffered   bool    `json:"buffered"`
	Callers    int     `json:"callers"`
	Sequences  int     `json:"sequences"`
	Count      int64   `json:"count"`
	Seconds    float64 `json:"duration_seconds"`
	TargetRate float64 `json:"target_rate"`

	Calls      int64         `json:"calls"`
	Errors     int64         `json:"errors"`
	Unsent     int64         `json:"unsent"`
	IDs        int64         `json:"ids"`
	Duplicates int64         `json:"duplicates"`
	Sampled    bool          `json:"sampled"`
	Rate       float64       `json:"rate"`
	P50        time.Duration `json:"p50_ns"`
	P99        time.Duration `json:"p99_ns"`
	P999       time.Duration `json:"p999_ns"`
	Max        time.Duration `json:"max_ns"`
	FirstError string        `json:"first_error,omitempty"`
}

// reportBench prints the result. It fails if an ID was received twice, or if no call
// succeeded.
func reportBench(p *process, out *output, o bench.Options, load bench.Load, r bench.Result) error {
	if r.Calls == r.Errors && r.Duplicates == 0 {
		return fmt.Errorf("no call succeeded: %s", cmp.Or(r.FirstError, "none was due; raise --duration or --rate"))
	}
	err := out.print(benchReport{
		Front: o.Front, Mode: o.Mode.String(), Buffered: o.Buffered, Callers: load.Callers,
		Sequences: o.Sequences, Count: o.Count, Seconds: load.Duration.Seconds(), TargetRate: load.Rate,
		Calls: r.Calls, Errors: r.Errors, Unsent: r.Unsent, IDs: r.IDs, Duplicates: r.Duplicates, Sampled: r.Sampled,
		Rate: r.Rate, P50: r.P50, P99: r.P99, P999: r.P999, Max: r.Max, FirstError: r.FirstError,
	}, func(t table) {
		t.row("CALLS/S", "P50", "P99", "P99.9", "MAX", "CALLS", "IDS", "ERRORS", "DUPLICATES")
		t.row(fmt.Sprintf("%.0f", r.Rate), threeDigits(r.P50), threeDigits(r.P99), threeDigits(r.P999), threeDigits(r.Max),
			r.Calls, r.IDs, r.Errors, r.Duplicates)
	})
	if r.Errors > 0 {
		p.notef("Warning: %d calls failed, the first with: %s", r.Errors, r.FirstError)
	}
	if r.Unsent > 0 {
		p.notef("Warning: %d calls were never sent, so the latencies are too low. Lower --rate or raise --callers.", r.Unsent)
	}
	if r.Sampled {
		p.notef("The IDs were too many to keep, so only a sample was checked for duplicates.")
	}
	if r.Duplicates > 0 {
		return fmt.Errorf("received duplicate IDs: %d", r.Duplicates)
	}
	return err
}

func threeDigits(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
