package ids

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

// formatted returns a counter with a format, and with the reset and scope that its fields call for.
func formatted(format string) Definition {
	d := DefineCounter("s")
	d.TextFormat, d.Scoped = format, strings.Contains(format, "{scope}")
	switch {
	case strings.Contains(format, "{dd}"):
		d.Reset = Daily
	case strings.Contains(format, "{mm}"):
		d.Reset = Monthly
	case strings.Contains(format, "{yy"):
		d.Reset = Yearly
	}
	return d.WithDefaults()
}

func expectInvalid(t *testing.T, what string, err error, words string) {
	t.Helper()
	if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, want an invalid request with %q", what, err, words)
	}
}

// Issued IDs depend on these texts, so they may never change.
func TestFormatsGiveTheirTexts(t *testing.T) {
	for _, c := range []struct {
		format string
		number int64
		want   string
	}{
		{"INV-{yyyy}-{n:6}", 42, "INV-2027-000042"},
		{"INV-{yyyy}-{n:6}", 1234567, "INV-2027-1234567"},
		{"{yyyy}{mm}{dd}{n:6}", 42, "20270309000042"},
		{"{dd}.{mm}.{yy}/{n}", 42, "09.03.27/42"},
		{"{scope}-{yyyy}-{n:5}", 42, "eu-1-2027-00042"},
		{"{scope}/{n}", 0, "eu-1/0"},
		{"{n}号{scope}", 42, "42号eu-1"},
		{"{{{n}}}", 42, "{42}"},
		{"{n:base32}", 1234, "16J"},
		{"{n:base32:8}", 31, "0000000Z"},
		{"{n:base32}", math.MaxInt64, "7ZZZZZZZZZZZZ"},
		{"{n:base62}", 0, "0"},
		{"{n:base62}", math.MaxInt64, "AzL8n0Y58m7"},
		{"{n}{check}", 572, "5724"},
		{"A-{n:3}-{check}", 572, "A-572-4"},
		{"T-{n:base32:6}{check}", 1234, "T-00016JY"},
		{"INV-{scope}-{yy}{mm}-{n:4}{check}", 42, "INV-eu-1-2703-0042E"},
	} {
		d := formatted(c.format)
		if err := d.Validate(); err != nil {
			t.Fatal(err)
		}
		f, series := d.Formatter(), Series{Period: d.Reset.Period(2027_03_09)}
		if d.Scoped {
			series.Scope = "eu-1"
		}
		if got := f.Text(series, c.number); got != c.want {
			t.Errorf("%s gives %s, want %s", c.format, got, c.want)
		}
		if s, n, err := f.Parse(c.want); s != series || n != c.number || err != nil {
			t.Errorf("%s reads %s as %v, %d: %v", c.format, c.want, s, n, err)
		}
	}
}

func TestFormatsAreRefusedWithTheirCause(t *testing.T) {
	for format, words := range map[string]string{
		"INV-{yyyy}":               "lacks the number",
		"{{n}}":                    "lacks the number",
		"{n}-{n}":                  "{n} twice",
		"{scope}-{scope}-{n}":      "{scope} twice",
		"{n}{check}{check}":        "{check} twice",
		"{check}{n}":               "move it to the end",
		"{scope}{n}":               "ambiguous",
		"{n}{scope}":               "ambiguous",
		"{scope}{yyyy}{n:6}":       "with a max of 999999",
		"{scope}0{n}":              "ambiguous",
		"{scope}x{n:base62}":       "ambiguous",
		"{scope}o{n:base32}":       "ambiguous",
		"{mm}-{n}":                 "whole period",
		"{yyyy}{dd}-{n}":           "whole period",
		"INV-{YYYY}-{n}":           "write {yyyy}",
		"{N:6}":                    "write {n:6}",
		"{seq:6}":                  "write {n:6}",
		"${year}-{n}":              "write {yyyy}",
		"{date}-{n}":               "write {yyyy}{mm}{dd}",
		"{shop}-{n}":               "unknown field {shop}",
		"{}":                       "unknown field {}",
		"{n:0}":                    "width from 1 to 19",
		"{n:20}":                   "width from 1 to 19",
		"{n:-1}":                   "width from 1 to 19",
		"{n:hex}":                  "{n:base32}",
		"{n:6:base32}":             "{n:base32:8}",
		"{n":                       "without its partner",
		"{yy{n}":                   "without its partner",
		"{n}}":                     "without its partner",
		"{n}\x1b[2J":               "unprintable",
		strings.Repeat("{n}", 100): "the limit is 128",
	} {
		expectInvalid(t, format, formatted(format).Validate(), words)
	}
}

