package ids

import (
	"slices"
	"strconv"
	"strings"
)

// MaxFormatBytes bounds the format of a sequence.
const MaxFormatBytes = 128

// partKind says what a part of a format stands for.
type partKind uint8

const (
	literalPart partKind = iota
	numberPart
	scopePart
	yearPart
	shortYearPart
	monthPart
	dayPart
	checkPart
)

// part is a field of a format, or the literal text between two fields.
type part struct {
	kind    partKind
	literal string
	// size is the part's length in bytes. For the number it is the width, which is 0 if there is
	// none, and for the scope it is 0.
	size int
	// digits is the alphabet of the number or of the check character.
	digits alphabet
}

var plainFields = map[string]part{
	"scope": {kind: scopePart},
	"yyyy":  {kind: yearPart, size: 4},
	"yy":    {kind: shortYearPart, size: 2},
	"mm":    {kind: monthPart, size: 2},
	"dd":    {kind: dayPart, size: 2},
	"check": {kind: checkPart, size: 1},
}

// likelyFields maps the names that people try to the fields that they mean.
var likelyFields = map[string]string{
	"year": "yyyy", "y": "yyyy", "month": "mm", "m": "mm", "day": "dd", "d": "dd",
	"date": "yyyy}{mm}{dd", "yyyymmdd": "yyyy}{mm}{dd", "yymmdd": "yy}{mm}{dd", "yyyymm": "yyyy}{mm", "yymm": "yy}{mm",
	"id": "n", "num": "n", "number": "n", "seq": "n", "tenant": "scope", "checksum": "check",
}

// parts is a format that has been read.
type parts []part

// index returns where the first part of a kind is, or -1.
func (ps parts) index(kind partKind) int {
	return slices.IndexFunc(ps, func(p part) bool { return p.kind == kind })
}

func (ps parts) has(kind partKind) bool { return ps.index(kind) >= 0 }

// size returns the sum of the parts' sizes.
func (ps parts) size() (sum int) {
	for _, p := range ps {
		sum += p.size
	}
	return sum
}

// splitFormat reads a format's syntax.
func splitFormat(format string) (parts, error) {
	var ps parts
	for rest := format; rest != ""; {
		literal := ""
		switch brace := strings.IndexAny(rest, "{}"); {
		case brace < 0:
			literal, rest = rest, ""
		case brace > 0:
			literal, rest = rest[:brace], rest[brace:]
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			literal, rest = rest[:1], rest[2:]
		default:
			name, after, closed := strings.Cut(rest[1:], "}")
			if rest[0] == '}' || !closed || strings.Contains(name, "{") {
				return nil, errFormat(format, "has a %c without its partner: write {{ or }} for a brace that is text", rest[0])
			}
			field, ok := parseField(name)
			if !ok {
				return nil, errField(format, name)
			}
			ps, rest = append(ps, field), after
			continue
		}
		ps = append(ps, part{literal: literal, size: len(literal)})
	}
	return ps, nil
}

// parseField reads what stands between two braces.
func parseField(name string) (p part, ok bool) {
	options := strings.Split(name, ":")
	if options[0] != "n" {
		p, ok = plainFields[name]
		return p, ok
	}
	p, options = part{kind: numberPart, digits: decimal}, options[1:]
	if len(options) > 0 {
		switch options[0] {
		case "base32":
			p.digits, options = base32, options[1:]
		case "base62":
			p.digits, options = base62, options[1:]
		}
	}
	if len(options) != 1 {
		return p, len(options) == 0
	}
	width, err := strconv.ParseUint(options[0], 10, 8)
	p.size = int(width)
	return p, err == nil && width >= 1 && width <= maxWidth
}

// errField refuses a field, and suggests the one that was probably meant.
func errField(format, name string) error {
	lower := strings.ToLower(strings.ReplaceAll(name, " ", ""))
	base, options, hasOptions := strings.Cut(lower, ":")
	likely := likelyFields[base]
	if _, ok := parseField(lower); ok {
		likely = lower
	} else if likely == "n" && hasOptions {
		likely += ":" + options
	}
	switch {
	case likely != "":
		return errFormat(format, "has the unknown field {%s}: write {%s}", name, likely)
	case base == "n":
		return errFormat(format, "has the unknown field {%s}: write the number as {n}, {n:6}, {n:base32}, {n:base62} or {n:base32:8}, "+
			"with a width from 1 to %d", name, maxWidth)
	}
	return errFormat(format, "has the unknown field {%s}: use {n}, {yyyy}, {yy}, {mm}, {dd}, {scope} or {check}, "+
		"and {{ or }} for a brace that is text", name)
}

func errFormat(format, fault string, args ...any) error {
	return ErrInvalid.Errorf("the format %q "+fault, append([]any{format}, args...)...)
}
