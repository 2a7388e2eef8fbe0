package e2e

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var pauseKeys = flag.Int("pause-keys", 1_000_000, "how many request keys BenchmarkPauses puts in one sequence; the rest of its state is in proportion")

// BenchmarkPauses reports the slowest call of a lone gapless caller while the cluster takes
// snapshots, stores the records of an archive, and drops expired request keys. Run it with
// -benchtime 1x, and with -pause-keys for another size.
//
// Snapshots come four times as often as by default, so that the first is soon due. Later ones may
// fall into the other work.
func BenchmarkPauses(b *testing.B) {
	keys, counters, tenants := *pauseKeys, *pauseKeys/10, *pauseKeys/100
	c := startCluster(b, 3, "--snapshot-every", "4096")
	leader, term := c.leader(), c.largest("idraft_term")
	c.create("lone", ids.Gapless)
	c.create("busy", ids.Gapless)
	leader.takeMany(keys, func(i int) (string, string) { return "busy", scatteredKey(i) })
	// With so small a max range, an archive must lift the ceiling of each.
	counter := ids.DefineCounter("counter-")
	counter.MaxRange = counter.RangeSize
	leader.createMany(counters, counter)
	leader.takeMany(counters, func(i int) (string, string) { return fmt.Sprint(counter.Name, i), "" })

	c.reportPauses(b, "snapshot", func() {
		// The caller's own entries bring them about.
		before := make(map[*node]string)
		each(c.nodes, func(n *node) { before[n] = n.newestSnapshot() })
		for _, n := range c.nodes {
			awaitSlowly(b, "a snapshot of "+n.name, func() bool { return n.newestSnapshot() != before[n] })
		}
		time.Sleep(time.Second) // for the deletion of the old one and the compaction of the log
	})

	c.reportPauses(b, "archive", func() {
		dir := b.TempDir()
		c.cli("archive", "enable", "file://"+dir, "--interval", "1s").succeeds()
		awaitSlowly(b, "a full record and two of changes", func() bool {
			records, _ := filepath.Glob(filepath.Join(dir, "record-*"))
			return len(records) >= 3
		})
		c.cli("archive", "disable", "--yes").succeeds()
	})

	const keysPerTenant = 10
	tenant := ids.DefineCounter("tenant-")
	tenant.Mode, tenant.KeyRetention = ids.Gapless, 5*time.Second
	leader.createMany(tenants, tenant)
	leader.takeMany(tenants*keysPerTenant, func(i int) (string, string) { return fmt.Sprint(tenant.Name, i/keysPerTenant), scatteredKey(i) })
	c.reportPauses(b, "expiry", func() {
		c.cli("sequence", "update", "busy", "--key-retention", "1s").succeeds()
		for name, last := range map[string]int{"busy": keys - 1, fmt.Sprint(tenant.Name, tenants-1): tenants*keysPerTenant - 1} {
			awaitSlowly(b, "the expiry of the keys of "+name, func() bool {
				_, err := leader.stub().Lookup(b.Context(), &idraftv1.LookupRequest{Sequence: name, Key: scatteredKey(last)})
				return status.Code(err) == codes.NotFound
			})
		}
	})

	if now := c.largest("idraft_term"); now != term {
		b.Errorf("an election in a healthy cluster: the term went from %v to %v", term, now)
	}
	b.ReportMetric(0, "ns/op")
}

// scatteredKey returns a request key of 64 bytes. Like random keys, those that are used together
// lie far apart.
func scatteredKey(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i))) }

// reportPauses runs work while one caller takes numbers of the sequence "lone" from the leader,
// one after another.
func (c *cluster) reportPauses(b *testing.B, name string, work func()) {
	var latencies []time.Duration
	var caller sync.WaitGroup
	working, done := context.WithCancel(b.Context())
	defer caller.Wait()
	defer done()
	stub, began := c.leader().stub(), time.Now()
	caller.Go(func() {
		for i := 0; i == 0 || working.Err() == nil; i++ {
			ctx, cancel := context.WithTimeout(b.Context(), callTimeout)
			start := time.Now()
			_, err := stub.Next(ctx, &idraftv1.NextRequest{Sequence: "lone", Key: fmt.Sprint(name, i)})
			latencies = append(latencies, time.Since(start))
			if cancel(); err != nil {
				b.Error(err)
				return
			}
		}
	})
	work()
	done()
	caller.Wait()
	slices.Sort(latencies)
	p99, slowest := latencies[len(latencies)*99/100], latencies[len(latencies)-1]
	fmt.Printf("%-8s %d calls in %.0f s, p99 %.1f ms, slowest %.1f ms\n", name, len(latencies), time.Since(began).Seconds(), p99.Seconds()*1000, slowest.Seconds()*1000)
	b.ReportMetric(slowest.Seconds()*1000, name+"-max-ms")
}

// awaitSlowly waits for work that may take minutes, and adds little load by asking.
func awaitSlowly(b *testing.B, what string, happened func() bool) {
	b.Helper()
	must.Succeed(b, poll.Until(b.Context(), 5*time.Minute, what, must.Hold(func() bool {
		time.Sleep(100 * time.Millisecond)
		return happened()
	})))
}

// newestSnapshot names the last snapshot that the node has completed, if any.
func (n *node) newestSnapshot() (name string) {
	entries, err := os.ReadDir(filepath.Join(n.dir, "snapshots"))
	must.Succeed(n.t, err)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".tmp") {
			name = entry.Name()
		}
	}
	return name
}
