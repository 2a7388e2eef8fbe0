package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// This file holds the flags for the attributes of a sequence's definition. A new
// attribute needs a call of add, which declares its flag and its field in the message,
// and a row in sequence_table.go. Put the call in addChangeable if update may change
// the attribute, and otherwise in addCreateFlags.

// definitionFlags are the flags of sequence create or update. Each flag stores its
// value in the message when it is set, so the message holds only what the user gave.
// The cluster fills in the rest, and the defaults here only appear in the help.
type definitionFlags struct {
	cmd     *cobra.Command
	message *idraftv1.Definition
	// snowflake joins the message only if the sequence is a Snowflake sequence.
	snowflake *idraftv1.Snowflake
	// The layout and the datacenter cannot be stored as they are set: the layout takes
	// three flags, and the workers of a datacenter depend on the layout.
	layout     *layoutFlags
	datacenter int64
}

// add declares the flag of an attribute. store runs each time that value is set.
func (f *definitionFlags) add(name string, value pflag.Value, usage string, store func()) *pflag.Flag {
	return f.cmd.Flags().VarPF(storing{value, store}, name, "", usage)
}

// addFeature is add for a setting of series, formats, ledgers or shards. Its variable names the
// command, so that an IDRAFT_FORMAT or IDRAFT_ZONE that is meant for something else shapes no sequence.
func (f *definitionFlags) addFeature(name string, value pflag.Value, usage string, store func()) *pflag.Flag {
	flag := f.add(name, value, usage, store)
	setScope(flag, oneCommand)
	return flag
}

// storing is a flag value that calls store after it is set.
type storing struct {
	pflag.Value
	store func()
}

func (s storing) Set(text string) error {
	defer s.store()
	return s.Value.Set(text)
}

// addChangeable adds the attributes that both create and update take.
func addChangeable(cmd *cobra.Command) *definitionFlags {
	m, s := &idraftv1.Definition{}, &idraftv1.Snowflake{}
	f := &definitionFlags{cmd: cmd, message: m, snowflake: s}
	d, horizon := ids.DefineCounter(""), ids.DefineSnowflake("", ids.Layout{}).Snowflake.Horizon
	var workers workerRange
	keepPeriods, maxSeries, maxLedgerRows := int64(ids.DefaultKeepPeriods), int64(ids.DefaultMaxSeries), int64(ids.DefaultMaxLedgerRows)

	f.add("max", number(&d.Max, 0), "the highest ID that may be issued",
		func() { m.Max = &d.Max })
	f.add("range-size", number(&d.RangeSize, 1), "how many IDs a range has when the caller gives no count",
		func() { m.RangeSize = &d.RangeSize })
	f.add("max-range", number(&d.MaxRange, 1), "the most IDs that one request may take",
		func() { m.MaxRange = &d.MaxRange })
	f.add("key-retention", duration(&d.KeyRetention), "how long a gapless sequence remembers a request key",
		func() { m.KeyRetention = durationpb.New(d.KeyRetention) })
	f.add("description", parsed[string]{&d.Description, "TEXT", parseDescription}, "a note on what the sequence is for",
		func() { m.Description = &d.Description })
	f.add("workers", parsed[workerRange]{&workers, "A-B", parseWorkers}, "the Snowflake worker numbers that clients may lease",
		func() { s.Workers = &idraftv1.WorkerRange{First: workers.first, Last: workers.last} }).DefValue = ""
	f.add("horizon", duration(&horizon), "the longest Snowflake lease, and so the longest outage that a client can work through",
		func() { s.Horizon = durationpb.New(horizon) })
	f.addFeature("keep-periods", numberIn(&keepPeriods, 1, math.MaxInt32), "how many past periods of a sequence that resets stay open",
		func() { m.KeepPeriods = new(int32(keepPeriods)) })
	f.addFeature("max-series", number(&maxSeries, 1), "how many scopes a scoped sequence may have in one period",
		func() { m.MaxSeries = &maxSeries })
	f.addFeature("max-ledger-rows", number(&maxLedgerRows, 1), "how many rows the ledger may hold; when it is full, new numbers are refused",
		func() { m.MaxLedgerRows = &maxLedgerRows })
	cmd.Flags().Var(number(&f.datacenter, 0), "datacenter", "lease only the Snowflake workers of datacenter `N`")
	return f
}

