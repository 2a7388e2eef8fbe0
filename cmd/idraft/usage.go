package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
)

// usageError is a mistake in the command line that a command finds after it
// has begun.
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

// group makes cmd a mere parent of commands. Left to cobra, it would answer a
// mistyped one with its help and exit code 0.
func group(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	// The flags after a mistyped command are not the mistake to report.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return cmp.Or(mistyped(cmd), err) })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := mistyped(cmd); err != nil {
			return err
		}
		cmd.PrintErrln(cmd.UsageString())
		return usagef("a command is missing")
	}
	return cmd
}

// mistyped reports a word that stands where one of cmd's commands should.
func mistyped(cmd *cobra.Command) error {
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

// sequenceArguments accepts the name of a sequence, and then as arguments does.
func sequenceArguments(more ...string) cobra.PositionalArgs {
	return cobra.MatchAll(
		arguments(append([]string{"NAME"}, more...)...),
		func(_ *cobra.Command, args []string) error { return ids.CheckName(args[0]) },
	)
}

// require refuses to run cmd unless the named flags, or their variables, are set.
func require(cmd *cobra.Command, names ...string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range names {
			if flag := cmd.Flag(name); !flag.Changed {
				return fmt.Errorf("--%s is required (or set %s)", name, variable(cmd, flag))
			}
		}
		return nil
	}
}

// givenFlags returns those of the named flags that are set, or whose variables are.
func givenFlags(cmd *cobra.Command, names ...string) (given []string) {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			given = append(given, "--"+name)
		}
	}
	return given
}

// exclusive refuses more than one of the named flags.
func exclusive(cmd *cobra.Command, names ...string) error {
	if given := givenFlags(cmd, names...); len(given) > 1 {
		return usagef("%s exclude each other: give one", strings.Join(given, " and "))
	}
	return nil
}

// dependent refuses the named flags unless the flag they depend on is set.
func dependent(cmd *cobra.Command, on string, names ...string) error {
	if given := givenFlags(cmd, names...); len(given) > 0 && !cmd.Flags().Changed(on) {
		return usagef("%s needs --%s", given[0], on)
	}
	return nil
}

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

// addCompletion brings cobra's completion command in line with the others.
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

// completeDirectories offers directories as the values of a flag.
func completeDirectories(cmd *cobra.Command, flag string) {
	complete(cmd, flag, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

func complete(cmd *cobra.Command, flag string, offer cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, offer); err != nil {
		panic(err) // the flag is misspelt in the source
	}
}
