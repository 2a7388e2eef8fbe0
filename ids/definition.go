package ids

import (
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Position counts the values of a sequence: the value at position k is
// [Definition.First] + k × [Definition.Step]. A sequence's mark is the position of its first value
// that has not been reserved. It is unsigned because a sequence that starts at
// 0 has 2^63 values.
type Position uint64

// Definition describes a sequence. Begin with [DefineCounter], or its like for
// another kind: no zero field stands for a default.
type Definition struct {
	// These never change, not even when the sequence is deleted and created again,
	// unless it never issued an ID.
	Name      string
	Kind      Kind
	Mode      Mode
	Start     int64
	Increment int64
	// Prefix and Width give the text form of an ID; see [Definition.Format].
	Prefix string
	Width  int
	// One of ScrambleBits and ScrambleDigits is set for a Scrambled sequence.
	ScrambleBits, ScrambleDigits int
	// UUIDVersion is 4 or 7 for a UUID sequence.
	UUIDVersion int
	// Reset starts a counter again in each period, by the calendar of Zone, which is a name in
	// the IANA time zone database. Scoped gives it a counter for each scope. See [Series].
	Reset  Reset
	Zone   string
	Scoped bool
	// TextFormat, unless empty, says how a number and its series become an ID; see [Formatter].
	TextFormat string
	// Ledger has a Gapless sequence record each number.
	Ledger bool
	// Shards, unless 0, lets a caller choose an ID's remainder modulo Shards; see [ShardKey].
	Shards int64

	Snowflake SnowflakeSettings

	// Max is the highest ID that the sequence may issue.
	Max int64
	// RangeSize is the size of a range when the caller names none. The last range
	// before Max may be shorter.
	RangeSize int64
	// MaxRange is the largest range that one request may take.
	MaxRange int64
	// KeyRetention is how long a Gapless sequence keeps a request key. A key goes
	// sooner if the sequence has 1,000,000 newer ones.
	KeyRetention time.Duration
	// KeepPeriods is how many past periods stay open, for a sequence that resets.
	KeepPeriods int
	// MaxSeries is how many scopes a scoped sequence may have in one period.
	MaxSeries int64
	// MaxLedgerRows is how many rows the ledger may hold.
	MaxLedgerRows int64
	// Description is free text for people.
	Description string
}

// DefineCounter returns the default definition: a Unique counter 1, 2, 3, ….
func DefineCounter(name string) Definition {
	return Definition{
		Name:         name,
		Start:        1,
		Increment:    1,
		Max:          math.MaxInt64,
		RangeSize:    1000,
		MaxRange:     10_000_000,
		KeyRetention: 24 * time.Hour,
	}
}

// Validate reports the first fault of the definition as [ErrInvalid]. The other
// methods assume a valid one.
func (d Definition) Validate() error {
	if err := CheckName(d.Name); err != nil {
		return err
	}
	switch {
	case d.Mode > Gapless:
		return ErrInvalid.Errorf("unknown %v: use unique, ordered or gapless", d.Mode)
	case d.Start < 0:
		return ErrInvalid.Errorf("start %d is negative, and IDs never are", d.Start)
	case d.Increment < 1:
		return ErrInvalid.Errorf("increment must be at least 1, not %d", d.Increment)
	case d.RangeSize < 1:
		return ErrInvalid.Errorf("range size must be at least 1, not %d", d.RangeSize)
	case d.RangeSize > d.MaxRange:
		return ErrInvalid.Errorf("range size %d is above max range %d", d.RangeSize, d.MaxRange)
	case d.Width < 0 || d.Width > maxWidth:
		return ErrInvalid.Errorf("the width must be from 0 to %d digits, not %d", maxWidth, d.Width)
	case d.KeyRetention < time.Second:
		return ErrInvalid.Errorf("key retention must be at least 1s, not %v", d.KeyRetention)
	}
	for _, validate := range []func() error{d.validateKind, d.validateSeries, d.validateLedger, d.validateShards, d.validateFormat} {
		if err := validate(); err != nil {
			return err
		}
	}
	if d.Start > d.Max { // after the format, whose width may be the cause
		return ErrInvalid.Errorf("start %d is above max %d", d.Start, d.Max)
	}
	if err := checkText("the prefix", d.Prefix, MaxPrefixBytes); err != nil {
		return err
	}
	return checkText("the description", d.Description, MaxDescriptionBytes)
}

// First returns the value at position 0. That is the start, rounded up to a multiple of the
// shards if there are any.
func (d Definition) First() int64 {
	if d.Shards == 0 {
		return d.Start
	}
	return d.Start + (d.Shards-d.Start%d.Shards)%d.Shards
}

// Step returns the distance from one value to the next: the increment, or the number of shards.
func (d Definition) Step() int64 { return max(d.Increment, d.Shards) }

// Capacity returns how many values the sequence has in all.
func (d Definition) Capacity() Position {
	if d.Shards == 0 {
		return Position((d.Max-d.Start)/d.Increment) + 1
	}
	// Count the whole blocks of IDs from start to max. Positions are unsigned, so neither sum overflows.
	size := Position(d.Shards)
	first, end := (Position(d.Start)+size-1)/size, (Position(d.Max)+1)/size
	return max(first, end) - first
}

// Value returns the value at p, which must be below the capacity. It is an ID, unless the sequence
// is scrambled or [Definition.NeedsFinishing].
func (d Definition) Value(p Position) int64 {
	return d.First() + int64(p)*d.Step()
}

// PositionFrom returns the position of the lowest value that is at least id. It
// is at or past the capacity if there is none.
func (d Definition) PositionFrom(id int64) Position {
	first := d.First()
	if id <= first {
		return 0
	}
	return Position((id-first-1)/d.Step()) + 1
}

// Range returns the values at the positions from, up to but not including to.
func (d Definition) Range(from, to Position) Range {
	return Range{First: d.Value(from), Count: int64(to - from), Increment: d.Step()}
}

// CheckCount reports why one request cannot take count IDs.
func (d Definition) CheckCount(count int64) error {
	switch {
	case count < 1:
		return ErrInvalid.Errorf("count must be at least 1, not %d", count)
	case count > d.MaxRange:
		return ErrInvalid.Errorf("count %d is above the max range of sequence %q, %d: ask for less, or raise its max range",
			count, d.Name, d.MaxRange)
	}
	return nil
}

// CheckRoom returns [ErrExhausted] unless count values are left from p onwards.
func (d Definition) CheckRoom(p Position, count int64) error {
	return d.CheckSeriesRoom(Series{}, p, count)
}

// Range is Count IDs, from First upwards in steps of Increment.
type Range struct {
	First     int64
	Count     int64
	Increment int64
}

// At returns ID number i of the range, for 0 <= i < Count.
func (r Range) At(i int64) int64 { return r.First + i*r.Increment }

// Last returns the highest ID of the range.
func (r Range) Last() int64 { return r.At(r.Count - 1) }

// All yields the IDs in rising order.
func (r Range) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i := range r.Count {
			if !yield(r.At(i)) {
				return
			}
		}
	}
}

