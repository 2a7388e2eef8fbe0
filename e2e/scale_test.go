package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const megabyte = 1 << 20

func (c *cluster) target(options bench.Options) bench.Target {
	c.t.Helper()
	options.Client, options.Front = client.Config{Endpoints: c.endpoints()}, cmp.Or(options.Front, "client")
	target, err := bench.Idraft(c.t.Context(), options)
	must.Succeed(c.t, err)
	return target
}

func runLoad(b *testing.B, target bench.Target, warmup, duration time.Duration) bench.Result {
	result, err := bench.Run(b.Context(), bench.Load{Callers: 64, Warmup: warmup, Duration: duration}, target)
	if err != nil || result.Errors > 0 || result.Duplicates > 0 {
		b.Errorf("%v: %+v", err, result)
	}
	return result
}

// medianRatio loads two targets in turns of a second, and returns the median ratio of the second's
// rate to the first's.
func medianRatio(b *testing.B, turns int, targets ...bench.Target) float64 {
	var ratios []float64
	for i := range turns {
		var rates [2]float64
		for _, side := range []int{i % 2, 1 - i%2} {
			rates[side] = runLoad(b, targets[side], time.Second/5, time.Second).Rate
		}
		ratios = append(ratios, rates[1]/rates[0])
	}
	slices.Sort(ratios)
	return ratios[turns/2]
}

// largest returns the highest value of a metric among the nodes.
func (c *cluster) largest(metric string) (highest float64) {
	for _, n := range c.nodes {
		highest = max(highest, n.metrics()[metric])
	}
	return highest
}

// bulk is how many requests createMany and takeMany send in one call.
const bulk = 1000

// createMany creates count sequences like def. Each has its number added to the name.
func (n *node) createMany(count int, def ids.Definition) {
	n.t.Helper()
	prefix := def.Name
	for first := 0; first < count; first += bulk {
		req := new(idraftv1.ImportRequest)
		for i := first; i < min(first+bulk, count); i++ {
			def.Name = fmt.Sprint(prefix, i)
			req.Counters = append(req.Counters, &idraftv1.ImportedCounter{Definition: idraftv1.NewDefinition(def), Next: def.Start})
		}
		resp, err := n.admin().Import(callContext(n.t), req)
		for _, result := range resp.GetResults() {
			err = cmp.Or(err, result.GetError().AsError())
		}
		must.Succeed(n.t, err)
	}
}

// takeMany makes count requests for one ID each.
func (n *node) takeMany(count int, request func(i int) (sequence, key string)) {
	n.t.Helper()
	for first := 0; first < count; first += bulk {
		req := new(idraftv1.BatchRequest)
		for i := first; i < min(first+bulk, count); i++ {
			sequence, key := request(i)
			req.Requests = append(req.Requests, &idraftv1.RangeRequest{Sequence: sequence, Key: key, Count: new(int64(1))})
		}
		resp, err := n.stub().Batch(callContext(n.t), req)
		for _, result := range resp.GetResults() {
			err = cmp.Or(err, result.GetError().AsError())
		}
		must.Succeed(n.t, err)
	}
}

// peakOwnMemory returns the most anonymous memory that the node has while work runs. That leaves out
// the pages of the state file, which the kernel can reclaim.
func (n *node) peakOwnMemory(work func()) (peak float64) {
	working, done := context.WithCancel(n.t.Context())
	var watching sync.WaitGroup
	pid := n.process.PID()
	watching.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); working.Err() == nil; <-tick {
			peak = max(peak, memoryOf(pid, "RssAnon"))
		}
	})
	work()
	done()
	watching.Wait()
	return peak
}

// BenchmarkSequences takes an ID from each of many sequences, and then spreads 64 callers evenly
// over them. Run it with -benchtime 1x.
func BenchmarkSequences(b *testing.B) {
	for _, count := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := startCluster(b, 3)
			// Use plain stubs, since a Go client would first fetch each definition.
			target := c.target(bench.Options{Front: "grpc", Sequences: count, Count: 1})
			leader, term := c.leader(), c.largest("idraft_term")
			first, err := leader.admin().ListSequences(callContext(b), &idraftv1.ListSequencesRequest{PageSize: 1})
			must.Succeed(b, err)
			prefix := strings.TrimSuffix(first.GetSequences()[0].GetDefinition().GetName(), "0")

			own := leader.peakOwnMemory(func() {
				leader.takeMany(count, func(i int) (string, string) { return fmt.Sprint(prefix, i), "" })
				// The load must last for several garbage collections, since memory peaks before each.
				b.ReportMetric(runLoad(b, target, 2*time.Second, 6*time.Second).Rate, "calls/s")
			})
			if now := c.largest("idraft_term"); now != term {
				b.Fatalf("an election has emptied the leader's memory: the term went from %v to %v", term, now)
			}
			b.ReportMetric(own/megabyte, "own-MB/leader")
			b.ReportMetric(leader.metrics()["process_resident_memory_bytes"]/megabyte, "resident-MB/leader")

			start := time.Now()
			c.cli("snapshot", "save", filepath.Join(b.TempDir(), "backup")).succeeds()
			b.ReportMetric(time.Since(start).Seconds(), "s/snapshot")

			follower := c.followers()[0]
			follower.kill()
			start = time.Now()
			follower.start()
			c.awaitReady()
			b.ReportMetric(time.Since(start).Seconds(), "s/restart")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkSoak loads all three modes for ten minutes and prints, for each minute,
// the most that any node uses. Run it with -benchtime 1x and -timeout 20m.
func BenchmarkSoak(b *testing.B) {
	const minutes = 10
	c := startCluster(b, 3)
	term := c.largest("idraft_term")
	var load sync.WaitGroup
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		target := c.target(bench.Options{Mode: mode, Sequences: 1, Count: 1})
		load.Go(func() {
			result := runLoad(b, target, 0, minutes*time.Minute)
			fmt.Printf("%v: %d calls, %d errors, %d duplicates (sampled: %v)\n", mode, result.Calls, result.Errors, result.Duplicates, result.Sampled)
		})
	}
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for minute := 1; minute <= minutes; minute++ {
		<-ticker.C
		fmt.Printf("minute %2d: term %.0f, resident %4.0f MB, heap %3.0f MB, %3.0f goroutines, disk %4d MB\n", minute,
			c.largest("idraft_term"), c.largest("process_resident_memory_bytes")/megabyte, c.largest("go_memstats_heap_inuse_bytes")/megabyte,
			c.largest("go_goroutines"), dirSize(c.dir)/megabyte/int64(len(c.nodes)))
	}
	load.Wait()
	if now := c.largest("idraft_term"); now != term {
		b.Errorf("an election in a healthy cluster: the term went from %v to %v", term, now)
	}
}

func dirSize(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil // a snapshot may be replaced meanwhile
	})
	return bytes
}
