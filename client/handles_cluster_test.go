package client_test

import (
	"errors"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAHandleFollowsAnUnusedCounterThatIsCreatedAgain(t *testing.T) {
	endpoint, stop := startCluster()
	defer stop()
	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	must.Succeed(t, err)
	defer c.Close()
	ctx := t.Context()
	replace := func(def ids.Definition) *client.Sequence {
		must.Succeed(t, c.Ensure(ctx, ids.DefineCounter(def.Name)))
		s := c.Sequence(def.Name)
		_, err := s.Definition(ctx)
		must.Succeed(t, err)
		_, err = idraftv1.NewAdminServiceClient(c.Conn()).DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: def.Name})
		must.Succeed(t, err)
		_, err = idraftv1.NewAdminServiceClient(c.Conn()).CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(def)})
		must.Succeed(t, err)
		return s
	}

	def := ids.DefineCounter("invoices")
	def.Mode, def.Start, def.Prefix = ids.Gapless, 5000, "INV-"
	s := replace(def)
	for _, want := range []string{"INV-5000", "INV-5001", "INV-5002"} {
		if got, err := s.NextText(ctx); err != nil || got != want {
			t.Fatalf("got %q, %v, want %q", got, err, want)
		}
	}
	if id, err := replace(ids.DefineScrambledBits("codes", 32)).Next(ctx); !errors.Is(err, ids.ErrConflict) {
		t.Errorf("the handle of a counter gave %d, %v for a scrambled sequence", id, err)
	}
}
