package main

import (
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/bench"
)

func TestBenchFailsOnADuplicateAndOwnsUpToASample(t *testing.T) {
	var stdout, stderr strings.Builder
	result := bench.Result{Calls: 2, IDs: 2, Duplicates: 1, Sampled: true}
	err := reportBench(&process{stderr: &stderr}, &output{stdout: &stdout, format: "json"}, bench.Options{}, bench.Load{}, result)
	if err == nil || !strings.Contains(stdout.String(), `"duplicates": 1`) || !strings.Contains(stderr.String(), "sample") {
		t.Errorf("error %v after\n%s%s", err, &stdout, &stderr)
	}
}
