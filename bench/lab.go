//go:build unix

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

const manyCallers = 64

// A row is one way of getting IDs.
type row struct {
	name       string
	replicated bool
}

var (
	noopStream    = row{"no-op gRPC, batching stream", false}
	noopUnary     = row{"no-op gRPC, unary", false}
	uniqueClient  = row{"idraft unique, Go client, unbuffered", true}
	uniqueUnary   = row{"idraft unique, unary stub", true}
	orderedClient = row{"idraft ordered", true}
	gaplessClient = row{"idraft gapless", true}
	redisFront    = row{"idraft ordered, Redis front", true}
	redisBatched  = row{"Redis INCRBY, callers batched", false}
	redisIncr     = row{"Redis INCR, no persistence", false}
	etcdPut       = row{"etcd Put, revision as ID", true}
	zooKeeperNode = row{"ZooKeeper sequential node", true}
	postgresNext  = row{"PostgreSQL nextval", false}
	mariaSegment  = row{"MariaDB segment table", false}
	bufferedNext  = row{"idraft buffered Next", true}
	atomicAdd     = row{"atomic add", false}
)

type measure struct {
	row     row
	callers int
}

type figure struct {
	rate     float64
	p50, p99 time.Duration
}

// A lab holds one run's settings, processes and results.
type lab struct {
	duration time.Duration
	repeats  int

	dir       string
	binary    string
	processes []*process
	ports     []string

	rows    []row
	rates   map[measure]figure
	loops   map[measure]float64 // nanoseconds an ID
	outages map[string]outage
	notes   []string
}

func (l *lab) open() (err error) {
	if l.dir, err = os.MkdirTemp("", "idraft-bench-"); err != nil {
		return err
	}
	// The databases run as their own users, who must reach their folders.
	return os.Chmod(l.dir, 0o711)
}

func (l *lab) close() {
	if err := os.RemoveAll(l.dir); err != nil {
		log.Print(err)
	}
}

// record measures r with one caller and with many, on a fresh target each time.
func (l *lab) record(ctx context.Context, r row, open func() (bench.Target, error)) error {
	for _, callers := range []int{1, manyCallers} {
		var rates []float64
		var p50s, p99s []time.Duration
		for range l.repeats {
			result, err := load(ctx, bench.Load{Callers: callers, Duration: l.duration, Warmup: l.duration / 10}, open)
			if err != nil {
				return fmt.Errorf("%s, %d callers: %w", r.name, callers, err)
			}
			rates, p50s, p99s = append(rates, result.Rate), append(p50s, result.P50), append(p99s, result.P99)
		}
		l.rates[measure{r, callers}] = figure{median(rates), median(p50s), median(p99s)}
	}
	l.rows = append(l.rows, r)
	return nil
}

// load refuses a result with errors or duplicates, whose rate would mean nothing.
func load(ctx context.Context, shape bench.Load, open func() (bench.Target, error)) (bench.Result, error) {
	target, err := open()
	if err != nil {
		return bench.Result{}, err
	}
	if target.Close != nil {
		defer target.Close()
	}
	result, err := bench.Run(ctx, shape, target)
	if err == nil && result.Errors+result.Duplicates > 0 {
		err = fmt.Errorf("%d duplicates and %d errors %s", result.Duplicates, result.Errors, result.FirstError)
	}
	return result, err
}

// shared gives every caller the same call.
func shared(call bench.Call) bench.Target {
	return bench.Target{Open: func(int) (bench.Call, error) { return call, nil }}
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func one(id int64, err error) (ids.Range, error) {
	return ids.Range{First: id, Count: 1, Increment: 1}, err
}
