package apply

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/idraft/idraft/internal/attribute"
)

// maxTypos is how many letters a key may differ by from the one that it is taken for.
const maxTypos = 2

// keyHint says what to write in place of an unknown key.
func keyHint(key string) string {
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
