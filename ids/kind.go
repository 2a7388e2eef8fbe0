package ids

import (
	"fmt"
	"math"
)

// Mode is the promise that a sequence makes beyond uniqueness.
type Mode uint8

// The values are stored on disk and never change.
const (
	// Unique never issues an ID twice. A failover leaves a gap.
	Unique Mode = iota
	// Ordered also gives a call higher IDs than every call that returned
	// before it started.
	Ordered
	// Gapless is Ordered with no gaps: each value lies in one committed range,
	// which its request key gets again.
	Gapless
)

var modeNames = [...]string{Unique: "unique", Ordered: "ordered", Gapless: "gapless"}

// ParseMode is the inverse of [Mode.String].
func ParseMode(name string) (Mode, error) {
	for mode, known := range modeNames {
		if name == known {
			return Mode(mode), nil
		}
	}
	return 0, ErrInvalid.Errorf("unknown mode %q: use unique, ordered or gapless", name)
}

func (m Mode) String() string {
	if int(m) < len(modeNames) {
		return modeNames[m]
	}
	return fmt.Sprintf("mode(%d)", m)
}

// MarshalText implements [encoding.TextMarshaler].
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Mode) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMode(string(text))
	return err
}

// Kind is the family of a sequence's IDs.
type Kind uint8

// The values are stored on disk and never change.
const (
	// Counter issues Start, Start + Increment, and so on.
	Counter Kind = iota
	// Scrambled issues a counter's values in an order that only a key can predict.
	Scrambled
	// Snowflake issues IDs that carry their time.
	Snowflake
	// UUID issues UUIDs, which are text.
	UUID
)

var kindNames = [...]string{Counter: "counter", Scrambled: "scrambled", Snowflake: "snowflake", UUID: "uuid"}

func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return fmt.Sprintf("kind(%d)", k)
}

// Counts reports whether IDs of this kind come from a counter, and so have a mark.
func (k Kind) Counts() bool { return k == Counter || k == Scrambled }

// Bounds on a scrambled sequence.
const (
	minScrambleBits   = 4
	maxScrambleBits   = 63
	maxScrambleDigits = 18
)

// DefineScrambledBits returns the default definition of a sequence that issues the
// IDs from 1 to 2^bits - 1 in a scrambled order.
func DefineScrambledBits(name string, bits int) Definition {
	d := DefineCounter(name)
	d.Kind, d.ScrambleBits = Scrambled, bits
	if bits >= minScrambleBits && bits <= maxScrambleBits {
		d.Max = math.MaxInt64 >> (maxScrambleBits - bits)
	}
	return d
}

// DefineScrambledDigits returns the default definition of a sequence that issues
// the IDs of exactly that many digits in a scrambled order.
func DefineScrambledDigits(name string, digits int) Definition {
	d := DefineCounter(name)
	d.Kind, d.ScrambleDigits = Scrambled, digits
	for i := 1; i < min(digits, maxScrambleDigits); i++ {
		d.Start *= 10
	}
	d.Max = d.Start*10 - 1
	return d
}

// DefineUUID returns the default definition of a sequence of UUIDs, of version 4 or 7.
func DefineUUID(name string, version int) Definition {
	d := DefineCounter(name)
	d.Kind, d.UUIDVersion = UUID, version
	return d
}

// validateKind checks the fields of d's kind, and that the fields of the other kinds are
// at their defaults. A start or a max, for one, would not limit a Snowflake ID.
func (d Definition) validateKind() error {
	plain := DefineCounter(d.Name)
	switch d.Kind {
	case Counter:
		plain.Mode, plain.Start, plain.Increment, plain.Max = d.Mode, d.Start, d.Increment, d.Max
	case Scrambled:
		switch {
		case d.ScrambleBits >= minScrambleBits && d.ScrambleBits <= maxScrambleBits:
			plain = DefineScrambledBits(d.Name, d.ScrambleBits)
		case d.ScrambleDigits >= 1 && d.ScrambleDigits <= maxScrambleDigits:
			plain = DefineScrambledDigits(d.Name, d.ScrambleDigits)
		default:
			return ErrInvalid.Errorf("a scrambled sequence needs %d to %d bits, or 1 to %d digits", minScrambleBits, maxScrambleBits, maxScrambleDigits)
		}
	case Snowflake:
		if err := d.Snowflake.validate(); err != nil {
			return err
		}
		plain.Snowflake = d.Snowflake
	case UUID:
		if d.UUIDVersion != 4 && d.UUIDVersion != 7 {
			return ErrInvalid.Errorf("the UUID version must be 4 or 7, not %d", d.UUIDVersion)
		}
		if d.Width != 0 {
			return ErrInvalid.Errorf("a UUID has no width to set")
		}
		plain.UUIDVersion = d.UUIDVersion
	default:
		return ErrInvalid.Errorf("unknown %v", d.Kind)
	}
	switch {
	case d.Mode != plain.Mode:
		return ErrInvalid.Errorf("a %v sequence is unique, and cannot be %v", d.Kind, d.Mode)
	case d.Start != plain.Start || d.Increment != plain.Increment || d.Max != plain.Max:
		return ErrInvalid.Errorf("a %v sequence has no start, increment or max to set", d.Kind)
	case d.ScrambleBits != plain.ScrambleBits || d.ScrambleDigits != plain.ScrambleDigits || d.UUIDVersion != plain.UUIDVersion || d.Snowflake != plain.Snowflake:
		return ErrInvalid.Errorf("a %v sequence cannot have the settings of another kind", d.Kind)
	}
	return nil
}
