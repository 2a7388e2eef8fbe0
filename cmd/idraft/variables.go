package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A reach says which variable stands in for a flag. By default --max-range is
// IDRAFT_MAX_RANGE in every command, which suits settings that users export
// and forget.
type reach string

const (
	// oneCommand is for a flag that does harm when it applies by accident. Its
	// variable names the command, as IDRAFT_NEXT_KEY does, and its use is announced.
	oneCommand reach = "one command"
	// noVariable is for consent, which has to be given each time.
	noVariable reach = "no variable"
)

const reachAnnotation = "idraft.reach"

func setReach(flag *pflag.Flag, r reach) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[reachAnnotation] = []string{string(r)}
}

func reachOf(flag *pflag.Flag) reach {
	return reach(strings.Join(flag.Annotations[reachAnnotation], ""))
}

// variable returns the name of the flag's variable, or "" if it has none.
func variable(cmd *cobra.Command, flag *pflag.Flag) string {
	prefix := cmd.Root().Name()
	switch {
	case reachOf(flag) == noVariable, flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil:
		return ""
	case reachOf(flag) == oneCommand:
		prefix = cmd.CommandPath()
	}
	return strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace(prefix + " " + flag.Name))
}

// bindVariables names each flag's variable in the help of cmd.
func bindVariables(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if name := variable(cmd, flag); name != "" {
			flag.Usage += " [$" + name + "]"
		}
	})
}

// applyVariables sets each flag that was not given from its variable.
func applyVariables(p *process, cmd *cobra.Command) error {
	var faults []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name := variable(cmd, flag)
		if name == "" || flag.Changed || p.getenv(name) == "" {
			return
		}
		value := p.getenv(name)
		if err := flag.Value.Set(value); err != nil {
			faults = append(faults, fmt.Errorf("invalid value %q in %s: %w", value, name, err))
			return
		}
		flag.Changed = true
		if reachOf(flag) == oneCommand {
			p.notef("Using --%s %q from %s.", flag.Name, value, name)
		}
	})
	return errors.Join(faults...)
}
