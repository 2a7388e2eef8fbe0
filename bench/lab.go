//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/ports"
)

// manyCallers is the number of callers in the chart, and the most that a database is given.
const manyCallers = 64

// A row is one way of getting IDs, and one line of the table of results.
type row struct {
	name       string
	replicated bool
	// distant is whether the traffic between the nodes is delayed.
	distant bool
}

var (
	noopStream    = row{name: "no-op gRPC, batching stream"}
	noopUnary     = row{name: "no-op gRPC, unary"}
	uniqueClient  = row{name: "idraft unique, Go client, unbuffered", replicated: true}
	uniqueUnary   = row{name: "idraft unique, unary stub", replicated: true}
	orderedClient = row{name: "idraft ordered", replicated: true}
	gaplessClient = row{name: "idraft gapless", replicated: true}
	orderedApart  = row{name: "idraft ordered, a client each", replicated: true}
	gaplessApart  = row{name: "idraft gapless, a client each", replicated: true}
	etcdApart     = row{name: "etcd Put, a connection each", replicated: true}
	redisFront    = row{name: "idraft ordered, Redis front", replicated: true}
	redisBatched  = row{name: "Redis INCRBY, callers batched"}
	redisIncr     = row{name: "Redis INCR, no persistence"}
	etcdPut       = row{name: "etcd Put, revision as ID", replicated: true}
	zooKeeperNode = row{name: "ZooKeeper sequential node", replicated: true}
	postgresNext  = row{name: "PostgreSQL nextval"}
	mariaSegment  = row{name: "MariaDB segment table"}
	bufferedNext  = row{name: "idraft buffered Next", replicated: true}
	atomicAdd     = row{name: "atomic add"}
)

// A measurement is one row at one number of callers.
type measurement struct {
	row     row
	callers int
}

type figure struct {
	rate     float64
	p50, p99 time.Duration
}

// A lab holds one run's settings, processes and results.
type lab struct {
	duration   time.Duration
	repeats    int
	callers    []int
	roundTrips []time.Duration

	dir     string
	binary  string
	servers []*server
	ports   []*ports.Block

	// The maps hold one result for each turn, or else for each round.
	rows    []row
	faults  []fault
	rates   map[measurement][]figure
	loops   map[measurement][]float64 // nanoseconds an ID
	outages map[fault][]outage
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

// measureAll runs the rounds. A trial that lacks a program or fails is left out of the later ones.
func (l *lab) measureAll(ctx context.Context, trials []trial) (failures error) {
	for round := 1; round <= l.repeats; round++ {
		var working []trial
		for _, s := range trials {
			log.Printf("round %d: measuring %s", round, s.name)
			err := s.measure(ctx, l)
			l.stopAll()
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case l.isMissing(err):
			case err != nil:
				l.notes = append(l.notes, s.name+" failed, so its figures are incomplete.")
				failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
			default:
				working = append(working, s)
			}
		}
		trials = working
	}
	return failures
}

// isMissing reports whether err is for want of a program, and then notes that for the report.
func (l *lab) isMissing(err error) bool {
	if !errors.Is(err, errMissing) {
		return false
	}
	if note := fmt.Sprintf("Rows are left out, since %v.", err); !slices.Contains(l.notes, note) {
		l.notes = append(l.notes, note)
	}
	return true
}

// A source is a row, and how to call it. Each turn opens a fresh target.
type source struct {
	row  row
	open func() (bench.Target, error)
}

// turns is how often a source is loaded in one round, with each number of callers.
const turns = 3

// record measures the sources with each number of callers. They take short turns, so that a
// drift in the machine's speed affects their ratios least.
func (l *lab) record(ctx context.Context, sources ...source) error {
	return l.recordUpTo(ctx, math.MaxInt, sources...)
}

// recordUpTo is record for sources that take only so many callers.
func (l *lab) recordUpTo(ctx context.Context, limit int, sources ...source) error {
	for _, callers := range l.callers {
		if callers > limit {
			continue
		}
		for _, s := range slices.Repeat(sources, turns) {
			result, err := load(ctx, bench.Load{Callers: callers, Duration: l.duration, Warmup: l.duration / 5}, s.open)
			if err != nil {
				return fmt.Errorf("%s, %d callers: %w", s.row.name, callers, err)
			}
			m := measurement{s.row, callers}
			l.rates[m] = append(l.rates[m], figure{result.Rate, result.P50, result.P99})
			if !slices.Contains(l.rows, s.row) {
				l.rows = append(l.rows, s.row)
			}
		}
	}
	return nil
}

// figure returns the medians of a measurement, which are zero if it was not made.
func (l *lab) figure(r row, callers int) figure {
	results := l.rates[measurement{r, callers}]
	return figure{
		rate: median(results, func(f figure) float64 { return f.rate }),
		p50:  median(results, func(f figure) time.Duration { return f.p50 }),
		p99:  median(results, func(f figure) time.Duration { return f.p99 }),
	}
}

// load opens a target and runs one load on it. Errors or duplicates fail the run,
// since its rate would mean nothing.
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

// sharedCall gives every caller the same call.
func sharedCall(call bench.Call) bench.Target {
	return bench.Target{Open: func(int) (bench.Call, error) { return call, nil }}
}

// median returns the median of one value of each result, or zero if there are none.
func median[R any, V cmp.Ordered](results []R, value func(R) V) (middle V) {
	if len(results) == 0 {
		return middle
	}
	sorted := slices.SortedFunc(slices.Values(results), func(a, b R) int { return cmp.Compare(value(a), value(b)) })
	return value(sorted[len(sorted)/2])
}

func single(id int64, err error) (ids.Range, error) {
	return ids.Range{First: id, Count: 1, Increment: 1}, err
}
