package ids

import (
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// maxWidth is the number of digits of the highest ID.
const maxWidth = 19

// HasText reports whether the sequence's IDs are more than plain numbers.
func (d Definition) HasText() bool { return d.Kind == UUID || d.Prefix != "" || d.Width > 0 }

// Format returns the text form of id: the prefix, then the number padded with
// zeros to the width. A number that is wider keeps all its digits.
func (d Definition) Format(id int64) string {
	digits := strconv.FormatInt(id, 10)
	return d.Prefix + strings.Repeat("0", max(0, d.Width-len(digits))) + digits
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
