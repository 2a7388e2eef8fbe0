package e2e

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var ledgerRows = flag.Int("ledger-rows", 1_000_000, "how many rows BenchmarkLedgerExport exports")

// takeInvoice takes one number of the sequence "invoices" from the first node.
func (c *cluster) takeInvoice(scope, key string) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), callTimeout)
	defer cancel()
	_, err := c.nodes[0].stub().Next(ctx, &idraftv1.NextRequest{Sequence: "invoices", Series: &idraftv1.SeriesChoice{Scope: scope}, Key: key})
	return err
}

// BenchmarkLedgerExport exports a ledger as CSV from the leader, while a caller goes on adding to
// it. Run it with -benchtime 1x, and with -ledger-rows for another size.
func BenchmarkLedgerExport(b *testing.B) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		b.Skip("this system does not report the memory of a process")
	}
	c := startSteadyCluster(b)
	leader := c.nodes[0]
	c.create("invoices", ids.Gapless, "--ledger", "--scoped", "--reset", "yearly", "--format", "INV-{yyyy}-{n:7}")
	start := time.Now()
	c.fillLedger(*ledgerRows)
	c.awaitLedgerEverywhere()
	b.ReportMetric(time.Since(start).Seconds(), "s/fill")

	var calls int
	// call takes numbers one at a time, 200 a second at most, and returns their latencies in order.
	call := func(until <-chan struct{}) (latencies []time.Duration) {
		for pace := time.Tick(5 * time.Millisecond); ; <-pace {
			calls++
			start := time.Now()
			must.Succeed(b, c.takeInvoice("caller", fmt.Sprint(calls)))
			latencies = append(latencies, time.Since(start))
			select {
			case <-until:
				slices.Sort(latencies)
				return latencies
			default:
			}
		}
	}
	before := call(contextWithTimeout(b, 3*time.Second).Done())

	// The export may also have a few of the rows that the caller adds from now on.
	wantRows, nodeBefore := *ledgerRows+calls, leader.metrics()
	var lines lineCounter
	var stderr strings.Builder
	export := idraft(b.Context(), "ledger", "list", "invoices", "-o", "csv", "--endpoints", leader.endpoint)
	export.Stdout, export.Stderr = &lines, &stderr
	start = time.Now()
	command, err := process.Start(export, process.Options{})
	must.Succeed(b, err)
	var took time.Duration
	var commandPeak, nodePeak float64
	var watching sync.WaitGroup
	watching.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); command.Alive(); {
			commandPeak = max(commandPeak, memoryOf(command.PID(), "VmHWM"))
			nodePeak = max(nodePeak, memoryOf(leader.process.PID(), "VmRSS"))
			select {
			case <-tick:
			case <-command.Done():
			}
		}
		took = time.Since(start)
	})
	during := call(command.Done())
	watching.Wait()
	state := command.Wait().State
	if !state.Success() || int(lines) <= wantRows {
		b.Fatalf("the export gave %d lines for %d rows, and ended with %v: %s", lines, wantRows, state, &stderr)
	}

	b.ReportMetric(took.Seconds(), "s/export")
	b.ReportMetric(commandPeak/megabyte, "MB/command")
	b.ReportMetric((nodePeak-nodeBefore["process_resident_memory_bytes"])/megabyte, "MB-rise/node")
	b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s/command")
	b.ReportMetric(leader.metrics()["process_cpu_seconds_total"]-nodeBefore["process_cpu_seconds_total"], "cpu-s/node")
	for _, percent := range []int{50, 99} {
		was, is := before[len(before)*percent/100], during[len(during)*percent/100]
		b.ReportMetric(is.Seconds()*1000, fmt.Sprintf("p%d-ms", percent))
		b.ReportMetric(float64(is)/float64(was), fmt.Sprintf("p%d-ratio", percent))
	}
	b.ReportMetric(during[len(during)-1].Seconds()*1000, "max-ms")
	b.ReportMetric(0, "ns/op")
}

// fillLedger makes each row by a request of its own, with a key and a note. A range of many
// numbers would be one record, and quicker to export.
func (c *cluster) fillLedger(rows int) {
	const perBatch, tenants = 1000, 100
	var next atomic.Int64
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for {
				batch := new(idraftv1.BatchRequest)
				first := int(next.Add(perBatch)) - perBatch
				for i := first; i < min(first+perBatch, rows); i++ {
					batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{
						Sequence: "invoices", Count: new(int64(1)), Finishes: true, Series: &idraftv1.SeriesChoice{Scope: fmt.Sprint("tenant-", i%tenants)},
						Key: fmt.Sprintf("draft-%09d", i), Note: fmt.Sprintf("order %d, paid by card", i),
					})
				}
				if batch.Requests == nil {
					return
				}
				resp, err := c.nodes[0].stub().Batch(callContext(c.t), batch)
				for _, result := range resp.GetResults() {
					err = cmp.Or(err, result.GetError().AsError())
				}
				if err != nil {
					c.t.Error(err)
					return
				}
			}
		})
	}
	if callers.Wait(); c.t.Failed() {
		c.t.FailNow()
	}
}

// awaitLedgerEverywhere waits until the followers have applied the fill, which would otherwise
// slow the calls that are the baseline.
func (c *cluster) awaitLedgerEverywhere() {
	index := c.largest("idraft_applied_index")
	for _, n := range c.nodes {
		must.Eventually(c.t, n.name+" to catch up", must.Hold(func() bool { return n.metrics()["idraft_applied_index"] >= index }))
	}
}

// memoryOf returns a size in a process's status, in bytes, or 0 if the process has ended.
func memoryOf(pid int, field string) (size float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &size)
	return size * 1024
}

type lineCounter int

func (c *lineCounter) Write(data []byte) (int, error) {
	*c += lineCounter(bytes.Count(data, []byte("\n")))
	return len(data), nil
}
