package auth

import (
	"strings"

	"github.com/idraft/idraft/ids"
)

// Match reports whether name fits pattern, in which * stands for any text and a
// backslash makes the next character plain. Unlike in a path, / is ordinary.
func Match(pattern, name string) bool {
	// star and resume say where to go on if the latest star must take one byte more.
	p, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			star, resume = p, n
			continue
		}
		if p+1 < len(pattern) && pattern[p] == '\\' {
			p++
		}
		switch {
		case p < len(pattern) && pattern[p] == name[n]:
			p, n = p+1, n+1
		case star >= 0:
			resume++
			p, n = star, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// Literal returns the pattern that matches name alone.
func Literal(name string) string { return strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace(name) }

// CheckPatterns reports why a list of patterns cannot be used.
func CheckPatterns(patterns []string) error {
	size := 0
	for _, pattern := range patterns {
		if ids.CheckName(pattern) != nil {
			return ids.ErrInvalid.Errorf("%.600q is no pattern: that is a sequence's name, in which * stands for any text", pattern)
		}
		size += len(pattern)
	}
	if len(patterns) > maxPatterns || size > maxPatternBytes {
		return ids.ErrInvalid.Errorf("there may be %d patterns of %d bytes in all", maxPatterns, maxPatternBytes)
	}
	return nil
}
