package ids

import "strconv"

// CheckFixed returns [ErrConflict] if changed differs from d in a fixed attribute: one that decides
// which IDs the sequence issues, or what is promised of them. changed need not be valid.
func (d Definition) CheckFixed(changed Definition) error {
	have, want := d.Snowflake, changed.Snowflake
	switch {
	case changed.Kind != d.Kind:
		return errFixed(d.Name, "kind", d.Kind, changed.Kind)
	case changed.ScrambleBits != d.ScrambleBits:
		return errFixed(d.Name, "number of scrambled bits", d.ScrambleBits, changed.ScrambleBits)
	case changed.ScrambleDigits != d.ScrambleDigits:
		return errFixed(d.Name, "number of scrambled digits", d.ScrambleDigits, changed.ScrambleDigits)
	case changed.UUIDVersion != d.UUIDVersion:
		return errFixed(d.Name, "UUID version", d.UUIDVersion, changed.UUIDVersion)
	case want.Layout != have.Layout:
		return errFixed(d.Name, "layout", have.Layout, want.Layout)
	case want.ClockPolicy != have.ClockPolicy:
		return errFixed(d.Name, "clock policy", have.ClockPolicy, want.ClockPolicy)
	case want.MaxWait != have.MaxWait:
		return errFixed(d.Name, "max wait", have.MaxWait, want.MaxWait)
	case changed.Reset != d.Reset:
		return errFixed(d.Name, "reset", d.Reset, changed.Reset)
	case changed.Zone != d.Zone:
		return errFixed(d.Name, "zone", d.Zone, changed.Zone)
	case changed.Scoped != d.Scoped:
		return errFixed(d.Name, "setting \"scoped\"", d.Scoped, changed.Scoped)
	case changed.TextFormat != d.TextFormat:
		return errFixed(d.Name, "format", strconv.Quote(d.TextFormat), strconv.Quote(changed.TextFormat))
	case changed.Ledger != d.Ledger:
		return errFixed(d.Name, "setting \"ledger\"", d.Ledger, changed.Ledger)
	case changed.Shards != d.Shards:
		return errFixed(d.Name, "number of shards", d.Shards, changed.Shards)
	case changed.Prefix != d.Prefix:
		return errFixed(d.Name, "prefix", strconv.Quote(d.Prefix), strconv.Quote(changed.Prefix))
	case changed.Width != d.Width:
		return errFixed(d.Name, "width", d.Width, changed.Width)
	case changed.Mode != d.Mode:
		return errFixed(d.Name, "mode", d.Mode, changed.Mode)
	case changed.Start != d.Start:
		return errFixed(d.Name, "start", d.Start, changed.Start)
	case changed.Increment != d.Increment:
		return errFixed(d.Name, "increment", d.Increment, changed.Increment)
	}
	return nil
}

func errFixed[T comparable](name, field string, have, want T) error {
	return ErrConflict.Errorf("the %s of sequence %q is %v and can never change to %v: keep it, or use another name",
		field, name, have, want)
}
