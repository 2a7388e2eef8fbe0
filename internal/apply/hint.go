package apply

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/idraft/idraft/internal/attribute"
)

// maxTypos is how many letters a key may differ by from the one that it is taken for.
const maxTypos = 2

// Text that is copied from a web page is often indented with no-break spaces.
const (
	noBreakSpace = '\u00a0'
	noBreakHint  = "replace the no-break spaces (U+00A0) with plain ones"
)

// syntaxHint says what to look for in a line that is not YAML.
func syntaxHint(previous, line string) string {
	_, value, _ := strings.Cut(line, ": ")
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.ContainsRune(previous+line, noBreakSpace): // after a colon, one spoils the next line
		return noBreakHint
	case strings.HasPrefix(line, "<<<<<<<"):
		return "resolve the merge conflict"
	case strings.ContainsAny(value, `{}[]:*&!%@"'`):
		return "put the whole value in one pair of quotes if it is text"
	}
	return "check the indentation, and that a colon and a space follow the key"
}

// topKeyHint says what to write in place of an unknown key at the top level.
func topKeyHint(key string) string {
	if strings.ContainsRune(key, noBreakSpace) {
		return noBreakHint
	}
	return "the top level takes `sequences`, and keys that begin with x- to hold anchors"
}

// keyHint says what to write in place of an unknown key.
func keyHint(key string) string {
	if strings.ContainsRune(key, noBreakSpace) {
		return noBreakHint
	}
	known := []string{"name"}
	for _, a := range attribute.All {
		known = append(known, a.Name)
	}
	key = strings.ToLower(strings.TrimLeft(key, "-"))
	distance := func(name string) int { return levenshtein.ComputeDistance(key, name) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	switch {
	case distance(nearest) <= min(maxTypos, len(nearest)/2):
		return "did you mean " + nearest + "?"
	case key == "kind":
		return "a sequence is a counter unless it has snowflake, uuid, scramble-bits or scramble-digits"
	}
	return "the keys are name and the flags of `idraft sequence create` that define a sequence"
}
