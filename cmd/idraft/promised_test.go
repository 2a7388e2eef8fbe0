package main

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/internal/promised"
)

func TestTheCommandLineKeepsItsPromises(t *testing.T) {
	var lines []string
	walk(newRoot(quietProcess()), func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		lines = append(lines, cmd.CommandPath())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			// A line for each fact, so that a flag can gain a shorthand.
			line := cmd.CommandPath() + " --" + flag.Name
			lines = append(lines, line)
			if flag.Shorthand != "" {
				lines = append(lines, line+" -"+flag.Shorthand)
			}
			if name := variable(cmd, flag); name != "" {
				lines = append(lines, line+" $"+name)
			}
		})
	})
	promised.Check(t, "../../api/cli.txt", lines)
}
