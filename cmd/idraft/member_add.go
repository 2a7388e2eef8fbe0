package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
)

const (
	// catchUpTimeout leaves time to copy the largest state over a slow link.
	catchUpTimeout = 10 * time.Minute
	catchUpPoll    = time.Second
)

func newMemberAdd(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add ENDPOINT",
		Short: "Add an empty node to the cluster",
		Long: `Add the empty node at ENDPOINT to the cluster at --endpoints.

Start the node first, with idraft serve on an empty directory. It is a learner,
without a vote, until it has caught up. Running this again is safe, and finishes
an attempt that was cut off; idraft member remove gives one up.`,
		Example: "  idraft member add 127.0.0.1:7430 --endpoints 127.0.0.1:7400,127.0.0.1:7410",
		Args:    newcomerArguments(),
	}
	r := addMemberRemote(p, cmd, catchUpTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		endpoint := args[0]
		err := followAdmission(cmd.Context(), p, r.config, endpoint, func(ctx context.Context) error {
			return operate.AddMember(ctx, r.config, endpoint)
		})
		if err != nil {
			return err
		}
		return r.print(map[string]string{"added": endpoint}, func(table) {})
	}
	return cmd
}

// newcomerArguments accepts the named arguments and then one endpoint.
func newcomerArguments(before ...string) cobra.PositionalArgs {
	return cobra.MatchAll(arguments(append(before, "ENDPOINT")...), func(_ *cobra.Command, args []string) error {
		var list []string
		if text := args[len(before)]; (&endpoints{list: &list}).Set(text) != nil || len(list) != 1 {
			return fmt.Errorf("ENDPOINT must be HOST:PORT, where the new node listens for clients, not %q", text)
		}
		return nil
	})
}

// followAdmission runs admit, and meanwhile shows how far the node at endpoint has come.
func followAdmission(ctx context.Context, p *process, config client.Config, endpoint string, admit func(context.Context) error) error {
	admitting, cancel := context.WithTimeout(ctx, config.Timeout)
	var watching sync.WaitGroup
	watching.Go(func() { showCatchUp(admitting, p, config, endpoint) })
	err := admit(admitting)
	cancel()
	watching.Wait()
	if err != nil {
		return err
	}
	p.notef("The node at %s has caught up and votes. If that endpoint is new, give it to your clients.", endpoint)
	config.Timeout = defaultTimeout
	after, _ := statusAt(ctx, config, endpoint) // the change is made, whether or not this answers
	warnIfEven(p, votersBesides(after, ""))
	return nil
}

func showCatchUp(ctx context.Context, p *process, config client.Config, endpoint string) {
	line := progressLine{p: p}
	defer line.clear()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(catchUpPoll):
		}
		newcomer, err := statusAt(ctx, config, endpoint)
		if err != nil {
			continue
		}
		answer, _ := bestStatus(ctx, config) // without one there is nothing to show
		for _, m := range view.NewStatus(answer).Members {
			switch {
			case m.ID != newcomer.GetSelf().GetId():
			case m.Role == "unreachable":
				line.show("Waiting for the members to reach %s at its peer address, %s", m.Name, m.PeerAddress)
			default:
				line.show("%s is a %s, %d entries behind", m.Name, m.Role, m.Lag)
			}
		}
	}
}
