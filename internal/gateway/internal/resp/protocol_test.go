package resp

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"*2\r\n$4\r\nINCR\r\n$1\r\na\r\nPING\r\n", "incr  a\n", "*0\r\n", "*-1\r\n", "*1\r\n$0\r\n\r\n",
		"*1\r\n$99999999999999999999\r\n", "GET / HTTP/1.1\r\n", "\r\n",
	} {
		f.Add([]byte(seed), uint16(5))
	}
	f.Fuzz(func(t *testing.T, input []byte, cut uint16) {
		args, size, err := parse(input, nil)
		if size > min(len(input), maxCommandBytes) || err != nil && size != 0 {
			t.Fatalf("size %d with error %v", size, err)
		}
		if size == 0 {
			return
		}
		if _, n, err := parse(input[:int(cut)%size], nil); n != 0 || err != nil {
			t.Fatalf("part of a command gives size %d and error %v", n, err)
		}
		var out replyBuffer
		out.array(len(args))
		for _, arg := range args {
			out.bulk(string(arg))
		}
		if again, _, err := parse(out.bytes, nil); !errors.Is(err, errTooLarge) && !slices.EqualFunc(args, again, bytes.Equal) {
			t.Fatalf("%q came back as %q, %v", args, again, err)
		}
	})
}

func TestErrorTextCannotBreakFraming(t *testing.T) {
	var out replyBuffer
	out.fail(errors.New("a\r\n:1\nb"))
	if got := string(out.bytes); got != "-REFUSED a  :1 b\r\n" {
		t.Errorf("got %q", got)
	}
}