// addCounting adds the attributes that say how a counter counts. They never change.
func (f *definitionFlags) addCounting() []*pflag.Flag {
	m, d := f.message, ids.DefineCounter("")
	defer completeModes(f.cmd)
	return []*pflag.Flag{
		f.add("mode", mode(&d.Mode), "what the sequence guarantees (see Modes above); it never changes",
			func() { m.Mode = idraftv1.NewMode(d.Mode) }),
		f.add("start", number(&d.Start, 0), "the first ID; it never changes",
			func() { m.Start = &d.Start }),
		f.add("increment", number(&d.Increment, 1), "the step between IDs; it never changes",
			func() { m.Increment = &d.Increment }),
	}
}

// addFixedFeatures adds the settings of series, formats, ledgers and shards that never change.
func (f *definitionFlags) addFixedFeatures() []*pflag.Flag {
	m, d := f.message, ids.Definition{Zone: ids.DefaultZone}
	defer completeWords(f.cmd, "reset", "daily", "monthly", "yearly")
	return []*pflag.Flag{
		f.addFeature("reset", parsed[ids.Reset]{&d.Reset, "daily|monthly|yearly", ids.ParseReset}, "start again in each period; it never changes",
			func() { m.Reset_ = idraftv1.NewReset(d.Reset) }),
		f.addFeature("zone", nonEmptyText(&d.Zone), "the time `ZONE` in which periods begin, such as Asia/Shanghai; it never changes",
			func() { m.Zone = &d.Zone }),
		asSwitch(f.addFeature("scoped", boolean(&d.Scoped), "count apart for each scope that callers name, such as a tenant; it never changes",
			func() { m.Scoped = &d.Scoped })),
		f.addFeature("format", nonEmptyText(&d.TextFormat), "how a number becomes an ID (see Formats above); it never changes",
			func() { m.Format = &d.TextFormat }),
		asSwitch(f.addFeature("ledger", boolean(&d.Ledger), "record each number of a gapless sequence; it never changes",
			func() { m.Ledger = &d.Ledger })),
		f.addFeature("shards", number(&d.Shards, 1), "let callers choose each ID's remainder modulo `N`; it never changes",
			func() { m.Shards = &d.Shards }),
	}
}

// addCreateFlags adds every attribute to sequence create. It leaves most bounds for
// ids.Definition to check.
func addCreateFlags(cmd *cobra.Command) *definitionFlags {
	f := addChangeable(cmd)
	f.addCounting()
	f.addFixedFeatures()
	f.layout = addLayout(cmd)
	m, s, d := f.message, f.snowflake, ids.DefineSnowflake("", ids.Layout{})
	var width, bits, digits int64
	var uuid string

	f.add("prefix", parsed[string]{&d.Prefix, "TEXT", func(text string) (string, error) { return text, nil }},
		"text to put before each ID; it never changes",
		func() { m.Prefix = &d.Prefix })
	f.add("width", numberIn(&width, 0, math.MaxInt32), "pad each ID with zeros to this many digits; it never changes",
		func() { m.Width = new(int32(width)) })
	f.add("scramble-bits", numberIn(&bits, 0, math.MaxInt32), "issue the IDs from 1 to 2^`N`-1 in a secret order; N is 4 to 63",
		func() { m.Kind = &idraftv1.Definition_ScrambleBits{ScrambleBits: int32(bits)} })
	f.add("scramble-digits", numberIn(&digits, 0, math.MaxInt32), "issue the IDs of exactly `N` digits in a secret order; N is 1 to 18",
		func() { m.Kind = &idraftv1.Definition_ScrambleDigits{ScrambleDigits: int32(digits)} })
	f.add("uuid", choice(&uuid, "v4", "v7"), "issue UUIDs: v4 is random, and v7 begins with a timestamp",
		func() {
			m.Kind = &idraftv1.Definition_UuidVersion{UuidVersion: map[string]int32{"v4": 4, "v7": 7}[uuid]}
		})
	completeWords(cmd, "uuid", "v4", "v7")

	s.ClockPolicy = idraftv1.NewClockPolicy(d.Snowflake.ClockPolicy)
	f.add("clock-policy", parsed[ids.ClockPolicy]{&d.Snowflake.ClockPolicy, "steady|wait|bits", ids.ParseClockPolicy},
		"what a Snowflake generator does when its clock steps back",
		func() { s.ClockPolicy = idraftv1.NewClockPolicy(d.Snowflake.ClockPolicy) })
	completeWords(cmd, "clock-policy", "steady", "wait", "bits")
	f.add("max-wait", durationOrZero(&d.Snowflake.MaxWait), "with --clock-policy wait, how long to wait for the clock; 0 fails at once",
		func() { s.MaxWait = durationpb.New(d.Snowflake.MaxWait) })
	return f
}

