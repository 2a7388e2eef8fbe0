package fsm

import (
	"encoding/binary"
	"errors"
)

// coded is a value with a binary form. One method lists its fields for both
// directions, so that they cannot disagree. A released list never changes: new
// fields need a new command or record.
type coded interface{ fields(*codec) }

// codec appends fields to buf, or takes them from it.
type codec struct {
	buf     []byte
	reading bool
	err     error
}

var errMalformed = errors.New("malformed encoding")

func encode(v coded) []byte {
	c := codec{buf: make([]byte, 0, 128)}
	v.fields(&c)
	return c.buf
}

func decode(data []byte, v coded) error {
	c := codec{buf: data, reading: true}
	v.fields(&c)
	if c.err == nil && len(c.buf) > 0 {
		return errMalformed
	}
	return c.err
}

func (c *codec) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.buf = nil
}

func number[T ~uint8 | ~uint32 | ~uint64 | ~int | ~int64](c *codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	u, n := binary.Uvarint(c.buf)
	if n <= 0 || uint64(T(u)) != u {
		c.fail(errMalformed)
		return
	}
	*v, c.buf = T(u), c.buf[n:]
}

// length codes the length of a list whose items take a byte or more each.
func length(c *codec, n int) int {
	number(c, &n)
	if c.reading && (n < 0 || n > len(c.buf)) {
		c.fail(errMalformed)
		return 0
	}
	return n
}

func text(c *codec, v *string) {
	n := length(c, len(*v))
	if c.reading {
		*v, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func flag(c *codec, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	number(c, &n)
	if c.reading {
		*v = n != 0
	}
}
