package client_test

import (
	"errors"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestLedgerOnARealNode(t *testing.T) {
	endpoint, stop := startCluster()
	defer stop()
	c, err := client.New(client.Config{Endpoints: []string{endpoint}, Timeout: must.Timeout})
	must.Succeed(t, err)
	defer c.Close()
	ctx := t.Context()
	def := ids.DefineCounter("invoices")
	def.Mode, def.Ledger, def.MaxLedgerRows = ids.Gapless, true, 100
	def.Scoped, def.MaxSeries, def.Reset, def.Zone, def.KeepPeriods = true, 10, ids.Yearly, "UTC", 3
	must.Succeed(t, c.Ensure(ctx, def))

	// The IDs show no period, so two years have an ID 1.
	acme := c.Sequence("invoices").Scope("acme")
	_, err = acme.Issue(ctx, client.Request{Key: "a", Note: "Jane Doe"})
	must.Succeed(t, err)
	rows, err := acme.LedgerByKey(ctx, "a")
	must.Succeed(t, err)
	if r := rows[0]; len(rows) != 1 || r.ID != "1" || r.Note != "Jane Doe" || r.Series.Scope != "acme" || r.Time.IsZero() || r.Void != nil {
		t.Fatalf("the key has %+v", rows)
	}
	nextYear := acme.On(ids.Yearly.Add(rows[0].Series.Period, 1))
	_, err = nextYear.Issue(ctx, client.Request{Key: "b"})
	must.Succeed(t, err)

	for _, reason := range []string{"cancelled", "another reason"} {
		row, err := nextYear.Void(ctx, "1", reason)
		if err != nil || row.Key != "b" || row.Void == nil || row.Void.Reason != "cancelled" {
			t.Fatalf("voiding gave %+v, %v", row, err)
		}
	}
	if rows, err := acme.LedgerByID(ctx, "1"); err != nil || len(rows) != 2 || rows[0].Void != nil || rows[1].Void == nil {
		t.Errorf("the ID has %+v, %v", rows, err)
	}

	for what, test := range map[string]struct{ got, want error }{
		"the key of a void number":  {errorOf(nextYear.Issue(ctx, client.Request{Key: "b"})), ids.ErrConflict},
		"voiding in two periods":    {errorOf(acme.Void(ctx, "1", "cancelled")), ids.ErrInvalid},
		"no reason":                 {errorOf(nextYear.Void(ctx, "1", "")), ids.ErrInvalid},
		"an ID that is not UTF-8":   {errorOf(acme.LedgerByID(ctx, "\xff")), ids.ErrInvalid},
		"a scope that is not UTF-8": {errorOf(acme.Scope("\xff").LedgerByKey(ctx, "a")), ids.ErrInvalid},
		"an ID that was not issued": {errorOf(acme.LedgerByID(ctx, "2")), ids.ErrNotFound},
		"a key of another scope":    {errorOf(acme.Scope("other").LedgerByKey(ctx, "a")), ids.ErrNotFound},
	} {
		if !errors.Is(test.got, test.want) {
			t.Errorf("%s: got %v, want %v", what, test.got, test.want)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
