package main

import (
	"errors"
	"log/slog"
	"math"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/budget"
)

// addMemoryBudget adds the flag of the commands that serve callers. It leaves *bytes at 0
// for the default.
func addMemoryBudget(cmd *cobra.Command, bytes *int64) {
	cmd.Flags().Var(budgetSize{bytes}, "memory-budget", "memory for calls in progress (default 96MiB, or less in a small container)")
}

type budgetSize struct{ into *int64 }

func (budgetSize) Type() string { return "SIZE" }

func (s budgetSize) String() string {
	if *s.into == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s.into))
}

func (s budgetSize) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes < budget.MinBytes || bytes > math.MaxInt64/64 {
		return errors.New("must be a size of at least 8MiB, such as 256MiB")
	}
	*s.into = int64(bytes)
	return nil
}

// fitContainer sets the Go runtime's memory limit a little below that of the process's
// control group, unless GOMEMLIMIT is set. The default budget follows that limit.
func fitContainer(log *slog.Logger) {
	if _, err := memlimit.Set(); err != nil {
		log.Debug("found no memory limit", "err", err)
	}
}

// ballastSize is added to the live heap, so that a node with little state does not
// collect garbage hundreds of times a second under load. A higher GOGC would do that
// too, but would also multiply the memory of a node with a large heap.
const ballastSize = 12 << 20

// holdBallast allocates ballastSize bytes that the garbage collector counts as live
// until release is called. They are never written, so they take no physical memory.
func holdBallast() (release func()) {
	floor := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(floor) }
}
