package chaos

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/report"
)

// ReportFile is the name of the report in a run's directory.
const ReportFile = "report.html"

const resultFile = "result.json"

// Check judges the history saved in dir, and writes the result and the report there.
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
