// Package promised holds tests to the lists in the folder api: what has been
// released, a line for each name, and so must keep working.
package promised

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var promise = flag.Bool("promise", false, "add what is new to the list of released names")

// Check fails if a line of the file is not among those offered, which would break
// users, or if one that is offered has not been listed. The flag -promise adds
// the new lines, and never removes one.
func Check(t *testing.T, path string, offered []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range missing(listed, offered) {
		t.Errorf("this was released, and is gone or has changed: %s", line)
	}
	added := missing(offered, listed)
	if !*promise {
		for _, line := range added {
			t.Errorf("this is new; if it is to stay for good, run .ci/generate: %s", line)
		}
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(listed, added))))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

// missing returns the lines that from lacks.
func missing(lines, from []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) })
}
