// Package attribute lists the attributes of a sequence as users write them: as the flags of
// `sequence create` and `sequence update`, and as the keys of a file for `apply`. A [Draft]
// collects their values into a message for the cluster.
package attribute

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Attribute is one setting of a sequence.
type Attribute struct {
	Name  string
	Usage string
	// Type names its values in the help, and Words are those to offer for completion.
	Type  string
	Words []string

	traits Trait
	store  func(*Draft, string) error
	show   func(ids.Definition) string
}

// A Trait is true of some attributes.
type Trait uint8

const (
	// Changeable is for an attribute that an update may change.
	Changeable Trait = 1 << iota
	// Feature is for a setting of series, formats, ledgers or shards.
	Feature
	// ByLayout is for an attribute whose default depends on the Snowflake layout.
	ByLayout

	fixed Trait = 0
)

// All has every attribute. A new one takes one call of define, with the functions that put its
// value into a draft and take it from a definition. Most bounds are left to [ids.Definition].
var All = []Attribute{
	define("snowflake", fixed, layoutName, "a Snowflake `LAYOUT`: twitter, discord, sonyflake, baidu, js53, or a list of fields",
		func(d *Draft, v string) { d.Layout.Name = v },
		func(d ids.Definition) string { return d.Snowflake.Layout.Fields() }),
	define("scramble-bits", fixed, number[int32](0), "issue the IDs from 1 to 2^`N`-1 in a secret order; N is 4 to 63",
		func(d *Draft, v int32) { d.message.Kind = &idraftv1.Definition_ScrambleBits{ScrambleBits: v} },
		func(d ids.Definition) int32 { return int32(d.ScrambleBits) }),
	define("scramble-digits", fixed, number[int32](0), "issue the IDs of exactly `N` digits in a secret order; N is 1 to 18",
		func(d *Draft, v int32) { d.message.Kind = &idraftv1.Definition_ScrambleDigits{ScrambleDigits: v} },
		func(d ids.Definition) int32 { return int32(d.ScrambleDigits) }),
	define("uuid", fixed, words(parseUUID, "v4", "v7"), "issue UUIDs: v4 is random, and v7 begins with a timestamp",
		func(d *Draft, v uuidVersion) {
			d.message.Kind = &idraftv1.Definition_UuidVersion{UuidVersion: int32(v)}
		},
		func(d ids.Definition) uuidVersion { return uuidVersion(d.UUIDVersion) }),

	define("mode", fixed, words(ids.ParseMode, "unique", "ordered", "gapless"), "what the sequence guarantees (see Modes above); it never changes",
		func(d *Draft, v ids.Mode) { d.message.Mode = idraftv1.NewMode(v) },
		func(d ids.Definition) ids.Mode { return d.Mode }),
	define("start", fixed, number[int64](0), "the first ID; it never changes",
		func(d *Draft, v int64) { d.message.Start = &v },
		func(d ids.Definition) int64 { return d.Start }),
	define("increment", fixed, number[int64](1), "the step between IDs; it never changes",
		func(d *Draft, v int64) { d.message.Increment = &v },
		func(d ids.Definition) int64 { return d.Increment }),
	define("prefix", fixed, anyText, "text to put before each ID; it never changes",
		func(d *Draft, v string) { d.message.Prefix = &v },
		func(d ids.Definition) string { return d.Prefix }),
	define("width", fixed, number[int32](0), "pad each ID with zeros to this many digits; it never changes",
		func(d *Draft, v int32) { d.message.Width = &v },
		func(d ids.Definition) int32 { return int32(d.Width) }),

	define("reset", Feature, words(ids.ParseReset, "daily", "monthly", "yearly"), "start again in each period; it never changes",
		func(d *Draft, v ids.Reset) { d.message.Reset_ = idraftv1.NewReset(v) },
		func(d ids.Definition) ids.Reset { return d.Reset }),
	define("zone", Feature, nonEmptyText, "the time `ZONE` in which periods begin, such as Asia/Shanghai; it never changes",
		func(d *Draft, v string) { d.message.Zone = &v },
		func(d ids.Definition) string { return d.Zone }),
	define("scoped", Feature, boolean, "count apart for each scope that callers name, such as a tenant; it never changes",
		func(d *Draft, v bool) { d.message.Scoped = &v },
		func(d ids.Definition) bool { return d.Scoped }),
	define("format", Feature, nonEmptyText, "how a number becomes an ID (see Formats above); it never changes",
		func(d *Draft, v string) { d.message.Format = &v },
		func(d ids.Definition) string { return d.TextFormat }),
	define("ledger", Feature, boolean, "record each number of a gapless sequence; it never changes",
		func(d *Draft, v bool) { d.message.Ledger = &v },
		func(d ids.Definition) bool { return d.Ledger }),
	define("shards", Feature, number[int64](1), "let callers choose each ID's remainder modulo `N`; it never changes",
		func(d *Draft, v int64) { d.message.Shards = &v },
		func(d ids.Definition) int64 { return d.Shards }),

	define("tick", ByLayout, duration, "the unit of the time field (default: the named layout's, or 1ms)",
		func(d *Draft, v time.Duration) { d.Layout.Tick = v },
		func(d ids.Definition) time.Duration { return d.Snowflake.Layout.Tick() }),
	define("epoch", ByLayout, epoch,
		"the time at which the time field is 0: RFC 3339, a date or Unix milliseconds (default: the named layout's, or 2025-01-01)",
		func(d *Draft, v time.Time) { d.Layout.Epoch = v },
		func(d ids.Definition) time.Time { return d.Snowflake.Layout.Epoch() }),
	define("clock-policy", fixed, words(ids.ParseClockPolicy, "steady", "wait", "bits"), "what a Snowflake generator does when its clock steps back",
		func(d *Draft, v ids.ClockPolicy) { d.clockPolicy = v },
		func(d ids.Definition) ids.ClockPolicy { return d.Snowflake.ClockPolicy }),
	define("max-wait", fixed, durationOrZero, "with --clock-policy wait, how long to wait for the clock; 0 fails at once",
		func(d *Draft, v time.Duration) { d.snowflake.MaxWait = durationpb.New(v) },
		func(d ids.Definition) time.Duration { return d.Snowflake.MaxWait }),
	define("workers", Changeable|ByLayout, workers, "the Snowflake worker numbers that clients may lease",
		func(d *Draft, v workerRange) { d.snowflake.Workers = v.message() },
		func(d ids.Definition) workerRange {
			return workerRange{d.Snowflake.FirstWorker, d.Snowflake.LastWorker}
		}),
	// A definition holds no datacenter, only its workers.
	define("datacenter", Changeable, number[int64](0), "lease only the Snowflake workers of datacenter `N`",
		func(d *Draft, v int64) { d.datacenter = v },
		func(ids.Definition) int64 { return 0 }),
	define("horizon", Changeable, duration, "the longest Snowflake lease, and so the longest outage that a client can work through",
		func(d *Draft, v time.Duration) { d.snowflake.Horizon = durationpb.New(v) },
		func(d ids.Definition) time.Duration { return d.Snowflake.Horizon }),

	define("max", Changeable, number[int64](0), "the highest ID that may be issued",
		func(d *Draft, v int64) { d.message.Max = &v },
		func(d ids.Definition) int64 { return d.Max }),
	define("range-size", Changeable, number[int64](1), "how many IDs a range has when the caller gives no count",
		func(d *Draft, v int64) { d.message.RangeSize = &v },
		func(d ids.Definition) int64 { return d.RangeSize }),
	define("max-range", Changeable, number[int64](1), "the most IDs that one request may take",
		func(d *Draft, v int64) { d.message.MaxRange = &v },
		func(d ids.Definition) int64 { return d.MaxRange }),
	define("key-retention", Changeable, duration, "how long a gapless sequence remembers a request key",
		func(d *Draft, v time.Duration) { d.message.KeyRetention = durationpb.New(v) },
		func(d ids.Definition) time.Duration { return d.KeyRetention }),
	define("keep-periods", Changeable|Feature, number[int32](1), "how many past periods of a sequence that resets stay open",
		func(d *Draft, v int32) { d.message.KeepPeriods = &v },
		func(d ids.Definition) int32 { return int32(d.KeepPeriods) }),
	define("max-series", Changeable|Feature, number[int64](1), "how many scopes a scoped sequence may have in one period",
		func(d *Draft, v int64) { d.message.MaxSeries = &v },
		func(d ids.Definition) int64 { return d.MaxSeries }),
	define("max-ledger-rows", Changeable|Feature, number[int64](1), "how many rows the ledger may hold; when it is full, new numbers are refused",
		func(d *Draft, v int64) { d.message.MaxLedgerRows = &v },
		func(d ids.Definition) int64 { return d.MaxLedgerRows }),
	define("description", Changeable, description, "a note on what the sequence is for",
		func(d *Draft, v string) { d.message.Description = &v },
		func(d ids.Definition) string { return d.Description }),
}

