package ids

import "fmt"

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
