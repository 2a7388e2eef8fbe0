package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// backupSummary is what `snapshot inspect -o json` prints.
type backupSummary struct {
	Cluster   string
	Index     uint64
	Endpoints []string
	Sequences []struct {
		Name, Next string
		Skip       string `json:"suggested_skip"`
	}
}

func summarizeBackup(t *testing.T, path string) (summary backupSummary) {
	t.Helper()
	must.Succeed(t, json.Unmarshal([]byte(runCLI(t, "snapshot", "inspect", path, "-o", "json").succeeds()), &summary))
	return summary
}

func TestTheSuggestedSkipCoversABurstAfterTheBackup(t *testing.T) {
	t.Parallel()
	const burst = 10_000_000
	modes := []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless}
	old := startCluster(t, 1)
	for _, mode := range modes {
		old.create(mode.String(), mode)
		old.cli("next", mode.String()).succeeds()
	}
	backup := old.saveBackup()
	before, last := old.client(client.Config{Unbuffered: true}), map[ids.Mode]int64{}
	for _, mode := range modes {
		r, err := before.Sequence(mode.String()).Range(t.Context(), burst)
		must.Succeed(t, err)
		last[mode] = r.First + r.Count - 1
	}
	old.nodes[0].wipe()

	restore := []string{"snapshot", "restore", backup}
	for _, s := range summarizeBackup(t, backup).Sequences {
		restore = append(restore, "--skip", s.Name+"="+s.Skip)
	}
	c := startEmptyNodes(t, 1)
	c.cli(restore...).succeeds()
	after := c.client(client.Config{})
	for _, mode := range modes {
		if id, err := after.Sequence(mode.String()).Next(t.Context()); err != nil || id <= last[mode] {
			t.Errorf("%v gave %d, %v after %d", mode, id, err, last[mode])
		}
	}
}

func TestANextFileRestoresTenThousandCounters(t *testing.T) {
	t.Parallel()
	const count = 10_000
	dump, books := []byte("biz_tag,max_id,step\n"), []byte("name,next\n")
	for i := range count {
		dump, books = fmt.Appendf(dump, "shop-%05d,5,1\n", i), fmt.Appendf(books, "shop-%05d,%d\n", i, 5+i)
	}
	old := startCluster(t, 1)
	dumpFile, booksFile := filepath.Join(old.dir, "dump.csv"), filepath.Join(old.dir, "books.csv")
	must.Succeed(t, os.WriteFile(dumpFile, dump, 0o600))
	// The last line has no break, as many editors leave it.
	must.Succeed(t, os.WriteFile(booksFile, books[:len(books)-1], 0o600))
	old.cli("import", dumpFile, "--from", "leaf", "--mode", "gapless").succeeds()
	backup := old.saveBackup()
	old.nodes[0].wipe()

	c := startEmptyNodes(t, 1)
	restore := c.cli("snapshot", "restore", backup, "--skip", "1000000", "--next-file", booksFile)
	restore.succeeds()
	wantText(t, restore.stderr, `line 10001 ends without a line break`, `"shop-09999" goes on from 10004`)
	restored := summarizeBackup(t, c.saveBackup()).Sequences
	if len(restored) != count {
		t.Fatalf("%d sequences were restored", len(restored))
	}
	for i, s := range restored {
		if s.Next != fmt.Sprint(5+i) {
			t.Fatalf("%s goes on from %s, want %d", s.Name, s.Next, 5+i)
		}
	}
}

func TestLogIndexesTellWhetherASurvivorIsBehindTheBackup(t *testing.T) {
	t.Parallel()
	old := startSteadyCluster(t)
	old.create("invoices", ids.Gapless)
	old.awaitSameState()
	old.nodes[2].kill()
	old.cli("next", "invoices").succeeds()
	backup := summarizeBackup(t, old.saveBackup())
	old.cli("next", "invoices").succeeds()
	old.nodes[0].kill()

	for n, ahead := range map[*node]bool{old.nodes[0]: true, old.nodes[2]: false} {
		path := filepath.Join(old.dir, n.name+".backup")
		runCLI(t, "snapshot", "save", path, "--data", n.dir).succeeds()
		got := summarizeBackup(t, path)
		if got.Cluster != backup.Cluster || got.Index == backup.Index || got.Index > backup.Index != ahead || len(got.Endpoints) != 3 {
			t.Errorf("%s gave %+v, and the backup is %+v", n.name, got, backup)
		}
	}
}

func TestUpgradeKeepsBackupsUsableInBothDirections(t *testing.T) {
	t.Parallel()
	first := buildRelease(t, releases(t)[0])
	old := startCluster(t, 3)
	old.create("invoices", ids.Gapless)
	backup := old.saveBackup()
	each(old.nodes, (*node).wipe)
	wantText(t, first.run(t, "snapshot", "inspect", backup).succeeds(), summarizeBackup(t, backup).Cluster, "invoices")

	released := newCluster(t, 1)
	released.nodes[0].program = first.idraft
	released.nodes[0].start()
	first.cli(released, "snapshot", "restore", backup, "--skip", "100").succeeds()
	first.cli(released, "next", "invoices").prints("101")

	// The endpoints have not entered the restored state, so its backup has none.
	first.cli(released, "snapshot", "save", backup).succeeds()
	if got := summarizeBackup(t, backup).Endpoints; got != nil {
		t.Errorf("the first release's backup has the endpoints %q", got)
	}
	c := newCluster(t, 1)
	c.nodes[0].program = first.idraft
	c.nodes[0].start()
	restore := c.cli("snapshot", "restore", backup, "--skip", "100", "--old-endpoints", released.nodes[0].endpoint)
	restore.succeeds()
	wantText(t, restore.stderr, "still answers at "+released.nodes[0].endpoint)
	if strings.Contains(restore.stderr, "clock") {
		t.Errorf("a node that reports no clock caused a warning:\n%s", restore.stderr)
	}
	c.cli("next", "invoices").prints("202")
}
