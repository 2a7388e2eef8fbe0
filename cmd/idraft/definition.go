package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/attribute"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// definitionFlags are a command's flags for the attributes in [attribute.All].
type definitionFlags struct {
	cmd   *cobra.Command
	draft *attribute.Draft
}

func newDefinitionFlags(cmd *cobra.Command) definitionFlags {
	return definitionFlags{cmd, &attribute.Draft{Dashes: "--"}}
}

// attributeValue is a flag value that is stored in a draft. Its default only appears in the help.
type attributeValue struct {
	attribute attribute.Attribute
	draft     *attribute.Draft
}

func (v attributeValue) Type() string          { return v.attribute.Type }
func (v attributeValue) String() string        { return v.attribute.Default() }
func (v attributeValue) Set(text string) error { return v.draft.Set(v.attribute, text) }

func (f definitionFlags) add(a attribute.Attribute) *pflag.Flag {
	flag := f.cmd.Flags().VarPF(attributeValue{a, f.draft}, a.Name, "", a.Usage)
	if a.Type == attribute.BoolType {
		flag.NoOptDefVal, flag.DefValue = "true", ""
	}
	if a.Is(attribute.Feature) {
		// An IDRAFT_FORMAT or IDRAFT_ZONE that is meant for something else must shape no sequence.
		setScope(flag, oneCommand)
	}
	if a.Words != nil {
		completeWords(f.cmd, a.Name, a.Words...)
	}
	return flag
}

func addCreateFlags(cmd *cobra.Command) definitionFlags {
	f := newDefinitionFlags(cmd)
	for _, a := range attribute.All {
		f.add(a)
	}
	return f
}

func addUpdateFlags(cmd *cobra.Command) definitionFlags {
	f := newDefinitionFlags(cmd)
	for _, a := range attribute.All {
		// Some fixed attributes are accepted only so that the cluster can explain why they never change.
		if a.Is(attribute.Changeable|attribute.Feature) || slices.Contains([]string{"mode", "start", "increment"}, a.Name) {
			flag := f.add(a)
			flag.Hidden = !a.Is(attribute.Changeable)
			flag.DefValue = "" // an update has no defaults to show
			// An IDRAFT_MAX that was exported for create must not change this sequence.
			setScope(flag, oneCommand)
		}
	}
	return f
}

// addLayout adds the flags that describe a Snowflake layout.
func addLayout(cmd *cobra.Command) *attribute.Draft {
	f := newDefinitionFlags(cmd)
	for _, name := range []string{"snowflake", "tick", "epoch"} {
		a, _ := attribute.Named(name)
		f.add(a)
	}
	return f.draft
}

// forCreate returns the definition of a new sequence.
func (f definitionFlags) forCreate(ctx context.Context, c *client.Client, name string) (*idraftv1.Definition, error) {
	message, d, err := f.draft.ForCreate(name)
	if err != nil {
		return nil, usageError{err}
	}
	return message, operate.CheckUnderstood(ctx, admin(c), d)
}

// forUpdate returns the changes to a sequence.
func (f definitionFlags) forUpdate(ctx context.Context, c *client.Client, name string) (*idraftv1.Definition, error) {
	if f.draft.Empty() {
		return nil, usagef("nothing to change: give a field, such as --max, --range-size or --description")
	}
	d, err := definitionOf(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if f.draft.ChangesSnowflake() && d.Kind != ids.Snowflake {
		return nil, fmt.Errorf("%q is a %v sequence: only Snowflake sequences have workers and a horizon", name, d.Kind)
	}
	message, err := f.draft.ForUpdate(d)
	if err != nil {
		return nil, usageError{err}
	}
	d, _ = message.Overlay(d) // the cluster explains a change that is not valid
	return message, operate.CheckUnderstood(ctx, admin(c), d)
}
