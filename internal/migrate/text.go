package migrate

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
)

// maxInputBytes has room for several hundred thousand rows in any format.
const maxInputBytes = 64 << 20

const bom = "\ufeff"

// readText returns the input as valid UTF-8 with LF line ends.
func readText(in io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxInputBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the file: %w", err)
	}
	if len(data) > maxInputBytes {
		return "", ids.ErrInvalid.Errorf("the file is larger than %d MiB: export only the counter table, or split it", maxInputBytes>>20)
	}
	for _, magic := range []string{"PK\x03\x04", "\xd0\xcf\x11\xe0", "\x1f\x8b", "PGDMP"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return "", ids.ErrInvalid.Errorf("the file is a workbook or an archive, not text: unpack it, or save it as CSV or SQL")
		}
	}
	text := string(data)
	if order := utf16Order(data); order != nil {
		if text, err = decodeUTF16(data, order); err != nil {
			return "", err
		}
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, bom))
	text = strings.ReplaceAll(text, "\n"+bom, "\n") // files joined end to end
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			return "", errorAt(lineOf(text, i), "byte %#x is not valid UTF-8: save the file as UTF-8", text[i])
		}
	}
	return text, nil
}

// utf16Order returns the byte order of UTF-16 text, or nil for anything else.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// decodeUTF16 refuses the damage that library decoders replace with U+FFFD.
func decodeUTF16(data []byte, order binary.ByteOrder) (string, error) {
	var text strings.Builder
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))); r == utf8.RuneError {
				break
			}
			data = data[2:]
		}
		text.WriteRune(r)
	}
	if len(data) > 0 {
		return "", errorAt(lineOf(text.String(), text.Len()), "the UTF-16 text is damaged or cut off")
	}
	return text.String(), nil
}

func lineOf(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func blank(text string) bool { return strings.TrimSpace(text) == "" }
