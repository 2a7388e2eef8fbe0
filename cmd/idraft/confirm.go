package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// addConfirmation adds --yes. The function it returns fails unless the user
// agrees to an action, by that flag or at a terminal.
func addConfirmation(p *process, cmd *cobra.Command) func(ctx context.Context, action string) error {
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first; no variable stands in for this")
	setReach(cmd.Flag("yes"), noVariable)

	return func(ctx context.Context, action string) error {
		if *yes {
			return nil
		}
		if !p.terminal {
			return usagef("there is no terminal to ask on: pass --yes to %s", action)
		}
		fmt.Fprintf(p.stderr, "Really %s? [y/N] ", action)
		// A read cannot be cancelled, and Ctrl-C must still end the prompt.
		answers := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(p.stdin).ReadString('\n')
			answers <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case answer := <-answers:
			if answer == "y" || answer == "yes" {
				return nil
			}
		case <-ctx.Done():
			fmt.Fprintln(p.stderr)
		}
		return fmt.Errorf("did not %s: it was not confirmed", action)
	}
}
