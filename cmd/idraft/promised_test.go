package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/internal/promised"
)

func TestTheCommandLineKeepsItsPromises(t *testing.T) {
	var lines []string
	walk(newRoot(quietProcess()), func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			words := []string{cmd.CommandPath(), "--" + flag.Name}
			if flag.Shorthand != "" {
				words = append(words, "-"+flag.Shorthand)
			}
			if name := variable(cmd, flag); name != "" {
				words = append(words, "$"+name)
			}
			lines = append(lines, strings.Join(words, " "))
		})
	})
	promised.Check(t, "../../api/cli.txt", lines)
}
