package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// BenchmarkArchiveRates loads a cluster with an archive and one without in turns, and reports the
// median ratio of their rates. Run it with -benchtime 1x.
//
// The interval is far below the default, so that each turn pays for a record.
func BenchmarkArchiveRates(b *testing.B) {
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		b.Run(mode.String(), func(b *testing.B) {
			plain, archived := startCluster(b, 3), startCluster(b, 3)
			archived.cli("archive", "enable", "file://"+b.TempDir(), "--interval", "1s").succeeds()
			options := bench.Options{Mode: mode, Sequences: 1, Count: 1}
			b.ReportMetric(medianRatio(b, 31, plain.target(options), archived.target(options)), "with/without")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkArchiveRestore archives a million sequences of which a thousand are busy, restores them,
// and then has the old cluster adopt the archive again. Run it with -benchtime 1x.
func BenchmarkArchiveRestore(b *testing.B) {
	const sequences, busy, interval = 1_000_000, 1000, 5 * time.Second
	old, dir := startCluster(b, 3), b.TempDir()
	for first := 0; first < sequences-busy; first += 1000 {
		req := new(idraftv1.ImportRequest)
		for i := range 1000 {
			req.Counters = append(req.Counters, &idraftv1.ImportedCounter{Definition: &idraftv1.Definition{Name: fmt.Sprintf("tenant-%07d", first+i)}, Next: 1000})
		}
		must.Eventually(b, "an import", func() error {
			_, err := old.nodes[0].admin().Import(b.Context(), req)
			return err
		})
	}
	target := old.target(bench.Options{Front: "grpc", Sequences: busy, Count: 1000})
	target.Close = func() {}

	start := time.Now()
	old.cli("archive", "enable", "file://"+dir, "--interval", interval.String()).succeeds()
	b.ReportMetric(time.Since(start).Seconds(), "s/enable")
	runLoad(b, target, 0, 4*interval)
	each(old.nodes, (*node).kill)

	records, err := filepath.Glob(filepath.Join(dir, "record-*"))
	must.Succeed(b, err)
	var sizes []float64
	for _, record := range records {
		info, err := os.Stat(record)
		must.Succeed(b, err)
		sizes = append(sizes, float64(info.Size())/megabyte)
	}
	b.ReportMetric(sizes[0], "MB/full")
	b.ReportMetric(slices.Max(sizes[1:]), "MB/changes")

	restored := newCluster(b, 3)
	each(restored.nodes, (*node).start)
	start = time.Now()
	restored.cli("archive", "restore", "file://"+dir).succeeds()
	_, err = restored.client(client.Config{}).Sequence("tenant-0500000").Next(b.Context())
	must.Succeed(b, err)
	b.ReportMetric(time.Since(start).Seconds(), "s/restore")

	each(restored.nodes, (*node).kill)
	each(old.nodes, (*node).start)
	must.Eventually(b, "the halt of the old cluster", must.Hold(func() bool { return old.nodes[0].status().GetHalt() != nil }))
	start = time.Now()
	runProgram(b, binary(), 5*time.Minute, "archive", "adopt", "--yes", "--endpoints", old.nodes[0].endpoint).succeeds()
	b.ReportMetric(time.Since(start).Seconds(), "s/adopt")
	b.ReportMetric(0, "ns/op")
}
