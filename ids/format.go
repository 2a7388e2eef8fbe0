package ids

import (
	"math"
	"strconv"
)

// maxTextBytes bounds the text of an ID that has a format.
const maxTextBytes = MaxFormatBytes + MaxScopeBytes + maxWidth

// Formatter turns the numbers of a sequence into its IDs, and back. For a scrambled sequence the
// number is the scrambled one. It is safe for concurrent use.
//
// A format is literal text with these fields, and {{ and }} for braces:
//
//	{n} {n:6}                the number, padded with zeros to a width
//	{n:base32} {n:base62}    the same in another base; a width may follow, as in {n:base32:8}
//	{yyyy} {yy} {mm} {dd}    the period
//	{scope}                  the scope
//	{check}                  a check character over what precedes it
type Formatter struct {
	def Definition
	// err is the fault of a format that [Definition.Validate] would refuse.
	err error
	// parts is empty if the sequence has no format.
	parts  parts
	number part

	numeric bool
	// limit is the highest number that may be written, and the years bound the periods.
	limit               int64
	firstYear, lastYear int
	// separator, unless 0, is a literal byte between the scope and the number that tells them apart.
	// separatorAt is its offset if both have just the size of their parts.
	separator   byte
	separatorAt int
}

// Formatter returns the sequence's Formatter. Keep it, since it has to read the format.
func (d Definition) Formatter() *Formatter {
	f := &Formatter{def: d, numeric: d.Kind != UUID, limit: math.MaxInt64, firstYear: firstDate.Year(), lastYear: lastDate.Year()}
	if d.TextFormat != "" {
		if err := f.compile(d); err != nil {
			return &Formatter{def: d, err: err}
		}
	}
	return f
}

// NeedsFinishing reports whether the values of a range are not yet IDs, because the sequence has
// a format or shards.
func (d Definition) NeedsFinishing() bool { return d.TextFormat != "" || d.Shards != 0 }

// Numeric reports whether the IDs are numbers as well as text. Only a UUID, and a format that is
// not digits alone within 63 bits, is text only.
func (f *Formatter) Numeric() bool { return f.numeric }

// DigitsAlone reports whether the sequence has a format that gives nothing but decimal digits.
func (f *Formatter) DigitsAlone() bool { return len(f.parts) > 0 && f.parts.digitsAlone() }

// ShowsScope reports whether an ID holds its scope.
func (f *Formatter) ShowsScope() bool { return f.parts.has(scopePart) }

// ShowsPeriod reports whether an ID holds its period.
func (f *Formatter) ShowsPeriod() bool { return f.parts.has(yearPart) || f.parts.has(shortYearPart) }

// CheckSeries reports why the IDs of a series cannot be written so that they read back.
func (f *Formatter) CheckSeries(s Series) error {
	if year := s.Period.Year(); f.ShowsPeriod() && (year < f.firstYear || year > f.lastYear) {
		return errFormat(f.def.TextFormat, "can show only the years %d to %d, and so has no IDs for %s: check the date and the clocks",
			f.firstYear, f.lastYear, f.def.SeriesName(s))
	}
	return f.err
}

// MaxBytes returns the greatest length of an ID of the series in its text form.
func (f *Formatter) MaxBytes(s Series) int {
	size := len(f.def.Prefix) + f.parts.size() - f.number.size + maxWidth
	switch {
	case f.def.Kind == UUID:
		return len(f.def.Prefix) + len("00000000-0000-0000-0000-000000000000")
	case f.ShowsScope():
		return size + len(s.Scope)
	}
	return size
}

// Text returns the ID of a number in its text form. The series must have passed
// [Formatter.CheckSeries].
func (f *Formatter) Text(s Series, number int64) string {
	if f.def.TextFormat == "" {
		return f.def.Format(number)
	}
	var buffer [maxTextBytes]byte
	return string(f.appendText(buffer[:0], s, number))
}

// Number returns the ID of a number as a number. The Formatter must be numeric.
func (f *Formatter) Number(s Series, number int64) int64 {
	if f.def.TextFormat == "" {
		return number
	}
	if !f.numeric || number > f.limit {
		panic("ids: a number outside the format would become another's ID")
	}
	var buffer [maxTextBytes]byte
	var id int64
	for _, digit := range f.appendText(buffer[:0], s, number) {
		id = id*10 + int64(digit-'0')
	}
	return id
}

// appendText appends an ID to text, which must be empty.
func (f *Formatter) appendText(text []byte, s Series, number int64) []byte {
	for i := range f.parts {
		switch p := &f.parts[i]; p.kind {
		case literalPart:
			text = append(text, p.literal...)
		case numberPart:
			text = p.digits.append(text, number, p.size)
		case scopePart:
			text = append(text, s.Scope...)
		case yearPart:
			text = appendPair(appendPair(text, s.Period.Year()/100), s.Period.Year())
		case shortYearPart:
			text = appendPair(text, s.Period.Year())
		case monthPart:
			text = appendPair(text, int(s.Period.Month()))
		case dayPart:
			text = appendPair(text, s.Period.Day())
		case checkPart:
			text = append(text, p.digits.check(text))
		}
	}
	return text
}

// appendPair appends the last two decimal digits of n.
func appendPair(text []byte, n int) []byte { return append(text, decimal[n/10%10], decimal[n%10]) }

// append appends n, padded with zeros to the width.
func (a alphabet) append(text []byte, n int64, width int) []byte {
	var buffer [maxWidth]byte
	var digits []byte
	if a == decimal {
		digits = strconv.AppendInt(buffer[:0], n, 10)
	} else {
		i, base := len(buffer), int64(len(a))
		for ; n > 0 || i == len(buffer); n /= base {
			i--
			buffer[i] = a[n%base]
		}
		digits = buffer[i:]
	}
	for range width - len(digits) {
		text = append(text, '0')
	}
	return append(text, digits...)
}
