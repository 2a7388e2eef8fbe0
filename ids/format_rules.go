package ids

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// A format is admitted only if its text parses back to one period, one number and, if it shows
// one, one scope. Two different IDs then never have the same text.
//
// Only the number and the scope vary in length, and each occurs once. With the number alone, the
// length of the text gives the length of the number. With both, a separator between them gives it,
// or else the number is held to its width.

// validateFormat checks the format, and that every number of the sequence can be written in it.
func (d Definition) validateFormat() error {
	switch {
	case d.TextFormat == "":
		return nil
	case !d.Kind.Counts():
		return ErrInvalid.Errorf("a %v sequence cannot have a format: only a counter or a scrambled sequence can, so use a prefix", d.Kind)
	case d.Prefix != "" || d.Width != 0:
		return ErrInvalid.Errorf("a format takes the place of a prefix and a width: write them into it, as in INV-{n:6}")
	}
	f := d.Formatter()
	switch {
	case f.err != nil:
		return f.err
	case max(d.Start, d.Max) <= f.limit:
		return nil
	case !f.numeric:
		return f.errAmbiguous(d)
	case d.Kind == Scrambled:
		return errFormat(d.TextFormat, "is digits alone, so its width holds numbers up to %d, and this scrambled sequence has them up to %d: "+
			"write {n:%d}, or scramble fewer", f.limit, d.Max, len(strconv.FormatInt(d.Max, 10)))
	case d.Start > f.limit:
		return errFormat(d.TextFormat, "is digits alone, so its width holds numbers up to %d, and start %d overflows it: "+
			"start lower, or give {n} a greater width", f.limit, d.Start)
	}
	return errFormat(d.TextFormat, "is digits alone, so its width holds numbers up to %d, and max %d overflows it: "+
		"more numbers need a sequence with a greater width", f.limit, d.Max)
}

// errAmbiguous refuses a format in which nothing shows where the scope meets the number.
func (f *Formatter) errAmbiguous(d Definition) error {
	fix := "put a separator between them, as in {scope}-{n}"
	if d.Kind == Counter && f.limit >= d.Start {
		fix += ", or hold the number to its width with a max of " + strconv.FormatInt(f.limit, 10)
	}
	return errFormat(d.TextFormat, "is ambiguous: nothing shows where the scope ends and the number begins, so two IDs could have the same text: %s", fix)
}

// compile reads the format of d into f.
func (f *Formatter) compile(d Definition) (err error) {
	if err := checkText("the format", d.TextFormat, MaxFormatBytes); err != nil {
		return err
	}
	if f.parts, err = splitFormat(d.TextFormat); err != nil {
		return err
	}
	if fault := f.parts.fault(d); fault != "" {
		return errFormat(d.TextFormat, "%s", fault)
	}
	f.number = f.parts[f.parts.index(numberPart)]
	if check := f.parts.index(checkPart); check >= 0 {
		f.parts[check].digits = f.number.digits
		if f.parts[:check].has(scopePart) {
			f.parts[check].digits = base62
		}
	}
	if f.parts.has(shortYearPart) && !f.parts.has(yearPart) {
		f.firstYear, f.lastYear = 2000, 2099
	}
	f.numeric = false
	if f.parts.has(scopePart) {
		f.findSeparator()
	} else if f.parts.digitsAlone() {
		f.fitNumeric(d)
	}
	return nil
}

// fault says why the fields do not suit d, or returns "".
func (ps parts) fault(d Definition) string {
	repeats := func(kind partKind) bool { return ps.has(kind) && ps[ps.index(kind)+1:].has(kind) }
	year, month, day := ps.has(yearPart) || ps.has(shortYearPart), ps.has(monthPart), ps.has(dayPart)
	period := map[Reset]string{Yearly: "{yyyy}", Monthly: "{yyyy} and {mm}", Daily: "{yyyy}, {mm} and {dd}"}[d.Reset]
	switch {
	case !ps.has(numberPart):
		return "lacks the number, so its IDs would repeat: add {n}, or {n:6} for a width"
	case repeats(numberPart):
		return "has {n} twice, which is ambiguous: an ID holds one number"
	case repeats(scopePart):
		return "has {scope} twice, which is ambiguous: an ID holds one scope"
	case repeats(checkPart):
		return "has {check} twice: keep the last"
	case ps.has(checkPart) && ps.index(checkPart) < ps.index(numberPart):
		return "has {check} before {n}, and it covers only what precedes it: move it to the end"
	case ps.has(scopePart) && !d.Scoped:
		return "shows {scope}, and the sequence is not scoped: make it scoped, or leave the field out"
	case d.Reset == Never && (year || month || day):
		return "shows a date, which is that of the period, so the sequence needs a reset: daily, monthly or yearly"
	case d.Reset != Never && !year, d.Reset == Monthly && !month, d.Reset == Daily && (!month || !day):
		return "is ambiguous: the sequence resets " + d.Reset.String() + ", so its IDs would repeat unless they show the whole period: use " + period
	case d.Reset == Yearly && (month || day), d.Reset == Monthly && day:
		return "shows more than the period of a sequence that resets " + d.Reset.String() + ": use only " + period + ", or reset more often"
	}
	return ""
}

