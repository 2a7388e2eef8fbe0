package ids

import (
	"fmt"
	"math"
	"strings"
)

// Parse is the inverse of [Formatter.Text]. The series has only the parts that the format shows.
// A format in base 32 may be read in either case, with I or L for 1 and O for 0. Any other text
// must be exactly as it was issued.
func (f *Formatter) Parse(text string) (Series, int64, error) {
	switch {
	case f.err != nil:
		return Series{}, 0, f.err
	case f.def.TextFormat == "":
		number, err := f.def.Parse(text)
		return Series{}, number, err
	}
	series, number, fault := f.parse(text)
	if fault != "" {
		return Series{}, 0, ErrInvalid.Errorf("%.*q is no ID of sequence %q, whose format is %q: %s", maxTextBytes, text, f.def.Name, f.def.TextFormat, fault)
	}
	return series, number, nil
}

// ParseTextOrNumber is [Formatter.Parse] for an ID that may also be the result of
// [Formatter.Number], which lacks the leading zeros of the text.
func (f *Formatter) ParseTextOrNumber(id string) (Series, int64, error) {
	shortest := f.parts.size() - f.number.size + max(1, f.number.size)
	isNumber := id == "0" || id != "" && id[0] != '0'
	if missing := shortest - len(id); f.numeric && isNumber && missing > 0 {
		if series, number, fault := f.parse(strings.Repeat("0", missing) + id); fault == "" {
			return series, number, nil
		}
	}
	return f.Parse(id)
}

// parse returns what text holds, or why it is no ID.
func (f *Formatter) parse(text string) (s Series, number int64, fault string) {
	numberSize, scopeSize := f.measure(text)
	if numberSize < max(1, f.number.size) || f.ShowsScope() && scopeSize < 1 {
		return s, 0, "it is too short, or lacks a separator: write it in full, with any leading zeros"
	}
	year, month, day := int64(0), int64(1), int64(1)
	// read is text in the spelling that Text gives it.
	read := make([]byte, 0, len(text))
	for _, p := range f.parts {
		size := p.size
		switch p.kind {
		case numberPart:
			size = numberSize
		case scopePart:
			size = scopeSize
		default:
		}
		field := text[len(read):][:size]
		switch p.kind {
		case literalPart:
			if field != p.literal && (f.number.digits != base32 || !strings.EqualFold(field, p.literal)) {
				return s, 0, "its fixed text differs"
			}
			field = p.literal
		case scopePart:
			if s.Scope = field; checkScope(field) != nil {
				return s, 0, "its scope is too long or unprintable, or has a space at one end"
			}
		case checkPart:
			if field = p.digits.respell(field); field[0] != p.digits.check(read) {
				return s, 0, "the check character does not match, so it is mistyped"
			}
		case numberPart:
			field = p.digits.respell(field)
			var ok bool
			if number, ok = p.digits.parse(field); !ok || number > f.limit {
				return s, 0, "its number has a wrong character, or is too long"
			}
		default:
			field = f.number.digits.respell(field)
			value, ok := decimal.parse(field)
			if !ok {
				return s, 0, "its date is not in digits"
			}
			switch {
			case p.kind == yearPart:
				year = value
			case p.kind == monthPart:
				month = value
			case p.kind == dayPart:
				day = value
			case !f.parts.has(yearPart):
				year = 2000 + value
			}
		}
		read = append(read, field...)
	}
	if f.ShowsPeriod() {
		if year < int64(f.firstYear) || year > int64(f.lastYear) {
			return s, 0, fmt.Sprintf("its year is %d, and the format can show only the years %d to %d", year, f.firstYear, f.lastYear)
		}
		if s.Period = Date(year*10000 + month*100 + day); !s.Period.Valid() {
			return s, 0, "it shows a month or a day that does not exist"
		}
	}
	if f.Text(s, number) != string(read) {
		return s, 0, "its number has too many leading zeros, or its dates disagree"
	}
	return s, number, ""
}

// measure returns the lengths that the number and the scope have in text, if it is an ID. With
// the other parts they add up to the length of text, and may be negative.
func (f *Formatter) measure(text string) (numberSize, scopeSize int) {
	spare := len(text) - f.parts.size()
	if !f.ShowsScope() {
		return f.number.size + spare, 0
	}
	grown := 0 // how far the number has grown past its width
	switch number := f.parts.index(numberPart); {
	case spare < 0 || f.separator == 0:
	case number < f.parts.index(scopePart):
		// The parts before the number may hold the separator too, so the search starts at the number.
		from := f.parts[:number].size()
		grown = from + strings.IndexByte(text[from:], f.separator) - f.separatorAt
	default:
		to := len(text) - f.parts[number+1:].size()
		grown = spare - (strings.LastIndexByte(text[:to], f.separator) - f.separatorAt)
	}
	return f.number.size + grown, spare - grown
}

// respell returns text with each byte as [alphabet.canonical] reads it.
func (a alphabet) respell(text string) string {
	digits := []byte(text)
	for i, c := range digits {
		digits[i] = a.canonical(c)
	}
	return string(digits)
}

// parse reads a number of 63 bits at most.
func (a alphabet) parse(text string) (n int64, ok bool) {
	for i := range len(text) {
		digit, base := int64(a.value(text[i])), int64(len(a))
		if digit < 0 || n > (math.MaxInt64-digit)/base {
			return 0, false
		}
		n = n*base + digit
	}
	return n, true
}
