package store

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

// flawed is a store with the one flaw that it names.
type flawed struct {
	*Memory
	flaw string
}

func (f flawed) Create(ctx context.Context, name string, content *io.SectionReader) error {
	err := f.Memory.Create(ctx, name, content)
	switch {
	case f.flaw == "loses replies":
		return errors.New("no reply")
	case err != nil && f.flaw == "overwrites":
		return errors.Join(f.Remove(ctx, name), f.Memory.Create(ctx, name, content))
	case err != nil && f.flaw == "refuses after overwriting":
		return errors.Join(f.Remove(ctx, name), f.Memory.Create(ctx, name, content), err)
	}
	return err
}

func (f flawed) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	switch f.flaw {
	case "reads late":
		return nil, ErrNotFound
	case "garbles":
		return io.NopCloser(strings.NewReader("garbled")), nil
	}
	return f.Memory.Open(ctx, name)
}

func (f flawed) List(ctx context.Context, after string) ([]Object, error) {
	if f.flaw == "lists late" {
		return nil, nil
	}
	return f.Memory.List(ctx, after)
}

func TestProbeCatchesEachFlawAndCleansUp(t *testing.T) {
	for flaw, want := range map[string]string{
		"loses replies":             "no reply",
		"overwrites":                "If-None-Match",
		"refuses after overwriting": "If-None-Match",
		"reads late":                "does not find",
		"garbles":                   "other content",
		"lists late":                "does not list",
	} {
		t.Run(flaw, func(t *testing.T) {
			s := flawed{NewMemory(time.Now), flaw}
			wantProblem(t, Probe(t.Context(), s, func(string) error {
				t.Error("the members were asked about a store that had failed")
				return nil
			}), want)
			wantNames(t, s.Memory, "")
		})
	}
}
