package main

import "github.com/spf13/cobra"

// addHelp keeps cobra's help, but not as the answer to an unknown command.
func addHelp(root *cobra.Command) {
	show := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		// A help function cannot fail, so run reports the mistake.
		if mistyped(cmd) == nil {
			show(cmd, args)
		}
	})

	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  idraft help sequence create"
	help.RunE = func(_ *cobra.Command, args []string) error {
		topic, rest, err := root.Find(args)
		if err != nil {
			return usageError{err}
		}
		if len(rest) > 0 {
			return unknownCommand(topic, rest[0])
		}
		topic.InitDefaultHelpFlag()
		return topic.Help()
	}
}
