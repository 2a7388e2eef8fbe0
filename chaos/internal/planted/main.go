// Command planted shows that the chaos suite and the tests can fail. It builds idraft
// with one bug at a time, laid over the source so that the product holds none, and
// fails if any survives. Run it from the repository's root:
//
//	go run ./chaos/internal/planted [NAME...]
package main

import (
	"context"
	"encoding/json"
	"errors"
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
)

// A bug survives if this many runs, each with another seed, all miss it.
const (
	attempts = 6
	duration = "12s"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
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
		caught, err := b.hunt(ctx, dir)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", b.name, err))
			caught = "NOT CAUGHT"
		}
		fmt.Printf("%-28s %3.0fs  %s\n", b.name, time.Since(start).Seconds(), caught)
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// hunt runs the suite on a build with the bug, and says how it was caught.
func (b bug) hunt(ctx context.Context, dir string) (string, error) {
	overlay, err := b.writeOverlay(dir)
	if err != nil {
		return "", err
	}
	if b.test != "" {
		return b.runTest(ctx, overlay)
	}
	if b.faults == "power" {
		if err := rig.DisksAvailable(dir); err != nil {
			return "", fmt.Errorf("it cannot be tried here: %w", err)
		}
	}
	program := filepath.Join(dir, "idraft")
	if output, err := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", program, "./cmd/idraft").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build: %w\n%s", err, output)
	}
	var others []string
	for seed := 1; seed <= attempts; seed++ {
		cmd := exec.CommandContext(ctx, program, "chaos", "-o", "json", "--faults", b.faults, "--duration", duration,
			"--seed", strconv.Itoa(seed), "--out", filepath.Join(dir, "run"))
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

// runTest wants the bug's test to fail, which a failure to build is not.
func (b bug) runTest(ctx context.Context, overlay string) (string, error) {
	output, _ := exec.CommandContext(ctx, "go", "test", "-overlay", overlay, "-vet=off", "-timeout", "2m", "-run", "^"+b.test+"$", b.pkg).CombinedOutput()
	if !strings.Contains(string(output), "--- FAIL: "+b.test) {
		return "", fmt.Errorf("%s did not fail:\n%s", b.test, output)
	}
	return "caught by " + b.test, nil
}

// writeOverlay returns the file with which the go command builds the bug in.
func (b bug) writeOverlay(dir string) (path string, err error) {
	files, err := b.apply(".")
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for name, text := range files {
		overlay.Replace[name] = filepath.Join(dir, strings.ReplaceAll(name, "/", "_"))
		if err := os.WriteFile(overlay.Replace[name], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	list, _ := json.Marshal(overlay)
	path = filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, list, 0o600)
}

// apply returns the files under root that the bug changes, as changed.
func (b bug) apply(root string) (map[string]string, error) {
	files := map[string]string{}
	for _, e := range b.edits {
		if _, read := files[e.file]; !read {
			source, err := os.ReadFile(filepath.Join(root, e.file))
			if err != nil {
				return nil, fmt.Errorf("run this from the repository's root: %w", err)
			}
			files[e.file] = string(source)
		}
		if n := strings.Count(files[e.file], e.old); n != 1 {
			return nil, fmt.Errorf("%s has changed: it holds %q %d times, not once", e.file, e.old, n)
		}
		files[e.file] = strings.Replace(files[e.file], e.old, e.new, 1)
	}
	return files, nil
}
