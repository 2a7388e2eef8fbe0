package ids

import (
	"errors"
	"math/rand/v2"
	"testing"
)

// The vectors are those of Rosetta Code's "Damm algorithm", and of the README of the npm package
// calculate-luhn-mod-n.
func TestCheckCharactersMatchPublishedVectors(t *testing.T) {
	for _, c := range []struct {
		digits alphabet
		text   string
	}{
		{decimal, "5724"},
		{decimal, "112946"},
		{"abcdef", "abcdefe"},
		{base62[:36], "1134806PJFB000010013CD18D"},
	} {
		last := len(c.text) - 1
		if got := c.digits.check([]byte(c.text[:last])); got != c.text[last] {
			t.Errorf("%s has the check character %c, want %c", c.text[:last], got, c.text[last])
		}
	}
}

func TestCheckCharacterCatchesTypingErrors(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, format := range []string{
		"{yyyy}{mm}{dd}{n:6}{check}", "INV-{yy}-{n}{check}", "T-{n:base32:8}{check}", "{n:base62}{check}",
		"INV-{scope}-{yy}{mm}-{n:4}{check}", "{n:base32}/{scope}{check}",
	} {
		d := formatted(format)
		f := d.Formatter()
		digits := f.parts[f.parts.index(checkPart)].digits
		for range 20 {
			series := Series{Period: d.Reset.Period(2027_11_23)}
			if d.Scoped {
				series.Scope = string(base62.append([]byte("a-"), r.Int64N(1e6), 0))
			}
			number := r.Int64N(1e6)
			id := f.Text(series, number)
			// Another spelling of the same ID is no error.
			expectCaught := func(typed string) {
				if s, n, err := f.Parse(typed); !errors.Is(err, ErrInvalid) && (s != series || n != number) {
					t.Errorf("%s: %s passes for %s", format, typed, id)
				}
			}
			for i := range len(id) {
				for _, c := range base62 {
					// A scope may hold more characters than a check character has values.
					if id[i] != '-' || c != rune(base62['-']) {
						expectCaught(id[:i] + string(c) + id[i+1:])
					}
				}
				if i == 0 {
					continue
				}
				ends := string(digits[0]) + string(digits[len(digits)-1])
				swapped := id[i:i+1] + id[i-1:i]
				if digits == decimal || swapped != ends && id[i-1:i+1] != ends && swapped != "-j" && swapped != "j-" {
					expectCaught(id[:i-1] + swapped + id[i+1:])
				}
			}
		}
	}
}
