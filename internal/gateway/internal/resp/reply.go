package resp

import (
	"errors"
	"strconv"
	"strings"

	"github.com/idraft/idraft/ids"
)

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
