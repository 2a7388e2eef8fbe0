package e2e

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestUpgradeKeepsAReleasedClientFromDrainingASmallSequence(t *testing.T) {
	t.Parallel()
	for _, commit := range releases(t) {
		old, c := buildRelease(t, commit), startCluster(t, 1)
		c.create("small", ids.Unique, "--max", "999")
		c.cli("sequence", "create", "events", "--snowflake", "twitter").succeeds()
		for range 10 {
			cmd := exec.CommandContext(t.Context(), old.client, append([]string{"small"}, c.endpoints()...)...)
			cmd.Stdin = strings.NewReader("\n")
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("the client of %s: %v\n%s", commit, err, output)
			}
			id, err := strconv.Atoi(strings.Fields(string(output))[0])
			must.Succeed(t, err)
			if id > 250 {
				t.Fatalf("within ten starts, the client of %s has come to ID %d of 999", commit, id)
			}
		}
	}
}