func TestFormatsMustSuitTheSequence(t *testing.T) {
	for _, c := range []struct {
		format string
		change func(*Definition)
		words  string
	}{
		{"{yyyy}{mm}-{n}", func(d *Definition) { d.Reset = Daily }, "use {yyyy}, {mm} and {dd}"},
		{"A{n}", func(d *Definition) { d.Reset = Yearly; *d = d.WithDefaults() }, "whole period"},
		{"{yyyy}{mm}-{n}", func(d *Definition) { d.Reset = Yearly }, "more than the period"},
		{"{yyyy}-{n}", func(d *Definition) { d.Reset, d.Zone, d.KeepPeriods = Never, "", 0 }, "needs a reset"},
		{"{scope}-{n}", func(d *Definition) { d.Scoped, d.MaxSeries = false, 0 }, "not scoped"},
		{"A{n}", func(d *Definition) { d.Prefix = "A" }, "place of a prefix"},
		{"A{n}", func(d *Definition) { d.Kind, d.UUIDVersion = UUID, 4 }, "cannot have a format"},
		{"{yyyy}{n:3}", func(d *Definition) { d.Start = 1000 }, "start 1000 overflows"},
		{"{yyyy}{n:3}", func(d *Definition) { d.Max = 1000 }, "max 1000 overflows"},
		{"{scope}{n:3}", func(d *Definition) { d.Max = 1000 }, "ambiguous"},
		{"", func(d *Definition) { *d = DefineScrambledDigits("s", 8); d.TextFormat = "{n:6}" }, "write {n:8}"},
	} {
		d := formatted(c.format)
		c.change(&d)
		expectInvalid(t, d.TextFormat, d.Validate(), c.words)
	}
}

func TestDigitsAloneAreNumericUpToTheirWidth(t *testing.T) {
	const textOnly = 0
	for format, want := range map[string]int64{
		"{n}":                    math.MaxInt64,
		"{n:19}":                 math.MaxInt64,
		"{n:6}":                  999_999,
		"{n}{check}":             1e17 - 1,
		"{yyyy}{n}":              1e15 - 1,
		"{yy}{mm}{n:4}{check}":   9999,
		"{yyyy}{mm}{dd}{n:11}":   1e11 - 1,
		"{yyyy}{mm}{dd}{n:12}":   textOnly,
		"{yy}{mm}{dd}{n:13}":     textOnly,
		"{mm}{yy}{n}":            textOnly,
		"A{n:6}":                 textOnly,
		"{n:base32:4}":           textOnly,
		"{scope}-{yyyy}{n:4}":    textOnly,
		"1234567890123456789{n}": textOnly,
	} {
		d := formatted(format)
		if err := d.Validate(); err != nil {
			t.Fatal(err)
		}
		if numeric := d.Formatter().Numeric(); numeric != (want != textOnly) || numeric && d.Max != want || !numeric && d.Max != math.MaxInt64 {
			t.Errorf("%s: numeric is %v and the max %d, want %d", format, numeric, d.Max, want)
		}
	}
	// A scrambled sequence cannot lower its max to make room for the check digit.
	d := DefineScrambledBits("s", 63)
	if d.TextFormat = "{n}{check}"; d.WithDefaults().Validate() != nil || d.Formatter().Numeric() {
		t.Errorf("63 scrambled bits and a check digit should be text: %v", d.Validate())
	}
}

func TestPeriodsThatAFormatCannotShowAreRefused(t *testing.T) {
	for format, years := range map[string][2]Date{"{yy}-{n}": {2000, 2099}, "{yyyy}{n:15}": {1000, 2999}, "{yy}/{yyyy}/{n}": {1000, 9999}} {
		f := formatted(format).Formatter()
		for _, year := range []Date{1000, 1999, 2000, 2099, 2100, 2999, 3000, 9999} {
			if err := f.CheckSeries(Series{Period: year*10000 + 1_01}); (err == nil) != (years[0] <= year && year <= years[1]) {
				t.Errorf("%s in %d: %v", format, year, err)
			}
		}
	}
}

func TestParseRejectsWhatWasNeverIssued(t *testing.T) {
	for _, c := range [][3]string{
		{"INV-{yyyy}-{n:6}", "INV-2027-42", "too short"},
		{"INV-{yyyy}-{n:6}", "", "too short"},
		{"INV-{yyyy}-{n:6}", "inv-2027-000042", "fixed text"},
		{"INV-{yyyy}-{n:6}", "INV-2027-0000042", "leading zeros"},
		{"INV-{yyyy}-{n:6}", "INV-2027-+00042", "wrong character"},
		{"INV-{yyyy}-{n:6}", "INV-2027-9223372036854775808", "too long"},
		{"INV-{yyyy}-{n:6}", "INV-2O27-000042", "not in digits"},
		{"{yyyy}{mm}{dd}{n:2}", "2027022901", "does not exist"},
		{"{yyyy}{mm}{dd}{n:2}", "20270228100", "too long"},
		{"{yyyy}/{yy}/{n}", "2027/28/1", "disagree"},
		{"{scope}-{n}", "-1", "too short"},
		{"{scope}-{n}", "a\x1b-1", "unprintable"},
		{"{n}{check}", "5727", "mistyped"},
		{"{n:base32}", "U", "wrong character"},
	} {
		_, _, err := formatted(c[0]).Formatter().Parse(c[1])
		expectInvalid(t, c[1], err, c[2])
	}
}

