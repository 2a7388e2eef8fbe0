package rpc

import (
	"fmt"
	"regexp"

	"github.com/idraft/idraft/ids"
)

// placeholder matches what people write for a field, in this notation or another: {yyyy}, ${year},
// <year>, $YEAR, %Y, %06d, or a bare YYYY.
var placeholder = regexp.MustCompile(`\$?\{[^{}]*\}|<\w+>|\$[A-Za-z]{2,}|%\d*[A-Za-z]|(?i:yyyy|yy-?mm)`)

// definitionWarnings names what is valid in def, but may not be what its author expects.
func definitionWarnings(def ids.Definition) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if field := placeholder.FindString(def.Prefix); field != "" {
		warn("the prefix %q looks like a format, but a prefix is issued literally, with %q in every ID: "+
			"for dates, use --format with --reset, as in --reset yearly --format 'INV-{yyyy}-{n:6}'", def.Prefix, field)
	}
	formatter := def.Formatter()
	if def.Reset != ids.Never && !formatter.ShowsPeriod() {
		warn("the IDs of sequence %q do not show their period, so each period issues the same ones again: "+
			"store the period beside them, or use a --format with the date", def.Name)
	}
	if def.Scoped && !formatter.ShowsScope() {
		warn("the IDs of sequence %q do not show their scope, so each scope issues the same ones: "+
			"store the scope beside them, or use a --format with {scope}", def.Name)
	}
	if formatter.DigitsAlone() && !formatter.Numeric() {
		warn("the format %q is digits alone, but its IDs are text only, since they could overflow 63 bits or be equal as numbers: "+
			"for numeric IDs, give {n} a width that leaves at most 18 digits in all", def.TextFormat)
	}
	return warnings
}
