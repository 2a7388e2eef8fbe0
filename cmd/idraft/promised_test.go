package main

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/internal/must"
)

var promise = flag.Bool("promise", false, "add what is new to the list of released names")

func TestTheCommandLineKeepsItsPromises(t *testing.T) {
	var lines []string
	walk(newRoot(quietProcess()), func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		lines = append(lines, cmd.CommandPath())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			// The flag, its shorthand and its variable each get a line, so that a flag can
			// gain a shorthand without changing a released line.
			line := cmd.CommandPath() + " --" + flag.Name
			lines = append(lines, line)
			if flag.Shorthand != "" {
				lines = append(lines, line+" -"+flag.Shorthand)
			}
			if name := variable(cmd, flag); name != "" {
				lines = append(lines, line+" $"+name)
			}
		})
	})
	checkReleased(t, "../../api/cli.txt", lines)
}

// checkReleased compares what the program offers with the file at path, which lists
// what has been released. It fails if a listed line is no longer offered, since that
// would break users, or if an offered line is not listed yet. With -promise it adds
// the new lines to the file instead. It never removes a line.
func checkReleased(t *testing.T, path string, offered []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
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
	must.Succeed(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
}

// missing returns the lines that from lacks.
func missing(lines, from []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) })
}
