package main

import "github.com/spf13/cobra"

func newSequence(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:   "sequence",
		Short: "Create, inspect and change sequences",
		Example: `  idraft sequence create orders
  idraft sequence show orders`,
	},
		newSequenceAdvance(p),
		newSequenceCreate(p),
		newSequenceDelete(p),
		newSequenceList(p),
		newSequenceShow(p),
		newSequenceUpdate(p),
	)
}
