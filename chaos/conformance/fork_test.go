package conformance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// forkAndTake has a Python client take IDs, and then children of its process, by turns.
func forkAndTake(t *testing.T, source string, how method) *scenario {
	if !slices.Contains(strings.Split(*clientNames, ","), "python") {
		t.Skip("pass -clients python; see docs/chaos.md")
	}
	s := newScenario(t)
	s.create(ids.DefineCounter("unique"))
	s.create(ids.DefineScrambledBits("scrambled", 40))
	parent := s.connectOne("python", source, must.Timeout, s.leaderFirst())
	for range 4 {
		must.Succeed(t, parent.next(10, "unique", "scrambled"))
		for _, sequence := range []string{"unique", "scrambled"} {
			_, err := s.newCaller("a child", parent.driver).take(call{method: how, sequence: sequence, count: 10})
			must.Succeed(t, err)
		}
	}
	return s
}

func TestAForkedChild(t *testing.T) {
	for _, how := range []method{fork, bareFork} {
		t.Run(string(how), func(t *testing.T) { forkAndTake(t, pythonSource, how).judge() })
	}
}

func TestTheSuiteFailsWithoutTheForkCheck(t *testing.T) {
	source := t.TempDir()
	must.Succeed(t, os.CopyFS(source, os.DirFS(pythonSource)))
	path := filepath.Join(source, "idraft/_fork.py")
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
	forkCheck := regexp.MustCompile(`(?s)(def is_current\(self\) -> bool:.*?\n        return )[^\n]+`)
	if !forkCheck.Match(text) {
		t.Fatalf("%s has no fork check to take out", path)
	}
	must.Succeed(t, os.WriteFile(path, forkCheck.ReplaceAll(text, []byte("${1}True")), 0o600))

	violations := forkAndTake(t, source, bareFork).violations()
	if !slices.ContainsFunc(violations, func(v check.Violation) bool { return v.Rule == "no-overlap" }) {
		t.Errorf("the checkers found no duplicate, only %+v", violations)
	}
}
