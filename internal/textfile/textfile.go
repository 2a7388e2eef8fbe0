// Package textfile turns a file into text, however an editor or a shell has saved it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/idraft/idraft/ids"
)

// MaxBytes has room for several hundred thousand rows in any format.
const MaxBytes = 64 << 20

const bom = "\ufeff"

const wrongEncoding = "the file is neither UTF-8 nor UTF-16 with a byte-order mark: save it as UTF-8"

// Errors to which a caller may add what to do.
var (
	ErrTooLarge = ids.ErrInvalid.Errorf("the file is larger than %d MiB", MaxBytes>>20)
	ErrNotText  = ids.ErrInvalid.Errorf("the file is a workbook or an archive, not text")
)

// Read returns the input as valid UTF-8 with LF line ends. The input must be UTF-8,
// unless a byte-order mark says that it is UTF-16.
func Read(in io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the file: %w", err)
	}
	if len(data) > MaxBytes {
		return "", ErrTooLarge
	}
	for _, magic := range []string{"PK\x03\x04", "\xd0\xcf\x11\xe0", "\x1f\x8b", "PGDMP"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return "", ErrNotText
		}
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", ids.ErrInvalid.Errorf("cannot decode the file: %v", err)
	}
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(string(decoded), bom))
	text = strings.ReplaceAll(text, "\n"+bom, "\n") // files joined end to end

	if _, at, err := transform.String(encoding.UTF8Validator, text); err != nil {
		return "", errorAt(lineOf(text, at), "the text is damaged or cut off, or else "+wrongEncoding)
	}
	// The decoder puts U+FFFD for damaged UTF-16. In UTF-8, that character is the user's own.
	if at := strings.IndexRune(text, utf8.RuneError); at >= 0 && !utf8.Valid(data) {
		return "", errorAt(lineOf(text, at), "the UTF-16 is damaged or cut off, or has the replacement character U+FFFD: "+
			"check the line, and save the file as UTF-8")
	}
	// UTF-16 with no mark can be valid UTF-8, with a NUL beside each character.
	if strings.ContainsRune(text[:min(4, len(text))], 0) {
		return "", errorAt(1, wrongEncoding)
	}
	return text, nil
}

func lineOf(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func errorAt(line int, message string) error {
	return ids.ErrInvalid.Errorf("line %d: %s", line, message)
}
