package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/idraft/idraft/internal/bench"
)

// benchReport holds the settings too, so that a saved result explains itself.
type benchReport struct {
	Front      string  `json:"front"`
	Mode       string  `json:"mode"`
	Buffered   bool    `json:"buffered"`
	Callers    int     `json:"callers"`
	Sequences  int     `json:"sequences"`
	Count      int64   `json:"count"`
	Seconds    float64 `json:"duration_seconds"`
	TargetRate float64 `json:"target_rate"`

	Calls      int64         `json:"calls"`
	Errors     int64         `json:"errors"`
	Unsent     int64         `json:"unsent"`
	IDs        int64         `json:"ids"`
	Duplicates int64         `json:"duplicates"`
	Sampled    bool          `json:"sampled"`
	Rate       float64       `json:"rate"`
	P50        time.Duration `json:"p50_ns"`
	P99        time.Duration `json:"p99_ns"`
	P999       time.Duration `json:"p999_ns"`
	Max        time.Duration `json:"max_ns"`
	FirstError string        `json:"first_error,omitempty"`
}

// reportBench prints the result, and fails if that is a duplicate or nothing at all.
func reportBench(p *process, out *output, o bench.Options, load bench.Load, r bench.Result) error {
	if r.Calls == r.Errors && r.Duplicates == 0 {
		return fmt.Errorf("no call succeeded: %s", cmp.Or(r.FirstError, "none was due; raise --duration or --rate"))
	}
	err := out.print(benchReport{
		Front: o.Front, Mode: o.Mode.String(), Buffered: o.Buffered, Callers: load.Callers,
		Sequences: o.Sequences, Count: o.Count, Seconds: load.Duration.Seconds(), TargetRate: load.Rate,
		Calls: r.Calls, Errors: r.Errors, Unsent: r.Unsent, IDs: r.IDs, Duplicates: r.Duplicates, Sampled: r.Sampled,
		Rate: r.Rate, P50: r.P50, P99: r.P99, P999: r.P999, Max: r.Max, FirstError: r.FirstError,
	}, func(t table) {
		t.row("CALLS/S", "P50", "P99", "P99.9", "MAX", "CALLS", "IDS", "ERRORS", "DUPLICATES")
		t.row(fmt.Sprintf("%.0f", r.Rate), threeDigits(r.P50), threeDigits(r.P99), threeDigits(r.P999), threeDigits(r.Max),
			r.Calls, r.IDs, r.Errors, r.Duplicates)
	})
	if r.Errors > 0 {
		p.notef("Warning: %d calls failed, the first with: %s", r.Errors, r.FirstError)
	}
	if r.Unsent > 0 {
		p.notef("Warning: %d calls were never sent, so the latencies are too low. Lower --rate or raise --callers.", r.Unsent)
	}
	if r.Sampled {
		p.notef("The IDs were too many to keep, so only a sample was checked for duplicates.")
	}
	if r.Duplicates > 0 {
		return fmt.Errorf("received duplicate IDs: %d", r.Duplicates)
	}
	return err
}

func threeDigits(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
