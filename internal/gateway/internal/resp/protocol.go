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

// parse appends the first command of input to args, as slices of input, and returns
// its size. That is 0 if more input is needed, never so past maxCommandBytes.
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

// parseLength reads a line such as "$12". Its size is 0 if it is bad or incomplete.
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

// parseInline refuses quotes, since Redis would read them as another key than
// their plain text names.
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
	// Any web page can have a browser post commands to this port.
	if len(args) > 0 && (is(args[0], "POST") || is(args[0], "HOST:")) || len(args) == 3 && bytes.HasPrefix(args[2], []byte("HTTP/")) {
		return args, 0, errHTTP
	}
	return args, len(line) + 1, nil
}

// is reports whether arg is word, which is in upper case, in any ASCII case.
func is(arg []byte, word string) bool {
	return len(arg) == len(word) && bytes.EqualFold(arg, []byte(word))
}

const maxErrorBytes = 2048

// replies encodes the replies that are yet to be sent.
type replies struct {
	bytes []byte
	resp3 bool
}

func (r *replies) number(marker byte, n int64) {
	r.bytes = append(strconv.AppendInt(append(r.bytes, marker), n, 10), '\r', '\n')
}

func (r *replies) line(text string) { r.bytes = append(append(r.bytes, text...), '\r', '\n') }
func (r *replies) ok()              { r.line("+OK") }
func (r *replies) integer(n int64)  { r.number(':', n) }
func (r *replies) array(count int)  { r.number('*', int64(count)) }

func (r *replies) bulk(texts ...string) {
	for _, text := range texts {
		r.number('$', int64(len(text)))
		r.line(text)
	}
}

func (r *replies) null() {
	if r.resp3 {
		r.line("_")
	} else {
		r.line("$-1")
	}
}

func (r *replies) pairs(count int) {
	if r.resp3 {
		r.number('%', int64(count))
	} else {
		r.array(2 * count)
	}
}

// codedError is an error reply with its prefix, for those that clients know by name.
type codedError string

func (e codedError) Error() string { return string(e) }

func (r *replies) fail(err error) {
	text := prefix(err) + err.Error()
	r.line("-" + strings.Map(func(c rune) rune { return max(c, ' ') }, text[:min(len(text), maxErrorBytes)]))
}

// prefix is never ERR or WRONGTYPE: phpredis turns those into false, which an
// application may store as ID 0.
func prefix(err error) string {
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
