package main

import (
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/internal/parse"
)

func TestDurationsAcceptDays(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{"7d": 7 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "0d": 0, "90m": 90 * time.Minute, "106751d": 106751 * day} {
		if got, err := parse.DurationOrZero(text); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "d", ".d", "-1d", "1d-1h", "1d2", "1d1d", "1h1d", "1.2.3d", "7days", "106752d"} {
		if got, err := parse.DurationOrZero(text); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
	walk(newRoot(&process{}), func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() != "duration" {
				return
			}
			if err := flag.Value.Set("2d"); err != nil {
				t.Errorf("%s --%s: %v", cmd.CommandPath(), flag.Name, err)
			}
		})
	})
}