// findSeparator looks between the scope and the number for a literal byte that no other field
// there can hold. Seen from the number's side, the first such byte of an ID is then the format's
// own, whatever the scope holds. If there is none, the number is held to its width.
func (f *Formatter) findSeparator() {
	scope, number := f.parts.index(scopePart), f.parts.index(numberPart)
	between := f.parts[min(scope, number)+1 : max(scope, number)]
	taken := base62 // base 32 is read in either case, and a check character may be a letter
	if f.number.digits == decimal && !between.has(checkPart) {
		taken = decimal
	}
	offset := 0
	for _, p := range between {
		for i := range len(p.literal) {
			// Of several, keep the one that is nearest to the number.
			if taken.value(p.literal[i]) < 0 && (f.separator == 0 || scope < number) {
				f.separator, f.separatorAt = p.literal[i], f.parts[:min(scope, number)+1].size()+offset+i
			}
		}
		offset += p.size
	}
	if f.separator == 0 {
		f.limit = -1
		if f.number.size > 0 {
			f.limit = f.number.digits.highest(f.number.size)
		}
	}
}

// highest returns the highest number that has no more digits than width.
func (a alphabet) highest(width int) int64 {
	n, base := int64(1), int64(len(a))
	for range width {
		if n > math.MaxInt64/base {
			return math.MaxInt64
		}
		n *= base
	}
	return n - 1
}

// digitsAlone reports whether every ID consists of decimal digits.
func (ps parts) digitsAlone() bool {
	return !slices.ContainsFunc(ps, func(p part) bool {
		return p.kind == scopePart || p.kind == numberPart && p.digits != decimal || strings.Trim(p.literal, string(decimal)) != ""
	})
}

// lastNumericYear is the last year of a format whose numeric IDs would pass 63 bits before 9999.
const lastNumericYear = 2999

// fitNumeric makes a format of digits numeric, if its IDs fit 63 bits and differ as numbers too.
func (f *Formatter) fitNumeric(d Definition) {
	fits := func(year int, number int64) bool {
		text := f.appendText(nil, Series{Period: Date(year*10000 + 12_31)}, number)
		if check := f.parts.index(checkPart); check >= 0 {
			text[len(text)-f.parts[check:].size()] = '9'
		}
		_, err := strconv.ParseInt(string(text), 10, 64)
		return err == nil
	}
	year, limit := min(f.lastYear, lastNumericYear), decimal.highest(f.number.size)
	if f.number.size == 0 {
		// A number drops the leading zeros of its text. Without a width, nothing would tell how many
		// there were: {mm}{yy}{n} gives both 012711 and 12711.
		if first := f.parts[0]; first.kind != numberPart && first.kind != yearPart && (first.kind != literalPart || first.literal[0] == '0') {
			return
		}
		for width := maxWidth; width > 0 && limit == 0; width-- {
			if fits(year, decimal.highest(width)) {
				limit = decimal.highest(width)
			}
		}
		if limit == 0 || d.Kind == Scrambled && d.Max > limit {
			return
		}
	}
	if f.numeric = fits(year, limit); f.numeric {
		f.limit = limit
		if !fits(f.lastYear, limit) {
			f.lastYear = year
		}
	}
}

// describeMax returns the max for a message, and says so if no update can raise it.
func (d Definition) describeMax() string {
	text := strconv.FormatInt(d.Max, 10)
	if d.TextFormat != "" && d.Max < math.MaxInt64 && d.Formatter().limit == d.Max {
		text += ", which is all that the width of its format " + strconv.Quote(d.TextFormat) + " holds"
	}
	return text
}

// defaultMax returns the max of a counter that is given none: what the width of a numeric format
// holds, and otherwise the highest ID.
func (d Definition) defaultMax() int64 {
	if f := d.Formatter(); f.numeric {
		return f.limit
	}
	return math.MaxInt64
}
