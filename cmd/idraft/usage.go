package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
)

// usageError is a mistake in the command line that a command finds in its RunE. It
// gives exit code 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// invalidAsUsage makes an [ids.ErrInvalid] a usage error. It is for calls that can
// find nothing invalid but a configuration that was built from flags.
func invalidAsUsage(err error) error {
	if errors.Is(err, ids.ErrInvalid) {
		return usageError{err}
	}
	return err
}

// group makes cmd a parent of the given commands that does nothing itself. It reports
// an unknown subcommand as a usage error, where cobra would print the help and exit
// with 0.
func group(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	// A mistyped command makes its flags unknown too. Report the command, not the flags.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return cmp.Or(checkSubcommand(cmd), err) })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkSubcommand(cmd); err != nil {
			return err
		}
		cmd.PrintErrln(cmd.UsageString())
		return usagef("a command is missing")
	}
	return cmd
}

// checkSubcommand returns an error if cmd has subcommands and was given an argument,
// which must then be a mistyped subcommand.
func checkSubcommand(cmd *cobra.Command) error {
	if !cmd.HasSubCommands() || cmd.Flags().NArg() == 0 {
		return nil
	}
	return unknownCommand(cmd, cmd.Flags().Arg(0))
}

func unknownCommand(parent *cobra.Command, name string) error {
	if similar := parent.SuggestionsFor(name); len(similar) > 0 {
		return usagef("unknown command %q: did you mean %s?", name, strings.Join(similar, " or "))
	}
	return usagef("unknown command %q", name)
}

// arguments accepts the named arguments. Those in brackets are optional.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing", names[len(args)])
		}
		return nil
	}
}

// sequenceArguments accepts a valid sequence name, followed by the arguments named in
// more.
func sequenceArguments(more ...string) cobra.PositionalArgs {
	return cobra.MatchAll(
		arguments(append([]string{"NAME"}, more...)...),
		func(_ *cobra.Command, args []string) error { return ids.CheckName(args[0]) },
	)
}

// addHelp changes cobra's help so that asking for help on an unknown command is a
// usage error.
func addHelp(root *cobra.Command) {
	show := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		// A help function cannot return an error, so print nothing here. run reports
		// the unknown command.
		if checkSubcommand(cmd) == nil {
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

// addCompletion adds cobra's completion command, and gives it the examples and the
// usage errors that every other command has.
func addCompletion(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	examples := map[string]string{
		"bash":       "  source <(idraft completion bash)",
		"fish":       "  idraft completion fish | source",
		"powershell": "  idraft completion powershell | Out-String | Invoke-Expression",
		"zsh":        "  source <(idraft completion zsh)",
	}
	group(completion).Example = examples["bash"]
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
	}
}

// completeWords offers words as the values of a flag.
func completeWords(cmd *cobra.Command, flag string, words ...string) {
	complete(cmd, flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// completeFiles offers files as the values of a flag.
func completeFiles(cmd *cobra.Command, flag string) {
	complete(cmd, flag, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
}

// completeDirectories offers directories as the values of a flag.
func completeDirectories(cmd *cobra.Command, flag string) {
	complete(cmd, flag, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

func complete(cmd *cobra.Command, flag string, offer cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, offer); err != nil {
		panic(err) // the flag is misspelt in the source
	}
}
