package main

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// leasingFlags are the Snowflake settings that can change, for create and update.
type leasingFlags struct {
	cmd        *cobra.Command
	workers    workerRange
	datacenter int64
	horizon    time.Duration
}

// addLeasing adds the flags. The horizon is for the help alone.
func addLeasing(cmd *cobra.Command, horizon time.Duration) *leasingFlags {
	f, flags := &leasingFlags{cmd: cmd, horizon: horizon}, cmd.Flags()
	flags.Var(parsed[workerRange]{&f.workers, "A-B", parseWorkers}, "workers", "the Snowflake workers that may be leased")
	flags.Lookup("workers").DefValue = ""
	flags.Var(number(&f.datacenter, 0), "datacenter", "lease only the Snowflake workers of datacenter `N`")
	flags.Var(duration(&f.horizon), "horizon", "the longest Snowflake lease, and so the longest outage that a client rides out")
	return f
}

func (f *leasingFlags) given() bool {
	return len(givenFlags(f.cmd, "workers", "datacenter", "horizon")) > 0
}

// apply sets the given fields in s.
func (f *leasingFlags) apply(s *idraftv1.Snowflake, layout ids.Layout) error {
	if err := exclusive(f.cmd, "workers", "datacenter"); err != nil {
		return err
	}
	given := f.cmd.Flags().Changed
	switch {
	case given("workers"):
		s.Workers = &idraftv1.WorkerRange{First: f.workers.first, Last: f.workers.last}
	case given("datacenter"):
		first, last, err := layout.Datacenter(f.datacenter)
		if err != nil {
			return err
		}
		s.Workers = &idraftv1.WorkerRange{First: int64(first), Last: int64(last)}
	}
	if given("horizon") {
		s.Horizon = durationpb.New(f.horizon)
	}
	return nil
}

type workerRange struct{ first, last int64 }

// parseWorkers reads A-B, or a single worker.
func parseWorkers(text string) (workerRange, error) {
	a, b, found := strings.Cut(text, "-")
	if !found {
		b = a
	}
	first, firstErr := parseNumber(a, 0, math.MaxInt64)
	last, lastErr := parseNumber(b, first, math.MaxInt64)
	if cmp.Or(firstErr, lastErr) != nil {
		return workerRange{}, errors.New("must be the lowest and the highest worker, such as 0-511")
	}
	return workerRange{first, last}, nil
}
