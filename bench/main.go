//go:build unix

// Command bench measures idraft beside other sources of IDs, on loopback and one
// system at a time. Run it with: go run -C bench .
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
	"strings"
	"syscall"
	"time"
)

// A system is started, measured and stopped before the next one.
type system struct {
	name    string
	measure func(context.Context, *lab) error
}

// The closest comparisons are neighbours, so that a machine's drift touches them least.
var systems = []system{
	{"noop", measureNoop},
	{"idraft", measureIdraft},
	{"redis", measureRedis},
	{"etcd", measureEtcd},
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
	l := &lab{rates: map[measure]figure{}, loops: map[measure]float64{}, outages: map[string]outage{}}
	flag.DurationVar(&l.duration, "duration", 1500*time.Millisecond, "length of one measurement")
	flag.IntVar(&l.repeats, "repeats", 3, "measurements behind each median")
	only := flag.String("only", strings.Join(names, ","), "`NAME,...` of what to measure")
	chart := flag.String("chart", "", "write an SVG chart to `FILE`")
	flag.Parse()
	if l.duration <= 0 || l.repeats < 1 || flag.NArg() > 0 {
		return errors.New("-duration and -repeats must be positive, and there are no arguments")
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
	l.printTargets()
	for _, note := range l.notes {
		fmt.Printf("\n%s\n", note)
	}
	if *chart != "" {
		failures = errors.Join(failures, os.WriteFile(*chart, l.chart(), 0o644))
	}
	return failures
}
