package idraftv1

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/ids"
)

// NewRange converts r to its message.
func NewRange(r ids.Range) *Range {
	return &Range{First: r.First, Count: r.Count, Increment: r.Increment}
}

// AsRange is the inverse of [NewRange].
func (x *Range) AsRange() ids.Range {
	return ids.Range{First: x.GetFirst(), Count: x.GetCount(), Increment: x.GetIncrement()}
}

// NewMode converts m to its enum value.
func NewMode(m ids.Mode) Mode { return Mode(m) + Mode_MODE_UNIQUE }

// NewDefinition converts d to its message, with every field set.
func NewDefinition(d ids.Definition) *Definition {
	return &Definition{
		Name:         d.Name,
		Mode:         NewMode(d.Mode),
		Start:        &d.Start,
		Increment:    &d.Increment,
		Max:          &d.Max,
		RangeSize:    &d.RangeSize,
		MaxRange:     &d.MaxRange,
		KeyRetention: durationpb.New(d.KeyRetention),
		Description:  &d.Description,
	}
}

// AsDefinition returns the valid definition that x describes, with defaults in
// its unset fields.
func (x *Definition) AsDefinition() (ids.Definition, error) {
	d := ids.NewDefinition(x.GetName())
	// The two defaults yield to each other, so that stating either one is enough.
	if x.GetMaxRange() > 0 {
		d.RangeSize = min(d.RangeSize, x.GetMaxRange())
	}
	d.MaxRange = max(d.MaxRange, x.GetRangeSize())
	return x.Overlay(d)
}

// Overlay returns d with the fields that are set in x, if the result is valid.
func (x *Definition) Overlay(d ids.Definition) (ids.Definition, error) {
	if x == nil {
		return d, d.Validate()
	}
	if _, known := Mode_name[int32(x.GetMode())]; !known {
		return d, ids.ErrInvalid.Errorf("unknown mode %d: use unique, ordered or gapless", x.GetMode())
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
	if x.GetKeyRetention() != nil {
		d.KeyRetention = x.GetKeyRetention().AsDuration()
	}
	return d, d.Validate()
}

func overlay[T any](field, set *T) {
	if set != nil {
		*field = *set
	}
}
