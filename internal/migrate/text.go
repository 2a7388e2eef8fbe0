package migrate

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/idraft/idraft/ids"
)

// maxInputBytes has room for several hundred thousand rows in any format.
const maxInputBytes = 64 << 20

const bom = "\ufeff"

const saveAsUTF8 = "save the file as UTF-8, or convert it with iconv"

var (
	// wideText matches ASCII text in UTF-16 or UTF-32, in which every character comes
	// with NUL bytes. A single NUL is no such sign: a description may hold one.
	wideText = regexp.MustCompile(`(?:\x00{1,3}[\t\n\r -~]){3}`)
	// doubtfulEscape matches a backslash that ends a run of non-ASCII bytes of which one
	// is not UTF-8. In GBK, Big5 and Shift JIS, that backslash may be the second byte of
	// a character. Read as an escape, it would hide a closing quote and the rows after it.
	doubtfulEscape = regexp.MustCompile(`\x{fffd}[^\x00-\x7f]*\\`)
)

// readText returns the input as valid UTF-8 with LF line ends. The input is UTF-8,
// unless a byte-order mark says that it is UTF-16.
//
// Bytes that cannot be decoded become U+FFFD and do not fail here, because they may be
// in a comment or in a column that is never read. [layout.required] refuses a name, a
// number or a token that holds U+FFFD, and [Read] reports any other as a warning.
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
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return "", ids.ErrInvalid.Errorf("cannot decode the file (%v): %s", err, saveAsUTF8)
	}
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(string(data), bom))
	text = strings.ReplaceAll(text, "\n"+bom, "\n") // files joined end to end

	if at := wideText.FindStringIndex(text); at != nil {
		return "", errorAt(lineOf(text, at[0]), "the text is full of NUL bytes, as in UTF-16 without a byte-order mark or in UTF-32: %s", saveAsUTF8)
	}
	if !utf8.ValidString(text) {
		if at := doubtfulEscape.FindStringIndex(text); at != nil {
			return "", errorAt(lineOf(text, at[0]), "the text is not UTF-8, and in a code page such as GBK or Shift JIS the backslash here may be half of a character: %s", saveAsUTF8)
		}
	}
	return strings.ToValidUTF8(text, string(utf8.RuneError)), nil
}

// checkDecoded returns an error that names the first line of text with U+FFFD, if
// there is one. That character stands for bytes that readText could not decode, or that
// a program which handled the data earlier could not.
func checkDecoded(text string) error {
	at := strings.IndexRune(text, utf8.RuneError)
	if at < 0 {
		return nil
	}
	return errorAt(lineOf(text, at), "some text is damaged or is not UTF-8, as in a Windows code page: %s", saveAsUTF8)
}

func lineOf(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func blank(text string) bool { return strings.TrimSpace(text) == "" }
