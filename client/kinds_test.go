package client_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

func TestEveryKindOnARealNode(t *testing.T) {
	endpoint, stop := startCluster()
	defer stop()
	ctx := t.Context()
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	must(err)
	seen := map[string]bool{}
	for _, unbuffered := range []bool{false, true, false} {
		c, err := client.New(client.Config{Endpoints: []string{endpoint}, Unbuffered: unbuffered})
		must(err)
		for _, d := range []ids.Definition{
			ids.DefineCounter("counter"), ids.DefineScrambledDigits("scrambled", 9), ids.DefineSnowflake("snowflake", layout), ids.DefineUUID("uuid", 7),
		} {
			d.Prefix = d.Name + "-"
			must(c.Ensure(ctx, d))
			s := c.Sequence(d.Name)
			texts, err := s.NextTextN(ctx, 40_000)
			must(err)
			one, err := s.NextText(ctx)
			must(err)
			for _, text := range append(texts, one) {
				if seen[text] || !strings.HasPrefix(text, d.Prefix) {
					t.Fatalf("%q is repeated or lacks its prefix", text)
				}
				seen[text] = true
			}
			if _, err := s.Next(ctx); errors.Is(err, ids.ErrInvalid) != (d.Kind == ids.UUID) {
				t.Errorf("Next on %v: %v", d.Kind, err)
			}
			if _, err := s.Range(ctx, 1); errors.Is(err, ids.ErrInvalid) == (d.Kind == ids.Counter) {
				t.Errorf("Range on %v: %v", d.Kind, err)
			}
		}
		must(c.Close())
	}
}
