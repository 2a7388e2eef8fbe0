package migrate

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// spreadsheetDigits is how many digits of a number a spreadsheet keeps.
const spreadsheetDigits = 15

var (
	scientific = regexp.MustCompile(`^[-+]?[\d.,]+[eE][-+]?\d+$`)
	ambiguous  = regexp.MustCompile(`^\d{1,3}[.,]\d{3}$`)
	// Both may end in a fraction of zeros, behind the mark that does not group.
	pointDecimal = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(?:[, '’\x{a0}\x{202f}]\d{3})+)(?:\.0+)?$`)
	commaDecimal = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(?:[. '’\x{a0}\x{202f}]\d{3})+)(?:,0+)?$`)
)

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// parseNumber reads a whole number that has one meaning in every locale. Its
// error completes a sentence that begins with the value.
func parseNumber(text string) (int64, error) {
	if text = strings.TrimPrefix(text, "+"); !isDigits(text) {
		match := pointDecimal.FindStringSubmatch(text)
		if match == nil {
			match = commaDecimal.FindStringSubmatch(text)
		}
		switch {
		case scientific.MatchString(text):
			return 0, errors.New("is in scientific notation and may have lost digits: export the table again, without a spreadsheet")
		case ambiguous.MatchString(text):
			return 0, errors.New("is ambiguous, as the separator may mark thousands or decimals: write digits only")
		case strings.HasPrefix(text, "-"):
			return 0, errors.New("is negative")
		case match == nil:
			return 0, errors.New("is not a whole number")
		}
		text = strings.Join(strings.FieldsFunc(match[1], func(r rune) bool { return r < '0' || r > '9' }), "")
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("is above the highest ID, 2^63-1")
	}
	return n, nil
}

// longTail reports whether n has more digits than a spreadsheet keeps, and
// whether those are all zeros, as it would leave them.
func longTail(n int64) (long, zeros bool) {
	digits := strconv.FormatInt(n, 10)
	if len(digits) <= spreadsheetDigits {
		return false, false
	}
	return true, strings.Trim(digits[spreadsheetDigits:], "0") == ""
}
