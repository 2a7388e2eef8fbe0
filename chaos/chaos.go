package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/nemesis"
	"github.com/idraft/idraft/chaos/internal/report"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/release"
)

// Result is the verdict on a run, with its reasons and figures.
type Result = check.Result

// The verdicts of a Result.
const (
	Valid        = check.Valid
	Violated     = check.Violated
	Inconclusive = check.Inconclusive
)

// nodesDir holds the nodes' logs, and their data while they run.
const nodesDir = "nodes"

// Config describes a run.
type Config struct {
	// Dir receives the history, the result, the report and the nodes' logs.
	Dir      string
	Duration time.Duration
	Seed     uint64
	// Client lists the nodes of a cluster that the user runs and breaks. If it
	// lists none, the run has a cluster of its own, which the fields below describe.
	Client client.Config

	Nodes  int
	Faults []string
	// Drill, unless empty, replaces the faults with one disaster. Skip is how many IDs the
	// restore of a [BackupDrill] skips.
	Drill Drill
	Skip  int64
	// Command starts a process that calls [RunNode].
	Command []string

	// Progress is called about once a second.
	Progress func(Progress)
}

// Faults returns the kinds of fault.
func Faults() []string { return nemesis.Kinds() }

// DefaultFaults returns the kinds of fault that the cluster must survive without an
// operator's resume.
func DefaultFaults() []string { return slices.DeleteFunc(Faults(), nemesis.Halts) }

// RunNode is the body of a node's process: the production node, with a clock
// that the run controls over stdin.
func RunNode(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) error {
	return rig.RunNode(ctx, stdin, stdout, stderr)
}

// Run carries out a run and checks its history. If ctx ends early, it checks what has
// been recorded so far.
func Run(ctx context.Context, cfg Config) (Result, error) {
	if err := prepareDir(cfg.Dir); err != nil {
		return Result{}, err
	}
	recorder, err := history.NewRecorder(cfg.Dir)
	if err != nil {
		return Result{}, err
	}
	r := &runner{cfg: cfg, recorder: recorder, run: history.Run{
		Seed:     cfg.Seed,
		Release:  release.Version(),
		External: len(cfg.Client.Endpoints) > 0,
	}}
	if r.run.External {
		r.sites = []*site{{nodes: cfg.Client.Endpoints, client: cfg.Client}}
		err = r.execute(ctx)
	} else {
		err = r.onOwnCluster(ctx)
	}
	if err := errors.Join(err, recorder.Close(r.run)); err != nil {
		return Result{}, err
	}
	return Check(cfg.Dir)
}

// prepareDir creates dir, or removes the output of an earlier run from it. It refuses a
// directory that has files but no history, since those are the user's.
func prepareDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, 0o755)
	}
	if err != nil || len(entries) == 0 {
		return err
	}
	if !history.Exists(dir) {
		return fmt.Errorf("%s is not empty and holds no earlier run: choose another directory", dir)
	}
	for _, name := range []string{nodesDir, ReportFile, resultFile} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// ReportFile is the name of the report in a run's directory.
const ReportFile = "report.html"

const resultFile = "result.json"

// Check checks the history saved in dir, and writes the result and the report there.
func Check(dir string) (Result, error) {
	h, err := history.Load(dir)
	if err != nil {
		return Result{}, err
	}
	result := check.History(h)
	summary, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return Result{}, err
	}
	var page bytes.Buffer
	if err := report.Write(&page, h, result); err != nil {
		return Result{}, err
	}
	return result, errors.Join(
		os.WriteFile(filepath.Join(dir, resultFile), append(summary, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, ReportFile), page.Bytes(), 0o644),
	)
}
