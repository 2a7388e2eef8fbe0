package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A scope says which environment variable can set a flag. By default it is the same in
// every command, so that --max-range is always IDRAFT_MAX_RANGE. That suits settings
// that users export once and then forget.
type scope string

const (
	// oneCommand is for a flag that does harm if it applies by accident. Its variable
	// includes the command's name, as IDRAFT_NEXT_KEY does, and using it prints a note.
	oneCommand scope = "one command"
	// noVariable is for a flag that must be typed each time, such as --yes.
	noVariable scope = "no variable"
)

const scopeAnnotation = "idraft.scope"

func setScope(flag *pflag.Flag, s scope) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[scopeAnnotation] = []string{string(s)}
}

func scopeOf(flag *pflag.Flag) scope {
	return scope(strings.Join(flag.Annotations[scopeAnnotation], ""))
}

// variable returns the name of the flag's variable, or "" if it has none.
func variable(cmd *cobra.Command, flag *pflag.Flag) string {
	prefix := cmd.Root().Name()
	switch {
	case scopeOf(flag) == noVariable, flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil:
		return ""
	case scopeOf(flag) == oneCommand:
		prefix = cmd.CommandPath()
	}
	return strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace(prefix + " " + flag.Name))
}

// addVariablesToHelp appends the name of each flag's variable to its usage text.
func addVariablesToHelp(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if name := variable(cmd, flag); name != "" {
			flag.Usage += " [$" + name + "]"
		}
	})
}

// applyVariables sets each flag that was not given from its variable.
func applyVariables(p *process, cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name := variable(cmd, flag)
		if name == "" || flag.Changed || p.getenv(name) == "" {
			return
		}
		value := p.getenv(name)
		if err := flag.Value.Set(value); err != nil {
			errs = append(errs, fmt.Errorf("invalid value %q in %s: %w", value, name, err))
			return
		}
		flag.Changed = true
		if scopeOf(flag) == oneCommand {
			p.notef("Using --%s %q from %s.", flag.Name, value, name)
		}
	})
	return errors.Join(errs...)
}
