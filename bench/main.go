//go:build unix

// Command bench measures idraft beside other sources of IDs, on loopback and one
// system at a time. Run it with: go run -C bench .
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/ports"
)

// A system is started, measured and stopped before the next one.
type system struct {
	name    string
	measure func(context.Context, *lab) error
}

// Systems whose figures are compared closely run next to each other, so that a drift
// in the machine's speed affects the comparison least.
var systems = []system{
	{"noop", measureNoop},
	{"ordered", measureOrdered},
	{"unique", measureUnique},
	{"front", measureRedisFront},
	{"redis", measureRedis},
	{"gapless", measureGapless},
	{"etcd", measureEtcd},
	{"separate", measureSeparate},
	{"zookeeper", measureZooKeeper},
	{"postgresql", measurePostgres},
	{"mariadb", measureMariaDB},
	{"buffered", measureBuffered},
	{"outages", measureOutages},
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	if address := os.Getenv(noopVariable); address != "" {
		return serveNoop(address)
	}
	var names []string
	for _, s := range systems {
		names = append(names, s.name)
	}
	l := &lab{rates: map[measurement]figure{}, loops: map[measurement]float64{}, outages: map[string]outage{}}
	flag.DurationVar(&l.duration, "duration", 1500*time.Millisecond, "length of one measurement")
	flag.IntVar(&l.repeats, "repeats", 3, "measurements behind each median")
	only := flag.String("only", strings.Join(names, ","), "`NAME,...` of what to measure")
	callers := flag.String("callers", "1,64,1000", "`N,...` concurrent callers")
	chart := flag.String("chart", "", "write an SVG chart to `FILE`")
	flag.Parse()
	if l.duration <= 0 || l.repeats < 1 || flag.NArg() > 0 {
		return errors.New("-duration and -repeats must be positive, and there are no arguments")
	}
	for _, text := range strings.Split(*callers, ",") {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return fmt.Errorf("-callers takes positive numbers, not %q", text)
		}
		l.callers = append(l.callers, n)
	}
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("-only takes %s, not %q", strings.Join(names, ", "), name)
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := l.open(); err != nil {
		return err
	}
	defer l.close()
	var failures error
	for _, s := range systems {
		if !slices.Contains(chosen, s.name) {
			continue
		}
		log.Printf("measuring %s", s.name)
		err := s.measure(ctx, l)
		l.stopAll()
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case errors.Is(err, errMissing):
			l.notes = append(l.notes, fmt.Sprintf("Left out of %s: %v.", s.name, err))
		case err != nil:
			l.notes = append(l.notes, s.name+" failed, so its figures are incomplete.")
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	l.printFigures()
	l.printRatios()
	for _, note := range l.notes {
		fmt.Printf("\n%s\n", note)
	}
	if *chart != "" {
		failures = errors.Join(failures, os.WriteFile(*chart, l.chart(), 0o644))
	}
	return failures
}

// manyCallers is the number of callers in the chart, and the most that a database is given.
const manyCallers = 64

// A row is one way of getting IDs, and one line of the table of results.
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
	orderedApart  = row{"idraft ordered, a client each", true}
	gaplessApart  = row{"idraft gapless, a client each", true}
	etcdApart     = row{"etcd Put, a connection each", true}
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
	duration time.Duration
	repeats  int
	callers  []int

	dir     string
	binary  string
	servers []*server
	ports   []*ports.Block

	rows    []row
	rates   map[measurement]figure
	loops   map[measurement]float64 // nanoseconds an ID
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

// record measures r with each number of callers, and keeps the medians of the
// repeats. Each repeat opens a fresh target.
func (l *lab) record(ctx context.Context, r row, open func() (bench.Target, error)) error {
	return l.recordUpTo(ctx, math.MaxInt, r, open)
}

// recordUpTo is record for a system that takes only so many callers.
func (l *lab) recordUpTo(ctx context.Context, limit int, r row, open func() (bench.Target, error)) error {
	for _, callers := range l.callers {
		if callers > limit {
			continue
		}
		var rates []float64
		var p50s, p99s []time.Duration
		for range l.repeats {
			result, err := load(ctx, bench.Load{Callers: callers, Duration: l.duration, Warmup: l.duration / 10}, open)
			if err != nil {
				return fmt.Errorf("%s, %d callers: %w", r.name, callers, err)
			}
			rates, p50s, p99s = append(rates, result.Rate), append(p50s, result.P50), append(p99s, result.P99)
		}
		l.rates[measurement{r, callers}] = figure{median(rates), median(p50s), median(p99s)}
	}
	l.rows = append(l.rows, r)
	return nil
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

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func single(id int64, err error) (ids.Range, error) {
	return ids.Range{First: id, Count: 1, Increment: 1}, err
}
