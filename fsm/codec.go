package fsm

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A command or a record is encoded as its fixed fields, in order and without names,
// and then those of its optional fields that are not zero:
//
//	number          a uvarint
//	text            its length as a number, then its bytes
//	optional field  the byte 0, its name as text, then its value
//
// A value that uses no optional field therefore has the same bytes in every release.
// A reader never skips a field that it does not know: it would then apply the command
// differently from the other members, or drop the field when it next writes the record.

// coded is a command or a record. One method lists its fixed fields for reading and
// for writing, so that the two cannot disagree. A released list never changes.
type coded interface{ fields(*codec) }

// extended is a coded value that has optional fields, for each of which it calls
// [optional]. Released fields keep their order.
type extended interface{ optionalFields(*codec) }

// codec appends fields to buf or, if reading is set, takes them from it.
type codec struct {
	buf     []byte
	reading bool
	// newest is the newest optional field that has been written.
	newest Feature
	err    error
}

// optionalMarker is the byte before an optional field.
const optionalMarker = 0

var errMalformed = errors.New("malformed encoding")

func encode(v coded) []byte {
	c := &codec{buf: make([]byte, 0, 192)} // room for most values
	c.value(v)
	return c.buf
}

func decode(data []byte, v coded) error {
	c := codec{buf: data, reading: true}
	c.value(v)
	if c.err == nil && len(c.buf) > 0 {
		return errMalformed
	}
	return c.err
}

// value codes a whole command or record.
func (c *codec) value(v coded) {
	v.fields(c)
	if e, ok := v.(extended); ok {
		e.optionalFields(c)
	}
	if !c.reading {
		return
	}
	if name, _ := c.peekOptional(); len(name) > 0 {
		c.fail(fmt.Errorf("%w: this release has no field %q", ErrUnknownCommand, name))
	}
}

// optional codes an optional field with code, unless the field is zero. Zero must
// mean what was meant before the field existed.
func optional[T comparable](c *codec, field Feature, v *T, code func(*codec, *T)) {
	var zero T
	if c.reading {
		if name, rest := c.peekOptional(); string(name) == field.Name {
			c.buf = rest
			if code(c, v); *v == zero {
				c.fail(errMalformed) // no writer stores a zero
			}
		}
	} else if *v != zero {
		c.newest = newer(c.newest, field)
		c.buf = append(c.buf, optionalMarker)
		text(c, &field.Name)
		code(c, v)
	}
}

// peekOptional returns the name of the optional field that comes next, and the bytes
// after that name. The name is empty if something else comes next.
func (c *codec) peekOptional() (name, rest []byte) {
	if len(c.buf) == 0 || c.buf[0] != optionalMarker {
		return nil, nil
	}
	ahead := codec{buf: c.buf[1:], reading: true}
	n := length(&ahead, 0)
	return ahead.buf[:n], ahead.buf[n:]
}

// newestField returns the newest optional field that v uses, or else the zero Feature.
func newestField(v coded) Feature {
	e, ok := v.(extended)
	if !ok {
		return Feature{}
	}
	c := new(codec) // without a buffer, since most values have nothing to write
	e.optionalFields(c)
	return c.newest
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

// length codes the length of a list. Each item takes at least a byte, so a length
// above the bytes that are left is malformed.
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

func texts(c *codec, v *[]string) {
	for i := range length(c, len(*v)) {
		if c.reading {
			*v = append(*v, "")
		}
		text(c, &(*v)[i])
	}
}

// pointer codes whether *v is nil, and if not, what it points to.
func pointer[T any](c *codec, v **T, code func(*codec, *T)) {
	present := *v != nil
	if flag(c, &present); !present {
		return
	}
	if c.reading {
		*v = new(T)
	}
	code(c, *v)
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
