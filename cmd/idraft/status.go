package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// statusGrace is how long an answer from a node that cannot serve waits for a
// better one. Without a bound, one dead endpoint would cost the whole timeout.
const statusGrace = 2 * time.Second

func newStatus(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the health of the cluster",
		Long: `Show the members of the cluster, as one of the listed nodes sees them, and how
many more failures it can take.

It needs no leader, and succeeds if any node answers. A node that can serve is
preferred, then any member, then an empty node.

LAG is how many log entries a member is behind the one that has applied most.
COMMANDS is the newest command version that its release understands.
CLOCK is how far a member's clock is ahead of the median of the voters' clocks.`,
		Example: "  idraft status --endpoints 127.0.0.1:7400,127.0.0.1:7410 -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := bestStatus(cmd.Context(), r.config)
		if err != nil {
			return err
		}
		status := view.NewStatus(answer)
		return r.print(status, func(t table) { statusTable(t, status) })
	}
	return cmd
}

// bestStatus asks all endpoints at once and returns the most telling answer.
func bestStatus(ctx context.Context, config client.Config) (*idraftv1.StatusResponse, error) {
	type answer struct {
		status *idraftv1.StatusResponse
		err    error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, len(config.Endpoints))
	for _, endpoint := range config.Endpoints {
		asking.Go(func() {
			status, err := statusAt(ctx, config, endpoint)
			answers <- answer{status, err}
		})
	}

	var best *idraftv1.StatusResponse
	var faults []error
	var grace <-chan time.Time
	for range config.Endpoints {
		select {
		case <-grace:
			return best, nil
		case a := <-answers:
			switch {
			case a.err != nil:
				if !slices.ContainsFunc(faults, func(said error) bool { return said.Error() == a.err.Error() }) {
					faults = append(faults, a.err)
				}
			case a.status.GetCluster() != "" && a.status.GetProblem() == "":
				return a.status, nil
			case best.GetCluster() == "":
				best, grace = a.status, time.After(statusGrace)
			}
		}
	}
	if best == nil {
		return nil, errors.Join(faults...)
	}
	return best, nil
}

func statusAt(ctx context.Context, config client.Config, endpoint string) (*idraftv1.StatusResponse, error) {
	config.Endpoints, config.PinEndpoints = []string{endpoint}, true
	c, err := client.New(config)
	if err != nil {
		return nil, usageError{err}
	}
	defer c.Close()
	return admin(c).Status(ctx, &idraftv1.StatusRequest{})
}
