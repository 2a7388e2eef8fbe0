package main

import "github.com/spf13/cobra"

func newSnapshot(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:   "snapshot",
		Short: "Back up and restore",
		Example: `  idraft snapshot save idraft.backup
  idraft snapshot inspect idraft.backup`,
	}, newSnapshotSave(p), newSnapshotInspect(p), newSnapshotRestore(p), newSnapshotLiftGuard(p))
}
