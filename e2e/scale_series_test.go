package e2e

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/must"
	server "github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// BenchmarkSeriesRates loads plain sequences, and as many series of one sequence that is scoped and
// resets daily, in turns. It reports the median ratio of their rates. Run it with -benchtime 1x.
func BenchmarkSeriesRates(b *testing.B) {
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		for _, count := range []int{1, 64} {
			b.Run(fmt.Sprintf("%v/%d", mode, count), func(b *testing.B) {
				c := startCluster(b, 3)
				c.create("series", mode, "--scoped", "--reset", "daily", "--zone", "Europe/Berlin")
				unbuffered := c.client(client.Config{Unbuffered: true})
				var plain, series []*client.Sequence
				for i := range count {
					name := fmt.Sprint("tenant-", i)
					c.create(name, mode)
					plain, series = append(plain, unbuffered.Sequence(name)), append(series, unbuffered.Sequence("series").Scope(name))
				}
				b.ReportMetric(medianRatio(b, 11, targetOf(plain), targetOf(series)), "series/plain")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// targetOf divides the callers between handles.
func targetOf(handles []*client.Sequence) bench.Target {
	return bench.Target{
		Sequence: func(caller, _ int) int { return caller % len(handles) },
		Open: func(caller int) (bench.Call, error) {
			return func(ctx context.Context) (ids.Range, error) {
				id, err := handles[caller%len(handles)].Next(ctx)
				return ids.Range{First: id, Count: 1, Increment: 1}, err
			}, nil
		},
	}
}

var simulatedDays = flag.Int("days", 365, "how many days BenchmarkSeriesYear simulates")

// BenchmarkSeriesYear draws one number a day for each of 100,000 tenants, and prints what the node
// uses in each month. Run it with -benchtime 1x and -timeout 60m.
//
// No flag moves a node's uptime, so the node runs in this process, whose memory is what is measured.
func BenchmarkSeriesYear(b *testing.B) {
	const tenants, month = 100_000, 30
	var day atomic.Int64
	began := time.Now()
	now := func() time.Time {
		return time.Date(2030, 1, 1+int(day.Load()), 6, 0, 0, 0, time.UTC).Add(time.Since(began))
	}
	def := ids.DefineCounter("tickets")
	def.Reset, def.Scoped = ids.Daily, true
	c := testcluster.Start(b, 1, server.Config{Now: now, UptimeClock: now}, def.WithDefaults())

	var months []footprint
	var peak footprint
	for ; day.Load() < int64(*simulatedDays); day.Add(1) {
		today := now()
		// This also shows that cluster time has followed the clock.
		must.Eventually(b, "the close of the oldest day", func() error {
			reply, err := c.Admin.GetSequence(b.Context(), &idraftv1.GetSequenceRequest{Name: def.Name})
			if oldest := reply.GetSequence().GetOldestPeriod(); err == nil && oldest != today.AddDate(0, 0, -ids.DefaultKeepPeriods).Format(time.DateOnly) {
				return fmt.Errorf("%s is the oldest open day on %v", oldest, today)
			}
			return err
		})
		must.Succeed(b, drawForEachTenant(b.Context(), idraftv1.NewIDServiceClient(c.Client.Conn()), def.Name, tenants, today))

		peak = peak.max(measureFootprint(b, c.Nodes[0]))
		if days := int(day.Load()) + 1; days%month == 0 || days == *simulatedDays {
			fmt.Printf("to day %3d, after %4.0f s: resident %4.0f MB, heap %3.0f MB, disk %4.0f MB\n", days, time.Since(began).Seconds(), peak.resident, peak.heap, peak.disk)
			months, peak = append(months, peak), footprint{}
		}
	}
	first, second := footprint{}.max(months[:max(len(months)/2, 1)]...), footprint{}.max(months[len(months)/2:]...)
	b.ReportMetric(second.resident/first.resident, "resident:2nd/1st-half")
	b.ReportMetric(second.heap/first.heap, "heap:2nd/1st-half")
	b.ReportMetric(second.disk/first.disk, "disk:2nd/1st-half")
	b.ReportMetric(0, "ns/op")
}

// drawForEachTenant wants each tenant to get the first number of today.
func drawForEachTenant(ctx context.Context, stub idraftv1.IDServiceClient, name string, tenants int, today time.Time) error {
	const batch = 1000
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for first := 0; first < tenants; first += batch {
		group.Go(func() error {
			req := new(idraftv1.BatchRequest)
			for i := range batch {
				req.Requests = append(req.Requests, &idraftv1.RangeRequest{
					Sequence: name, Count: new(int64(1)), Series: &idraftv1.SeriesChoice{Scope: fmt.Sprintf("tenant-%06d", first+i)},
				})
			}
			reply, err := stub.Batch(ctx, req)
			date := today.Format(time.DateOnly)
			if i := slices.IndexFunc(reply.GetResults(), func(r *idraftv1.RangeResult) bool {
				return r.GetRange().GetFirst() != 1 || r.GetPeriod().GetFirstDay() != date
			}); i >= 0 {
				return fmt.Errorf("on %s, tenant %d got %v", date, first+i, reply.GetResults()[i])
			}
			return err
		})
	}
	return group.Wait()
}

// footprint is what a node uses, in megabytes. The heap is what a collection leaves.
type footprint struct{ resident, heap, disk float64 }

func measureFootprint(b *testing.B, n testcluster.Node) footprint {
	runtime.GC()
	metrics := (&node{t: b, http: n.HTTPAddress()}).metrics()
	return footprint{
		resident: metrics["process_resident_memory_bytes"] / megabyte,
		heap:     metrics["go_memstats_heap_alloc_bytes"] / megabyte,
		disk:     float64(dirSize(n.DataDir)) / megabyte,
	}
}

func (f footprint) max(others ...footprint) footprint {
	for _, o := range others {
		f = footprint{resident: max(f.resident, o.resident), heap: max(f.heap, o.heap), disk: max(f.disk, o.disk)}
	}
	return f
}