func TestBase32IsReadAsPeopleTypeIt(t *testing.T) {
	f := formatted("T-{n:base32:6}{check}").Formatter()
	for number := range int64(2000) {
		id := f.Text(Series{}, number)
		for _, typed := range []string{strings.ToLower(id), strings.NewReplacer("0", "O", "1", "I").Replace(id), strings.NewReplacer("0", "o", "1", "l").Replace(id)} {
			if _, got, err := f.Parse(typed); got != number || err != nil {
				t.Fatalf("%s for %s gives %d: %v", typed, id, got, err)
			}
		}
	}
}

// The pieces are few and short, and scopes are made of what formats and numbers hold, so that
// an ambiguous format soon gives one text twice.
func TestAnyAdmittedFormatReadsBack(t *testing.T) {
	pieces := []string{"{scope}", "{scope}", "{yyyy}", "{yy}", "{yy}{mm}", "{mm}{yy}{dd}", "{check}", "-", "-", "0", "1", "A", "z", "é", "{{"}
	numbers := []string{"{n}", "{n:1}", "{n:2}", "{n:17}", "{n:base32}", "{n:base32:2}", "{n:base62}", "{n:base62:1}"}
	letters := []string{"-", "0", "1", "1", "A", "z", "é", "{", "27"}
	type id struct {
		Series
		number int64
	}
	admitted, numeric := 0, 0
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 5))
		draw := func(from []string, n int) (text string) {
			for range n {
				text += from[r.IntN(len(from))]
			}
			return text
		}
		d := formatted(draw(pieces, r.IntN(4)) + draw(numbers, 1) + draw(pieces, r.IntN(4)))
		if r.IntN(4) == 0 {
			d.Max = 9 // which fits every width
		}
		if d.Validate() != nil {
			continue
		}
		f, texts, values := d.Formatter(), map[string]id{}, map[int64]id{}
		if admitted++; f.Numeric() {
			numeric++
		}
		for range 100 {
			want := id{number: min(d.Max, []int64{r.Int64N(13), r.Int64N(130), r.Int64() >> r.IntN(63), d.Max}[r.IntN(4)])}
			want.Period = d.Reset.Period([]Date{2001_01_01, 2011_11_11, 2001_11_01, 2099_12_31, 1101_01_11, 9999_12_31}[r.IntN(6)])
			if d.Scoped {
				want.Scope = draw(letters, 1+r.IntN(4))
			}
			if f.CheckSeries(want.Series) != nil {
				continue
			}
			text := f.Text(want.Series, want.number)
			if other, seen := texts[text]; seen && other != want || len(text) > f.MaxBytes(want.Series) {
				t.Fatalf("seed %d: %s gives %s for %v, which is too long or also that of %v", seed, d.TextFormat, text, want, other)
			}
			texts[text] = want
			if s, n, err := f.Parse(text); (id{s, n}) != want || err != nil {
				t.Fatalf("seed %d: %s reads %s as %v, %d, want %v: %v", seed, d.TextFormat, text, s, n, want, err)
			}
			// Damaged text is refused, or is the text of what it is read as.
			cut := r.IntN(len(text))
			damaged := text[:cut] + draw(letters, r.IntN(2)) + text[cut+r.IntN(len(text)-cut+1):]
			if s, n, err := f.Parse(damaged); err == nil && !strings.EqualFold(f.Text(s, n), damaged) {
				t.Fatalf("seed %d: %s reads %s as %s", seed, d.TextFormat, damaged, f.Text(s, n))
			}
			if !f.Numeric() {
				continue
			}
			value := f.Number(want.Series, want.number)
			parsed, err := strconv.ParseInt(text, 10, 64)
			if other, seen := values[value]; seen && other != want || parsed != value || err != nil {
				t.Fatalf("seed %d: %s gives %d for %v, which is not %s or also that of %v", seed, d.TextFormat, value, want, text, other)
			}
			values[value] = want
			if s, n, err := f.ParseTextOrNumber(strconv.FormatInt(value, 10)); (id{s, n}) != want || err != nil {
				t.Fatalf("seed %d: %s reads %d as %v, %d, want %v: %v", seed, d.TextFormat, value, s, n, want, err)
			}
		}
	}
	if admitted < 1500 || numeric < 100 {
		t.Errorf("only %d formats were admitted, and %d were numeric", admitted, numeric)
	}
}

func TestTextAllocatesOnceAndNumberNever(t *testing.T) {
	series := Series{Scope: strings.Repeat("s", MaxScopeBytes), Period: 2027_03_01}
	prefixed := DefineCounter("s")
	prefixed.Prefix, prefixed.Width = "order-", 10
	for _, d := range []Definition{prefixed, formatted("{yyyy}{mm}{dd}{n:9}{check}"), formatted("INV-{scope}-{yy}-{n:base32:8}{check}")} {
		f := d.Formatter()
		allocations := testing.AllocsPerRun(10, func() {
			if f.Text(series, 123456) == "" || f.Numeric() && f.Number(series, 123456) == 0 {
				t.Error("no ID")
			}
		})
		if allocations > 1 {
			t.Errorf("%q takes %v allocations", d.TextFormat, allocations)
		}
	}
}
