package idraftv1

import (
	"cmp"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
)

// NewDefinition converts d to its message, with every field set that its kind has.
func NewDefinition(d ids.Definition) *Definition {
	x := &Definition{
		Name:         d.Name,
		Mode:         NewMode(d.Mode),
		RangeSize:    &d.RangeSize,
		MaxRange:     &d.MaxRange,
		KeyRetention: durationpb.New(d.KeyRetention),
		Description:  &d.Description,
		Prefix:       &d.Prefix,
		Width:        new(int32(d.Width)),

		Reset_:        NewReset(d.Reset),
		Zone:          unlessZero(d.Zone),
		KeepPeriods:   unlessZero(int32(d.KeepPeriods)),
		Scoped:        unlessZero(d.Scoped),
		MaxSeries:     unlessZero(d.MaxSeries),
		Format:        unlessZero(d.TextFormat),
		Ledger:        unlessZero(d.Ledger),
		MaxLedgerRows: unlessZero(d.MaxLedgerRows),
		Shards:        unlessZero(d.Shards),
	}
	switch s := d.Snowflake; {
	case d.Kind == ids.Counter:
		x.Start, x.Increment, x.Max = &d.Start, &d.Increment, &d.Max
	case d.Kind == ids.Snowflake:
		x.Kind = &Definition_Snowflake{&Snowflake{
			Layout:      s.Layout.Fields(),
			Tick:        durationpb.New(s.Layout.Tick()),
			Epoch:       timestamppb.New(s.Layout.Epoch()),
			Workers:     &WorkerRange{First: int64(s.FirstWorker), Last: int64(s.LastWorker)},
			Horizon:     durationpb.New(s.Horizon),
			ClockPolicy: NewClockPolicy(s.ClockPolicy),
			MaxWait:     durationpb.New(s.MaxWait),
		}}
	case d.Kind == ids.UUID:
		x.Kind = &Definition_UuidVersion{int32(d.UUIDVersion)}
	case d.ScrambleDigits != 0:
		x.Kind = &Definition_ScrambleDigits{int32(d.ScrambleDigits)}
	default:
		x.Kind = &Definition_ScrambleBits{int32(d.ScrambleBits)}
	}
	return x
}

// unlessZero leaves out a feature that a sequence does not use, so that its message still suits a
// node of the first release.
func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// NewReset converts r to its enum value.
func NewReset(r ids.Reset) Reset { return Reset(r) }

// NewMode converts m to its enum value.
func NewMode(m ids.Mode) Mode { return Mode(m) + Mode_MODE_UNIQUE }

// NewClockPolicy converts p to its enum value.
func NewClockPolicy(p ids.ClockPolicy) ClockPolicy {
	return ClockPolicy(p) + ClockPolicy_CLOCK_POLICY_STEADY
}

// AsDefinition returns the valid definition that x describes, with defaults in
// its unset fields.
func (x *Definition) AsDefinition() (ids.Definition, error) {
	d := ids.DefineCounter(x.GetName())
	switch kind := x.GetKind().(type) {
	case *Definition_ScrambleBits:
		d = ids.DefineScrambledBits(d.Name, int(kind.ScrambleBits))
	case *Definition_ScrambleDigits:
		d = ids.DefineScrambledDigits(d.Name, int(kind.ScrambleDigits))
	case *Definition_UuidVersion:
		d = ids.DefineUUID(d.Name, int(kind.UuidVersion))
	case *Definition_Snowflake:
		layout, err := kind.Snowflake.layout("", 0, time.Time{})
		if err != nil {
			return d, err
		}
		d = ids.DefineSnowflake(d.Name, layout)
	}
	// The range size may not exceed the max range. If only one of them is set, adjust
	// the default of the other to fit.
	if x.GetMaxRange() > 0 {
		d.RangeSize = min(d.RangeSize, x.GetMaxRange())
	}
	d.MaxRange = max(d.MaxRange, x.GetRangeSize())
	x.overlayFeatures(&d)
	d = d.WithDefaults()
	if d.Kind == ids.Counter && d.Max < x.GetMax() && x.GetMax() == math.MaxInt64 {
		// That is the max of [ids.DefineCounter], and asks for no limit beyond the format's own.
		x = proto.CloneOf(x)
		x.Max = nil
	}
	return x.Overlay(d)
}

