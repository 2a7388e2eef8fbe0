// Package datedkey reads the keys under which applications keep a counter for each day, month or
// year in Redis, such as order:20270301.
//
// The state machine uses it, so a change to the forms needs a new command version.
package datedkey

import (
	"strings"

	"github.com/idraft/idraft/ids"
)

// Key is a key that ends in a colon and what looks like a period.
type Key struct {
	// Stem is what precedes that colon.
	Stem string
	// Reset is the kind of period, which the form of the ending decides.
	Reset ids.Reset
	// digits are those of the ending.
	digits string
}

// endings lists the forms of a period, with 0 for any digit. No key ends in two of them.
var endings = []struct {
	form  string
	reset ids.Reset
}{
	{":00000000", ids.Daily}, {":0000-00-00", ids.Daily}, {":0000:00:00", ids.Daily},
	{":000000", ids.Monthly}, {":0000-00", ids.Monthly}, {":0000:00", ids.Monthly},
	{":0000", ids.Yearly},
}

// maxBytes is the length of a key with the longest name, scope and ending.
const maxBytes = ids.MaxNameBytes + len(":") + ids.MaxScopeBytes + len(":0000-00-00")

// Parse splits a key, and reports whether it has the form of a dated one. Its period need not exist.
func Parse(key string) (Key, bool) {
	for _, ending := range endings {
		stem := len(key) - len(ending.form)
		if stem < 1 || len(key) > maxBytes {
			continue
		}
		if digits, ok := match(ending.form, key[stem:]); ok {
			return Key{Stem: key[:stem], Reset: ending.reset, digits: digits}, true
		}
	}
	return Key{}, false
}

// match returns the digits of text, if it has the form. Both have the same length.
func match(form, text string) (string, bool) {
	digits := make([]byte, 0, len("20270301"))
	for i := range len(form) {
		switch c := text[i]; {
		case form[i] == '0' && '0' <= c && c <= '9':
			digits = append(digits, c)
		case form[i] != c:
			return "", false
		}
	}
	return string(digits), true
}

// Period returns the first day of the key's period, and reports whether there is such a day.
func (k Key) Period() (ids.Date, bool) {
	full := k.digits + "0101"
	date, err := ids.ParseDate(full[:4] + "-" + full[4:6] + "-" + full[6:8])
	return date, err == nil
}

// Scoped splits the stem into a sequence's name and a scope. The scope has no colon, so there is
// only one way to do that.
func (k Key) Scoped() (name, scope string, ok bool) {
	colon := strings.LastIndexByte(k.Stem, ':')
	if colon < 1 || colon == len(k.Stem)-1 {
		return "", "", false
	}
	return k.Stem[:colon], k.Stem[colon+1:], true
}

// Pattern shows, for a message, what the keys of a sequence that resets look like.
func Pattern(name string, reset ids.Reset, scoped bool) string {
	if scoped {
		name += ":SCOPE"
	}
	switch reset {
	case ids.Yearly:
		return name + ":YYYY"
	case ids.Monthly:
		return name + ":YYYYMM"
	default:
		return name + ":YYYYMMDD"
	}
}
