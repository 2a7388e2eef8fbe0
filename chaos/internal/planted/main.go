// Command planted shows that the chaos suite and the tests can fail. It builds idraft
// with one bug at a time, through an overlay, so that the source never holds one, and
// fails if any survives. Run it from the repository's root:
//
//	go run ./chaos/internal/planted [-list | NAME...]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/internal/overlay"
)

// A bug survives if this many runs, each with another seed, all miss it.
const (
	attempts = 6
	duration = "12s"
	// A drill has one disaster, however long it is.
	drillDuration = "3s"
)

func main() {
	list := flag.Bool("list", false, "print the names of the bugs, and try none")
	flag.Parse()
	if *list {
		for _, b := range bugs {
			fmt.Println(b.name)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "planted:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(bugs, func(b bug) bool { return b.name == name }) {
			return fmt.Errorf("there is no bug named %q", name)
		}
	}
	dir, err := os.MkdirTemp("", "idraft-planted")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	var errs []error
	for _, b := range bugs {
		if len(names) > 0 && !slices.Contains(names, b.name) || ctx.Err() != nil {
			continue
		}
		start := time.Now()
		caught, err := b.catch(ctx, dir)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", b.name, err))
			caught = "NOT CAUGHT"
		}
		fmt.Printf("%-28s %3.0fs  %s\n", b.name, time.Since(start).Seconds(), caught)
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// catch builds idraft with the bug, runs the chaos suite or the bug's test, and says
// how the bug was caught.
func (b bug) catch(ctx context.Context, dir string) (string, error) {
	overlayFile, err := overlay.Write(".", dir, b.edits)
	if err != nil {
		return "", fmt.Errorf("%w (run this from the repository's root)", err)
	}
	if b.test != "" {
		return b.runTest(ctx, overlayFile)
	}
	if b.faults == "power" {
		if err := rig.DisksAvailable(dir); err != nil {
			return "", fmt.Errorf("it cannot be tried here: %w", err)
		}
	}
	program := filepath.Join(dir, "idraft")
	if output, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", "-overlay", overlayFile, "-o", program, "./cmd/idraft").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build: %w\n%s", err, output)
	}
	chaos := []string{"chaos", "--faults", b.faults, "--duration", duration}
	if b.drill != "" {
		chaos = []string{"chaos", "--drill=" + b.drill, "--duration", drillDuration}
	}
	var others []string
	for seed := 1; seed <= attempts; seed++ {
		cmd := exec.CommandContext(ctx, program, slices.Concat(chaos, []string{"-o", "json", "--seed", strconv.Itoa(seed), "--out", filepath.Join(dir, "run")})...)
		var log strings.Builder
		cmd.Stderr = &log
		output, runErr := cmd.Output()
		var result struct {
			Violations []struct{ Rule, Summary string }
			Verdict    check.Verdict
		}
		if json.Unmarshal(output, &result) != nil {
			return "", fmt.Errorf("the run gave no result: %w\n%s", runErr, &log)
		}
		for _, v := range result.Violations {
			if slices.Contains(b.rules, v.Rule) && result.Verdict == check.Violated {
				return fmt.Sprintf("caught with seed %d by %s: %s", seed, v.Rule, v.Summary), nil
			}
			others = append(others, v.Rule)
		}
	}
	return "", fmt.Errorf("it survived %d runs (other rules broken: %v)", attempts, others)
}

// runTest expects the bug's test to fail. A failure to compile does not count.
func (b bug) runTest(ctx context.Context, overlayFile string) (string, error) {
	output, _ := exec.CommandContext(ctx, "go", "test", "-overlay", overlayFile, "-vet=off", "-timeout", "2m", "-run", "^"+b.test+"$", b.pkg).CombinedOutput()
	if !strings.Contains(string(output), "--- FAIL: "+b.test) {
		return "", fmt.Errorf("%s did not fail:\n%s", b.test, output)
	}
	return "caught by " + b.test, nil
}