// maxWidth is the number of digits of the highest ID.
const maxWidth = 19

// HasText reports whether the sequence's IDs are more than plain numbers.
func (d Definition) HasText() bool {
	return d.Kind == UUID || d.Prefix != "" || d.Width > 0 || d.TextFormat != ""
}

// Format returns the text form of id: the prefix, then the number padded with
// zeros to the width. A number that is wider keeps all its digits. Format
// ignores [Definition.TextFormat]; a [Formatter] serves every sequence.
func (d Definition) Format(id int64) string {
	var buffer [MaxPrefixBytes + maxWidth]byte
	return string(decimal.append(append(buffer[:0], d.Prefix...), id, d.Width))
}

// Parse is the inverse of [Definition.Format]. It also takes a bare number.
func (d Definition) Parse(text string) (int64, error) {
	id, err := strconv.ParseUint(strings.TrimPrefix(text, d.Prefix), 10, 63)
	if err != nil {
		return 0, ErrInvalid.Errorf("%q is no ID: that is a number from 0 to 2^63-1, behind the sequence's prefix if it has one", text)
	}
	return int64(id), nil
}

// NewUUID returns a new ID of a UUID sequence, behind its prefix. It is unique
// by its random bits, and needs no cluster.
func (d Definition) NewUUID() string {
	// Neither can fail, since crypto/rand does not.
	if d.UUIDVersion == 7 {
		return d.Prefix + uuid.Must(uuid.NewV7()).String()
	}
	return d.Prefix + uuid.NewString()
}
