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
	})
	section(root, "Run", newDev(p), newServe(p), newAgent(p))
	section(root, "Use IDs", newSequence(p), newNext(p), newRange(p), newLookup(p), newDecode(p))
	section(root, "Operate", newStatus(p), newCluster(p), newMember(p), newSnapshot(p), newCert(p), newToken(p))
	section(root, "Move in and out", newImport(p), newExport(p))
	section(root, "Test", newChaos(p), newBench(p))
	root.AddCommand(newVersion(p))
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetVersionTemplate("idraft {{.Version}}\n")
	addHelp(root)
	addCompletion(root)
	walk(root, bindVariables)
	return root
}

// section adds commands that the help lists under one title.
func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// walk visits cmd and every command under it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}
