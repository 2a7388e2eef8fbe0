package main

import (
	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/release"
)

func newRoot(p *process) *cobra.Command {
	root := group(&cobra.Command{
		Use:   "idraft",
		Short: "Hand out unique IDs from a Raft cluster",
		Long: `Hand out unique IDs from a Raft cluster.

Each command's help names the IDRAFT_ variables that stand in for its flags.
A flag wins over its variable, and an empty variable counts as unset.`,
		Example: `  idraft dev          # a cluster on this machine
  idraft next demo    # an ID from it`,
		Version:           release.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyVariables(p, cmd) },
	},
		newAgent(p),
		newBench(p),
		newCert(p),
		newChaos(p),
		newCluster(p),
		newDecode(p),
		newDev(p),
		newExport(p),
		newImport(p),
		newLookup(p),
		newMember(p),
		newNext(p),
		newRange(p),
		newSequence(p),
		newServe(p),
		newSnapshot(p),
		newStatus(p),
		newToken(p),
		newVersion(p),
	)
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetVersionTemplate("idraft {{.Version}}\n")
	addHelp(root)
	addCompletion(root)
	walk(root, bindVariables)
	return root
}

// walk visits cmd and every command under it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}
