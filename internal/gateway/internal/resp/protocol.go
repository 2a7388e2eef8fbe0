package resp

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/idraft/idraft/ids"
)

const (
	maxCommandBytes = 64 << 10
	maxArguments    = 1024
	maxLengthDigits = 7
)

var (
	errHTTP     = errors.New("this is not an HTTP port")
	errTooLarge = fmt.Errorf("a command may have %d bytes and %d arguments", maxCommandBytes, maxArguments)
	errLength   = errors.New("invalid length")
	errFraming  = errors.New("a command must be an array of bulk strings")
	errInline   = errors.New("an inline command may hold no quotes or control characters")
)

// parse appends the words of the first command in input to args, as slices of input, and
// returns the command's size in bytes. A size of 0 without an error means that the
// command is incomplete. One that is still incomplete at maxCommandBytes is an error.
func parse(input []byte, args [][]byte) (_ [][]byte, size int, err error) {
	input = input[:min(len(input), maxCommandBytes)]
	switch {
	case len(input) == 0:
	case input[0] == '*':
		args, size, err = parseArray(input, args)
	default:
		args, size, err = parseInline(input, args)
	}
	if err == nil && size == 0 && len(input) == maxCommandBytes {
		err = errTooLarge
	}
	return args, size, err
}

func parseArray(input []byte, args [][]byte) ([][]byte, int, error) {
	count, at, err := parseLength(input, '*', maxArguments)
	if at == 0 {
		return args, 0, err
	}
	for range count {
		length, header, err := parseLength(input[at:], '$', maxCommandBytes-at)
		end := at + header + length
		if header == 0 || end+2 > len(input) {
			return args, 0, err
		}
		if input[end] != '\r' || input[end+1] != '\n' {
			return args, 0, errFraming
		}
		args, at = append(args, input[at+header:end]), end+2
	}
	return args, at, nil
}

// parseLength reads a line such as "$12", and returns its number and its size in bytes.
// The size is 0 if the line is malformed or incomplete.
func parseLength(input []byte, marker byte, limit int) (length, size int, err error) {
	if len(input) > 0 && input[0] != marker {
		return 0, 0, errFraming
	}
	for i := 1; i < len(input); i++ {
		switch b := input[i]; {
		case '0' <= b && b <= '9' && i <= maxLengthDigits:
			if length = length*10 + int(b-'0'); length > limit {
				return 0, 0, errTooLarge
			}
		case b != '\r' || i == 1:
			return 0, 0, errLength
		case i+1 == len(input):
			return 0, 0, nil
		case input[i+1] != '\n':
			return 0, 0, errLength
		default:
			return length, i + 2, nil
		}
	}
	return 0, 0, nil
}

// parseInline parses a command that is a plain line of words. It refuses quotes: Redis
// would strip them, so taking them literally would name a different key.
func parseInline(input []byte, args [][]byte) ([][]byte, int, error) {
	line, _, complete := bytes.Cut(input, []byte("\n"))
	if bytes.ContainsFunc(line, func(r rune) bool { return r == '"' || r == '\'' || r < ' ' && r != '\t' && r != '\r' }) {
		return args, 0, errInline
	}
	if !complete {
		return args, 0, nil
	}
	for word := range bytes.FieldsFuncSeq(line, func(r rune) bool { return r <= ' ' }) {
		if args = append(args, word); len(args) > maxArguments {
			return args, 0, errTooLarge
		}
	}
	// Any web page can make a browser send an HTTP request to this port, with commands in
	// its body. So a line that looks like HTTP ends the connection.
	if len(args) > 0 && (isWord(args[0], "POST") || isWord(args[0], "HOST:")) || len(args) == 3 && bytes.HasPrefix(args[2], []byte("HTTP/")) {
		return args, 0, errHTTP
	}
	return args, len(line) + 1, nil
}

// isWord reports whether arg equals word, ignoring ASCII case. word is in upper case.
func isWord(arg []byte, word string) bool {
	return len(arg) == len(word) && bytes.EqualFold(arg, []byte(word))
}

const maxErrorBytes = 2048

// replyBuffer encodes replies, and holds them until they are sent.
type replyBuffer struct {
	bytes []byte
	resp3 bool
}

func (r *replyBuffer) number(marker byte, n int64) {
	r.bytes = append(strconv.AppendInt(append(r.bytes, marker), n, 10), '\r', '\n')
}

func (r *replyBuffer) line(text string) { r.bytes = append(append(r.bytes, text...), '\r', '\n') }
func (r *replyBuffer) ok()              { r.line("+OK") }
func (r *replyBuffer) integer(n int64)  { r.number(':', n) }
func (r *replyBuffer) array(count int)  { r.number('*', int64(count)) }

func (r *replyBuffer) bulk(texts ...string) {
	for _, text := range texts {
		r.number('$', int64(len(text)))
		r.line(text)
	}
}

func (r *replyBuffer) null() {
	if r.resp3 {
		r.line("_")
	} else {
		r.line("$-1")
	}
}

// mapHeader begins a map of count entries. RESP2 has no maps, and gets a flat array.
func (r *replyBuffer) mapHeader(count int) {
	if r.resp3 {
		r.number('%', int64(count))
	} else {
		r.array(2 * count)
	}
}

// codedError is an error whose text already begins with its code, such as WRONGPASS. It
// is for the errors that Redis clients recognise by that code.
type codedError string

func (e codedError) Error() string { return string(e) }

// fail writes an error reply. Control characters become spaces, so that the text cannot
// end the line early.
func (r *replyBuffer) fail(err error) {
	text := errorPrefix(err) + err.Error()
	r.line("-" + strings.Map(func(c rune) rune { return max(c, ' ') }, text[:min(len(text), maxErrorBytes)]))
}

// errorPrefix returns the code with which an error reply begins. It never picks ERR or
// WRONGTYPE: phpredis turns those into false, which an application may store as ID 0.
func errorPrefix(err error) string {
	if errors.As(err, new(codedError)) {
		return ""
	}
	var reason ids.Reason
	errors.As(err, &reason)
	switch reason {
	case ids.ErrUnauthenticated:
		return "NOAUTH "
	case ids.ErrDenied:
		return "NOPERM "
	case ids.ErrNotFound:
		return "NOTFOUND "
	case ids.ErrExhausted:
		return "EXHAUSTED "
	case ids.ErrLimit:
		return "LIMIT "
	case ids.ErrUnavailable, ids.ErrClock:
		return "TRYAGAIN "
	default:
		return "REFUSED "
	}
}
