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
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newCluster(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "cluster",
		Short:   "Form a cluster, and manage it as a whole",
		Example: "  idraft cluster init --endpoints 127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420",
	},
		newClusterInit(p),
		newClusterResume(p),
		newClusterClearAlarm(p),
		newClusterOpen(p),
	)
}

// formTimeout leaves time for nodes that are still starting, and for an election.
const formTimeout = 30 * time.Second

func newClusterInit(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --endpoints A,B,C",
		Short: "Form a cluster from empty nodes",
		Long: `Form a cluster from empty nodes, and wait until it serves.

List every node in --endpoints. It is safe to run this again: it finishes an
interrupted attempt, and changes nothing if the nodes already form one cluster.`,
		Example: "  idraft cluster init --endpoints 127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420",
		Args:    arguments(),
	}
	// There is no default endpoint: with one, forgetting the flag would form a cluster
	// of a single node.
	r := addRemoteWith(p, cmd, client.Config{Timeout: formTimeout})
	require(cmd, "endpoints")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), r.config.Timeout)
		defer cancel()
		formed, err := operate.Init(ctx, r.config)
		if err != nil {
			return err
		}
		if formed.Already {
			p.notef("These nodes already are one cluster; nothing changed.")
		} else {
			p.notef("The cluster is formed. Next: idraft sequence create NAME")
		}
		result := struct {
			Cluster string `json:"cluster"`
			Members int    `json:"members"`
			Already bool   `json:"already"`
		}{formed.Cluster, formed.Members, formed.Already}
		return r.print(result, func(t table) {
			t.row("CLUSTER", "MEMBERS")
			t.row(formed.Cluster, formed.Members)
		})
	}
	return cmd
}

// changeTimeout leaves time for an election in the middle of a change.
const changeTimeout = 30 * time.Second

func newMember(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "member",
		Short:   "List, add, remove and replace members, and transfer leadership",
		Example: "  idraft member add 127.0.0.1:7430",
	}, newMemberList(p), newMemberAdd(p), newMemberRemove(p), newMemberReplace(p), newMemberTransfer(p))
}

func addMemberRemote(p *process, cmd *cobra.Command, timeout time.Duration) *remote {
	return addRemoteWith(p, cmd, client.Config{Endpoints: []string{loopback(defaultPort)}, Timeout: timeout})
}

// votersBesides counts the voters that do not have the given name or id.
func votersBesides(status *idraftv1.StatusResponse, name string) (voters int) {
	for _, m := range status.GetMembers() {
		if m.GetVoter() && m.GetMember().GetName() != name && m.GetMember().GetId() != name {
			voters++
		}
	}
	return voters
}

func warnIfEven(p *process, voters int) {
	if voters > 0 && voters%2 == 0 {
		p.notef("Warning: %d voters survive no more failures than %d would. Add or remove one more.", voters, voters-1)
	}
}

func newMemberList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the members, with their ids and addresses",
		Long:    "List the members, with their ids and addresses. It works without a leader.",
		Example: "  idraft member list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := r.status(cmd.Context())
		if err != nil {
			return err
		}
		status := view.NewStatus(answer)
		if len(status.Members) == 0 {
			return fmt.Errorf("node %s is not a member of a cluster: give --endpoints of one that is, or see idraft status", status.Node)
		}
		if status.Problem != "" {
			p.notef("This is the view of %s, which may be out of date: %s", status.Node, status.Problem)
		}
		return r.print(map[string][]view.Member{"members": status.Members}, func(t table) {
			t.row("NAME", "ROLE", "VOTER", "ENDPOINT", "PEER", "ID")
			for _, m := range status.Members {
				t.row(m.Name, m.Role, yesOrNo(m.Voter), m.Endpoint, m.PeerAddress, m.ID)
			}
		})
	}
	return cmd
}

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

