package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
)

// formTimeout leaves time for nodes that are still starting, and for an election.
const formTimeout = 30 * time.Second

func newClusterInit(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --endpoints A,B,C",
		Short: "Form a cluster from empty nodes",
		Long: `Form a cluster from empty nodes, and wait until it serves.

List every node. Running it again is safe: it finishes an attempt that was cut
off, and changes nothing if the nodes already are one cluster.`,
		Example: "  idraft cluster init --endpoints 127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420",
		Args:    arguments(),
	}
	// With a default endpoint, a forgotten flag would form a cluster of one.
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