// addUpdateFlags adds the attributes of sequence update. Call it before adding any
// other flag to cmd, since it adjusts every flag that cmd has.
func addUpdateFlags(cmd *cobra.Command) *definitionFlags {
	f := addChangeable(cmd)
	// These are accepted only so that the cluster can explain why they never change.
	for _, flag := range slices.Concat(f.addCounting(), f.addFixedFeatures()) {
		flag.Hidden = true
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.DefValue = "" // an update has no defaults to show
		// An IDRAFT_MAX that was exported for create must not change this sequence.
		setScope(flag, oneCommand)
	})
	return f
}

// forCreate returns the definition of a new sequence.
func (f *definitionFlags) forCreate(ctx context.Context, c *client.Client, name string) (*idraftv1.Definition, error) {
	f.message.Name = name
	if err := f.storeKind(); err != nil {
		return nil, usageError{err}
	}
	d, err := f.message.AsDefinition()
	if err != nil {
		return nil, usageError{err}
	}
	return f.message, operate.CheckUnderstood(ctx, admin(c), d)
}

// storeKind checks the flags that choose a kind, and completes the message for Snowflake.
func (f *definitionFlags) storeKind() error {
	if err := cmp.Or(
		exclusive(f.cmd, "scramble-bits", "scramble-digits", "snowflake", "uuid"),
		dependsOn(f.cmd, "snowflake", "epoch", "tick", "workers", "datacenter", "horizon", "clock-policy", "max-wait"),
	); err != nil || !f.cmd.Flags().Changed("snowflake") {
		return err
	}
	layout, err := f.layout.layout()
	if err != nil {
		return err
	}
	s := f.snowflake
	if s.MaxWait != nil && s.ClockPolicy != idraftv1.NewClockPolicy(ids.ClockWait) {
		return errors.New("--max-wait needs --clock-policy wait")
	}
	s.Layout, s.Tick, s.Epoch = layout.Fields(), durationpb.New(layout.Tick()), timestamppb.New(layout.Epoch())
	return f.storeSnowflake(layout)
}

