package migrate

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

var (
	// exponentName needs a point or a sign, since 12e34 is more likely a hexadecimal name.
	exponentName = regexp.MustCompile(`^-?\d+([.,]\d+[eE][-+]?|[eE][-+])\d+$`)
	errorValue   = regexp.MustCompile(`^#(N/A|(NAME|REF|VALUE|NUM|NULL|DIV/0)[?!])$`)
	totalLabel   = regexp.MustCompile(`(?i)^((grand )?totals?|sum|summe|gesamt|合计|总计|合計):?$`)
)

// name returns the name of the sequence in r. It refuses one that a spreadsheet may have
// respelled: callers who ask for 101 would not find the counter under 101.0, and a
// sequence that is created for them would start again at 1.
func (rr rowReader) name(r row) (string, error) {
	name, err := rr.required(r, "name")
	if err != nil {
		return "", err
	}
	// A leading tab is how an export keeps a spreadsheet from taking text for a number.
	if c := r.cells[rr.layout["name"]]; c.kind != numeral && (!rr.spreadsheet || strings.HasPrefix(c.text, "\t")) {
		return name, nil
	}
	n, err := parseNumber(name)
	_, zeros := longTail(n)
	var cause string
	switch {
	case err == nil && !isDigits(strings.TrimPrefix(name, "+")):
		cause = fmt.Sprintf("it may be the number %d as a spreadsheet writes it", n)
	case ambiguous.MatchString(name), exponentName.MatchString(name):
		cause = "it may be a number as a spreadsheet writes it"
	case zeros && rr.namesMaybeRounded:
		cause = fmt.Sprintf("it has only zeros after digit %d, where a spreadsheet drops digits", spreadsheetDigits)
	case errorValue.MatchString(name):
		cause = "it is what a spreadsheet shows for an error"
	default:
		return name, nil
	}
	return "", fmt.Errorf("the name %.40q is ambiguous, as %s: write it as callers do; "+
		"if it is right, give it as a string in SQL or JSON", name, cause)
}

// checkTotal refuses a last row that only adds up the others, as in a spreadsheet.
func (rr rowReader) checkTotal(rows []row) error {
	if !rr.spreadsheet || len(rows) < 2 {
		return nil
	}
	last := rows[len(rows)-1]
	if !totalLabel.MatchString(rr.cell(last, "name").text) {
		return nil
	}
	sum := new(big.Int)
	for _, r := range rows[:len(rows)-1] {
		n, _ := parseNumber(rr.cell(r, "mark").text) // a bad number is reported with its row
		sum.Add(sum, big.NewInt(n))
	}
	if total, err := parseNumber(rr.cell(last, "mark").text); err == nil && sum.Cmp(big.NewInt(total)) == 0 {
		return errorAt(last.line, "this looks like the total of the rows above it: remove it, or move it up if it is a counter")
	}
	return nil
}

// otherSpellings returns the normal forms of name that differ from it. They look the
// same, and MySQL's usual collations take them for the same, but idraft compares bytes.
func otherSpellings(name string) []string {
	forms := slices.Compact([]string{norm.NFC.String(name), norm.NFD.String(name)})
	return slices.DeleteFunc(forms, func(form string) bool { return form == name })
}

func isFullWidth(r rune) bool {
	return width.LookupRune(r).Kind() == width.EastAsianFullwidth && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// warnOfSpelling returns a warning if callers who type name would send other bytes, and
// otherwise "". The name stays as it is, since the old service may really have had it.
func warnOfSpelling(name string) string {
	switch {
	case !norm.NFC.IsNormalString(name):
		return fmt.Sprintf("the name %+q is not in Unicode's composed form (NFC), as can happen on macOS. "+
			"It is kept as it is, so callers that send %+q will not find it.", name, norm.NFC.String(name))
	case strings.ContainsFunc(name, func(r rune) bool { return r != ' ' && unicode.IsSpace(r) }):
		return fmt.Sprintf("the name %+q has a special space, as text from a web page can. "+
			"It is kept as it is, so callers that send a plain space will not find it.", name)
	case strings.ContainsFunc(name, isFullWidth):
		return fmt.Sprintf("the name %q has full-width letters or digits. It is kept as it is, so callers that send %q will not find it.",
			name, width.Fold.String(name))
	}
	return ""
}