func define[T any](name string, traits Trait, s syntax[T], usage string, store func(*Draft, T), load func(ids.Definition) T) Attribute {
	return Attribute{
		Name: name, Usage: usage, Type: s.name, Words: s.words, traits: traits,
		store: func(d *Draft, text string) error {
			value, err := s.parse(text)
			if err == nil {
				store(d, value)
			}
			return err
		},
		show: func(d ids.Definition) string { return format(load(d)) },
	}
}

// Named returns the attribute with that name.
func Named(name string) (a Attribute, found bool) {
	if i := slices.IndexFunc(All, func(a Attribute) bool { return a.Name == name }); i >= 0 {
		return All[i], true
	}
	return a, false
}

// Is reports whether a has the trait.
func (a Attribute) Is(trait Trait) bool { return a.traits&trait != 0 }

// In returns the value that d has for a, as a user would write it.
func (a Attribute) In(d ids.Definition) string { return a.show(d) }

// Default returns the value that a has unless it is given, or "" if there is no single one.
func (a Attribute) Default() string {
	if a.Is(ByLayout) {
		return ""
	}
	d := ids.DefineSnowflake("", ids.Layout{})
	d.Zone, d.KeepPeriods, d.MaxSeries, d.MaxLedgerRows = ids.DefaultZone, ids.DefaultKeepPeriods, ids.DefaultMaxSeries, ids.DefaultMaxLedgerRows
	return a.In(d)
}