// forUpdate returns the changes to a sequence.
func (f *definitionFlags) forUpdate(ctx context.Context, c *client.Client, name string) (*idraftv1.Definition, error) {
	changesSnowflake := proto.Size(f.snowflake) > 0 || f.cmd.Flags().Changed("datacenter")
	if proto.Size(f.message) == 0 && !changesSnowflake {
		return nil, usagef("nothing to change: give a field, such as --max, --range-size or --description")
	}
	d, err := definitionOf(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if changesSnowflake {
		if d.Kind != ids.Snowflake {
			return nil, fmt.Errorf("%q is a %v sequence: only Snowflake sequences have workers and a horizon", name, d.Kind)
		}
		if err := f.storeSnowflake(d.Snowflake.Layout); err != nil {
			return nil, usageError{err}
		}
	}
	f.message.Name = name
	d, _ = f.message.Overlay(d) // the cluster explains a change that is not valid
	return f.message, operate.CheckUnderstood(ctx, admin(c), d)
}

// storeSnowflake puts the Snowflake attributes into the message. It needs the layout
// to turn --datacenter into a range of workers.
func (f *definitionFlags) storeSnowflake(layout ids.Layout) error {
	if err := exclusive(f.cmd, "workers", "datacenter"); err != nil {
		return err
	}
	if f.cmd.Flags().Changed("datacenter") {
		first, last, err := layout.Datacenter(f.datacenter)
		if err != nil {
			return err
		}
		f.snowflake.Workers = &idraftv1.WorkerRange{First: int64(first), Last: int64(last)}
	}
	f.message.Kind = &idraftv1.Definition_Snowflake{Snowflake: f.snowflake}
	return nil
}

// mode is a flag value for the mode of a sequence. Import and bench take one too.
func mode(into *ids.Mode) pflag.Value {
	return parsed[ids.Mode]{into, "unique|ordered|gapless", ids.ParseMode}
}

func completeModes(cmd *cobra.Command) { completeWords(cmd, "mode", "unique", "ordered", "gapless") }

// parseDescription checks a description as the cluster would. Invalid UTF-8 has to be
// caught here, because a protobuf message cannot carry it to the cluster.
func parseDescription(text string) (string, error) {
	d := ids.DefineCounter("any")
	d.Description = text
	return text, d.Validate()
}

type workerRange struct{ first, last int64 }

// parseWorkers reads A-B, or a single worker.
func parseWorkers(text string) (workerRange, error) {
	a, b, found := strings.Cut(text, "-")
	if !found {
		b = a
	}
	first, firstErr := parseNumber(a, 0, math.MaxInt64)
	last, lastErr := parseNumber(b, first, math.MaxInt64)
	if cmp.Or(firstErr, lastErr) != nil {
		return workerRange{}, errors.New("must be the lowest and the highest worker, such as 0-511")
	}
	return workerRange{first, last}, nil
}

// layoutFlags describe a Snowflake layout, for create and decode.
type layoutFlags struct {
	name  string
	tick  time.Duration
	epoch time.Time
}

func addLayout(cmd *cobra.Command) *layoutFlags {
	f, flags := &layoutFlags{}, cmd.Flags()
	flags.StringVar(&f.name, "snowflake", "", "a Snowflake `LAYOUT`: twitter, discord, sonyflake, baidu, js53, or a list of fields")
	completeWords(cmd, "snowflake", "twitter", "discord", "sonyflake", "baidu", "js53")
	flags.VarPF(duration(&f.tick), "tick", "", "the unit of the time field (default: the named layout's, or 1ms)").DefValue = ""
	flags.VarPF(parsed[time.Time]{&f.epoch, "TIME", parseEpoch}, "epoch", "",
		"the time at which the time field is 0: RFC 3339, a date or Unix milliseconds (default: the named layout's, or 2025-01-01)").DefValue = ""
	return f
}

func (f *layoutFlags) layout() (ids.Layout, error) { return ids.NewLayout(f.name, f.tick, f.epoch) }

// minEpochMillis is in 1973 as Unix milliseconds, and in the year 5138 as Unix
// seconds. A positive number below it was almost certainly meant as seconds.
const minEpochMillis = 100_000_000_000

// parseEpoch refuses a value that may be in the wrong unit, because a sequence's epoch
// cannot be corrected later.
func parseEpoch(text string) (time.Time, error) {
	epoch, err := time.Parse(time.RFC3339, text)
	if err != nil {
		epoch, err = time.Parse(time.DateOnly, text)
	}
	if err != nil {
		millis, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err != nil:
			return epoch, errors.New("must be a time (2025-01-01T00:00:00Z), a date in UTC (2025-01-01) or Unix milliseconds")
		case 0 < millis && millis < minEpochMillis:
			return epoch, errors.New("looks like Unix seconds: give milliseconds (" + text + "000), or a date such as 2025-01-01")
		}
		epoch = time.UnixMilli(millis)
	}
	if epoch.Before(time.Unix(0, 0)) {
		return epoch, errors.New("must not be before 1970")
	}
	return epoch, nil
}
