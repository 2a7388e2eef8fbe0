package main

import (
	"cmp"
	"math"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// kindFlags choose the kind of a new sequence and the text form of its IDs.
type kindFlags struct {
	cmd                 *cobra.Command
	prefix, uuid        string
	width, bits, digits int64
	layout              *layoutFlags
	leasing             *leasingFlags
	policy              ids.ClockPolicy
	maxWait             time.Duration
}

// addKind adds the flags. Their bounds are left to the definition to check.
func addKind(cmd *cobra.Command) *kindFlags {
	defaults := ids.DefineSnowflake("", ids.Layout{}).Snowflake
	f := &kindFlags{cmd: cmd, layout: addLayout(cmd), leasing: addLeasing(cmd, defaults.Horizon), maxWait: defaults.MaxWait}
	flags := cmd.Flags()
	flags.StringVar(&f.prefix, "prefix", "", "`TEXT` that leads each ID; it never changes")
	flags.Var(numberIn(&f.width, 0, math.MaxInt32), "width", "pad each ID with zeros to this many digits; it never changes")
	flags.Var(numberIn(&f.bits, 0, math.MaxInt32), "scramble-bits", "issue the IDs from 1 to 2^`N`-1 in a secret order; 4 to 63")
	flags.Var(numberIn(&f.digits, 0, math.MaxInt32), "scramble-digits", "issue the IDs of exactly `N` digits in a secret order; 1 to 18")
	addChoice(cmd, &f.uuid, "uuid", "", "issue UUIDs: v4 is random, and v7 begins with its time", "v4", "v7")
	flags.Var(parsed[ids.ClockPolicy]{&f.policy, "steady|wait|bits", ids.ParseClockPolicy}, "clock-policy", "what a Snowflake generator does when its clock steps back")
	completeWords(cmd, "clock-policy", "steady", "wait", "bits")
	flags.Var(durationOrZero(&f.maxWait), "max-wait", "the longest wait of the clock policy wait; 0 fails at once")
	return f
}

// apply sets the given fields in d.
func (f *kindFlags) apply(d *idraftv1.Definition) error {
	if err := cmp.Or(
		exclusive(f.cmd, "scramble-bits", "scramble-digits", "snowflake", "uuid"),
		dependent(f.cmd, "snowflake", "epoch", "tick", "workers", "datacenter", "horizon", "clock-policy", "max-wait"),
	); err != nil {
		return err
	}
	given := f.cmd.Flags().Changed
	d.Prefix, d.Width = optional(f.prefix, given("prefix")), optional(int32(f.width), given("width"))
	switch {
	case given("scramble-bits"):
		d.Kind = &idraftv1.Definition_ScrambleBits{ScrambleBits: int32(f.bits)}
	case given("scramble-digits"):
		d.Kind = &idraftv1.Definition_ScrambleDigits{ScrambleDigits: int32(f.digits)}
	case given("uuid"):
		d.Kind = &idraftv1.Definition_UuidVersion{UuidVersion: map[string]int32{"v4": 4, "v7": 7}[f.uuid]}
	case given("snowflake"):
		snowflake, err := f.snowflake()
		if err != nil {
			return err
		}
		d.Kind = &idraftv1.Definition_Snowflake{Snowflake: snowflake}
	}
	return nil
}

func (f *kindFlags) snowflake() (*idraftv1.Snowflake, error) {
	layout, err := f.layout.layout()
	if err != nil {
		return nil, err
	}
	s := &idraftv1.Snowflake{
		Layout:      layout.Fields(),
		Tick:        durationpb.New(layout.Tick()),
		Epoch:       timestamppb.New(layout.Epoch()),
		ClockPolicy: idraftv1.NewClockPolicy(f.policy),
	}
	if f.cmd.Flags().Changed("max-wait") {
		if f.policy != ids.ClockWait {
			return nil, usagef("--max-wait needs --clock-policy wait")
		}
		s.MaxWait = durationpb.New(f.maxWait)
	}
	return s, f.leasing.apply(s, layout)
}