// Overlay returns d with the fields that are set in x, if the result is valid
// and of the same kind.
func (x *Definition) Overlay(d ids.Definition) (ids.Definition, error) {
	if x == nil {
		return d, d.Validate()
	}
	if _, known := Mode_name[int32(x.GetMode())]; !known {
		return d, ids.ErrInvalid.Errorf("unknown mode %d: use unique, ordered or gapless", x.GetMode())
	}
	if _, known := Reset_name[int32(x.GetReset_())]; !known {
		return d, ids.ErrInvalid.Errorf("unknown reset %d: use daily, monthly or yearly", x.GetReset_())
	}
	if d.Kind != ids.Counter && (x.Start != nil || x.Increment != nil || x.Max != nil) {
		return d, ids.ErrInvalid.Errorf("a %v sequence has no start, increment or max to set", d.Kind)
	}
	if x.GetMode() != Mode_MODE_UNSPECIFIED {
		d.Mode = ids.Mode(x.GetMode() - Mode_MODE_UNIQUE)
	}
	overlay(&d.Start, x.Start)
	overlay(&d.Increment, x.Increment)
	overlay(&d.Max, x.Max)
	overlay(&d.RangeSize, x.RangeSize)
	overlay(&d.MaxRange, x.MaxRange)
	overlay(&d.Description, x.Description)
	overlay(&d.Prefix, x.Prefix)
	overlayDuration(&d.KeyRetention, x.GetKeyRetention())
	if x.Width != nil {
		d.Width = int(x.GetWidth())
	}
	x.overlayFeatures(&d)
	if err := x.overlayKind(&d); err != nil {
		return d, err
	}
	return d, d.Validate()
}

// overlayFeatures sets the fields of series, formats, ledgers and shards.
func (x *Definition) overlayFeatures(d *ids.Definition) {
	if x == nil {
		return
	}
	d.Reset = cmp.Or(ids.Reset(x.GetReset_()), d.Reset)
	if x.KeepPeriods != nil {
		d.KeepPeriods = int(x.GetKeepPeriods())
	}
	overlay(&d.Zone, x.Zone)
	overlay(&d.Scoped, x.Scoped)
	overlay(&d.MaxSeries, x.MaxSeries)
	overlay(&d.TextFormat, x.Format)
	overlay(&d.Ledger, x.Ledger)
	overlay(&d.MaxLedgerRows, x.MaxLedgerRows)
	overlay(&d.Shards, x.Shards)
}

func (x *Definition) overlayKind(d *ids.Definition) error {
	same := true
	switch kind := x.GetKind().(type) {
	case *Definition_ScrambleBits:
		same = d.Kind == ids.Scrambled && d.ScrambleBits == int(kind.ScrambleBits)
	case *Definition_ScrambleDigits:
		same = d.Kind == ids.Scrambled && d.ScrambleDigits == int(kind.ScrambleDigits)
	case *Definition_UuidVersion:
		same = d.Kind == ids.UUID && d.UUIDVersion == int(kind.UuidVersion)
	case *Definition_Snowflake:
		if same = d.Kind == ids.Snowflake; same {
			return kind.Snowflake.overlay(&d.Snowflake)
		}
	}
	if !same {
		return ids.ErrConflict.Errorf("sequence %q is a %v sequence, and its kind can never change", d.Name, d.Kind)
	}
	return nil
}

func (x *Snowflake) overlay(s *ids.SnowflakeSettings) (err error) {
	if _, known := ClockPolicy_name[int32(x.GetClockPolicy())]; !known {
		return ids.ErrInvalid.Errorf("unknown clock policy %d: use steady, wait or bits", x.GetClockPolicy())
	}
	if x.GetClockPolicy() != ClockPolicy_CLOCK_POLICY_UNSPECIFIED {
		s.ClockPolicy = ids.ClockPolicy(x.GetClockPolicy() - ClockPolicy_CLOCK_POLICY_STEADY)
	}
	if workers := x.GetWorkers(); workers != nil {
		s.FirstWorker, s.LastWorker = ids.Worker(workers.GetFirst()), ids.Worker(workers.GetLast())
	}
	overlayDuration(&s.Horizon, x.GetHorizon())
	overlayDuration(&s.MaxWait, x.GetMaxWait())
	s.Layout, err = x.layout(s.Layout.Fields(), s.Layout.Tick(), s.Layout.Epoch())
	return err
}

// layout returns x's layout, with the given values for what x leaves unset.
func (x *Snowflake) layout(fields string, tick time.Duration, epoch time.Time) (ids.Layout, error) {
	overlayDuration(&tick, x.GetTick())
	if x.GetEpoch() != nil {
		epoch = x.GetEpoch().AsTime()
	}
	return ids.NewLayout(cmp.Or(x.GetLayout(), fields), tick, epoch)
}

func overlay[T any](field, set *T) {
	if set != nil {
		*field = *set
	}
}

func overlayDuration(field *time.Duration, set *durationpb.Duration) {
	if set != nil {
		*field = set.AsDuration()
	}
}
