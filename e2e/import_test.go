package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// writeLeafTable writes a table in which tag i has max_id i+1.
func writeLeafTable(t testing.TB, rows int) string {
	t.Helper()
	var table strings.Builder
	table.WriteString("biz_tag,max_id,step,description\n")
	for i := range rows {
		fmt.Fprintf(&table, "tag%d,%d,1000,row %[1]d\n", i, i+1)
	}
	path := filepath.Join(t.TempDir(), "leaf_alloc.csv")
	must.Succeed(t, os.WriteFile(path, []byte(table.String()), 0o600))
	return path
}

func TestImportInBatches(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	table := writeLeafTable(t, 2500)

	// A refusal in the last batch keeps the first from being applied.
	c.cli("sequence", "create", "tag2499", "--uuid", "v4").succeeds()
	c.cli("import", table).fails("line 2501", `"tag2499"`)
	c.cli("next", "tag0").fails("tag0")

	imported := c.cli("import", writeLeafTable(t, 2499))
	imported.succeeds()
	wantText(t, imported.stderr, "of 2499 counters", "2499 created")
	c.leader().kill()
	c.cli("next", "tag2498").prints("2499")
	if lines := strings.Count(c.cli("export").succeeds(), "\n"); lines != 2499 {
		t.Errorf("the export has %d rows", lines)
	}
}

func BenchmarkImport100000Rows(b *testing.B) {
	table := writeLeafTable(b, 100_000)
	for b.Loop() {
		b.StopTimer()
		c := startCluster(b, 3)
		b.StartTimer()
		runCLIFor(b, 2*time.Minute, "import", table, "--endpoints", strings.Join(c.endpoints(), ",")).succeeds()
	}
}