Start the node first, with 'idraft serve' on an empty directory. It does not vote
until it has caught up with the leader. If the command is interrupted, run it again
to finish, or run 'idraft member remove' to give up.`,
		Example: "  idraft member add 127.0.0.1:7430 --endpoints 127.0.0.1:7400,127.0.0.1:7410",
		Args:    newNodeArguments(),
	}
	r := addMemberRemote(p, cmd, catchUpTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		endpoint := args[0]
		err := addWithProgress(cmd.Context(), p, r.config, endpoint, func(ctx context.Context) error {
			return operate.AddMember(ctx, r.config, endpoint)
		})
		if err != nil {
			return err
		}
		return r.print(map[string]string{"added": endpoint}, func(table) {})
	}
	return cmd
}

// newNodeArguments accepts the named arguments, followed by the endpoint of a new
// node.
func newNodeArguments(before ...string) cobra.PositionalArgs {
	return cobra.MatchAll(arguments(append(before, "ENDPOINT")...), func(_ *cobra.Command, args []string) error {
		var list []string
		if text := args[len(before)]; (&endpoints{list: &list}).Set(text) != nil || len(list) != 1 {
			return fmt.Errorf("ENDPOINT must be HOST:PORT, where the new node listens for clients, not %q", text)
		}
		return nil
	})
}

// addWithProgress runs add, and meanwhile shows how far the node at endpoint has
// caught up.
func addWithProgress(ctx context.Context, p *process, config client.Config, endpoint string, add func(context.Context) error) error {
	adding, cancel := context.WithTimeout(ctx, config.Timeout)
	var watching sync.WaitGroup
	watching.Go(func() { showCatchUp(adding, p, config, endpoint) })
	err := add(adding)
	cancel()
	watching.Wait()
	if err != nil {
		return err
	}
	p.notef("The node at %s has caught up and votes. If that endpoint is new, give it to your clients.", endpoint)
	config.Timeout = defaultTimeout
	after, _ := operate.StatusAt(ctx, config, endpoint) // only for the warning: the member is added either way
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
		newcomer, err := operate.StatusAt(ctx, config, endpoint)
		if err != nil {
			continue
		}
		answer, _ := operate.Status(ctx, config) // after an error there are no members to show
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

func newMemberReplace(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace NAME ENDPOINT",
		Short: "Replace a member with an empty node",
		Long: `Replace the member with this name or id by the empty node at ENDPOINT.

Use this when a member has lost its machine or its data. The new node may have the
old one's name and addresses. If the command is interrupted, run it again to finish.`,
		Example: "  idraft member replace n3 127.0.0.1:7420 --endpoints 127.0.0.1:7400,127.0.0.1:7410",
		Args:    newNodeArguments("NAME"),
	}
	r := addMemberRemote(p, cmd, catchUpTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, endpoint := args[0], args[1]
		err := addWithProgress(cmd.Context(), p, r.config, endpoint, func(ctx context.Context) error {
			return operate.ReplaceMember(ctx, r.config, name, endpoint)
		})
		if err != nil {
			return err
		}
		p.notef("It has replaced the former %s. If that one still runs elsewhere, stop it.", name)
		return r.print(map[string]string{"added": endpoint, "removed": name}, func(table) {})
	}
	return cmd
}

func newMemberRemove(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a member",
		Long: `Remove the member with this name or id, whether or not it is running.

The cluster refuses if the remaining members would have no quorum. Afterwards, stop
the node and delete its data.`,
		Example: "  idraft member remove n4",
		Args:    arguments("NAME"),
	}
	r := addMemberRemote(p, cmd, changeTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), r.config.Timeout)
		defer cancel()
		name := args[0]
		// Read the status first, because the only listed node may be the one to be removed.
		before, err := r.status(ctx)
		if err != nil {
			return err
		}
		if err := operate.RemoveMember(ctx, r.config, name); err != nil {
			return err
		}
		p.notef("Removed %s. Stop that node, delete its data, and take it out of the endpoints of your clients.", name)
		warnIfEven(p, votersBesides(before, name))
		return r.print(map[string]string{"removed": name}, func(table) {})
	}
	return cmd
}

func newMemberTransfer(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "transfer-leader [NAME]",
		Short: "Make another member the leader",
		Long: `Make the member with this name or id the leader. Without NAME, choose the ready
follower that is most up to date.

Calls pause for a moment but do not fail. A leader that is stopped with SIGTERM
transfers its leadership by itself.`,
		Example: "  idraft member transfer-leader n2",
		Args:    arguments("[NAME]"),
	}
	r := addMemberRemote(p, cmd, changeTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), r.config.Timeout)
		defer cancel()
		var name string
		if len(args) > 0 {
			name = args[0]
		}
		leader, err := operate.TransferLeader(ctx, r.config, name)
		if err != nil {
			return err
		}
		return r.print(map[string]string{"leader": leader}, func(t table) { t.row(leader + " leads") })
	}
	return cmd
}
