package main

import "github.com/spf13/cobra"

func newCluster(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "cluster",
		Short:   "Form a cluster",
		Example: "  idraft cluster init --endpoints 127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420",
	}, newClusterInit(p))
}
