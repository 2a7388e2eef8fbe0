//go:build unix

// Command bench measures idraft beside other sources of IDs, on loopback and with one
// of them under load at a time. Run it with: go run -C bench .
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A trial starts some servers and measures them. They are stopped before the next one.
type trial struct {
	name    string
	measure func(context.Context, *lab) error
}

var trials = []trial{
	{"grpc", measureGRPC},
	{"redis", measureRedis},
	{"etcd", measureEtcd},
	{"separate", measureSeparate},
	{"zookeeper", measureZooKeeper},
	{"postgresql", measurePostgres},
	{"mariadb", measureMariaDB},
	{"buffered", measureBuffered},
	{"outages", measureOutages},
	{"distant", measureDistant},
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
	if routes := os.Getenv(relayVariable); routes != "" {
		return serveRelays(routes)
	}
	var names []string
	for _, s := range trials {
		names = append(names, s.name)
	}
	l := &lab{rates: map[measurement][]figure{}, loops: map[measurement][]float64{}, outages: map[fault][]outage{}}
	flag.DurationVar(&l.duration, "duration", 500*time.Millisecond, "length of one turn")
	flag.IntVar(&l.repeats, "repeats", 3, "how often to run each trial")
	only := flag.String("only", strings.Join(names, ","), "`NAME,...` of what to measure")
	callers := flag.String("callers", "1,64,1000", "`N,...` concurrent callers")
	roundTrips := flag.String("round-trips", "1ms,20ms", "`DURATION,...` between distant nodes")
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
	for _, text := range strings.Split(*roundTrips, ",") {
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			return fmt.Errorf("-round-trips takes positive durations, not %q", text)
		}
		l.roundTrips = append(l.roundTrips, d)
	}
	if *chart != "" && !slices.Contains(l.callers, manyCallers) {
		return fmt.Errorf("-chart needs %d among -callers", manyCallers)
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
	failures := l.measureAll(ctx, slices.DeleteFunc(trials, func(s trial) bool { return !slices.Contains(chosen, s.name) }))
	if ctx.Err() != nil {
		return errors.New("interrupted")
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
