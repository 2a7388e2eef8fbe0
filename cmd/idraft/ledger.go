package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newLedger(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:   "ledger",
		Short: "List, void and trim the numbers in a ledger",
		Long: `A gapless sequence that was created with --ledger records each number, with its
time, request key, token and note.`,
		Example: `  idraft ledger list invoices --from 2027-01-01 --to 2027-12-31 -o csv > 2027.csv
  idraft ledger void invoices INV-2027-000009 --reason 'order cancelled'`,
	}, newLedgerList(p), newLedgerVoid(p), newLedgerTrim(p))
}

func newLedgerList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list NAME",
		Short: "List a ledger's numbers, or look one up",
		Long: `List a ledger's numbers in the order of their issue. --from and --to are days of
issue in the sequence's zone, or else in UTC, and both are included. --date selects a
period instead, whenever its numbers were issued.

A listing needs an admin's token. With --id or --key, an application's token finds the
numbers that it took.

Rows are printed as they come, and --timeout bounds only a silence. If the listing
breaks off, the exit code is 1.

In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
JSON is exact.`,
		Example: `  idraft ledger list invoices --scope acme
  idraft ledger list invoices --from 2027-01-01 --to 2027-03-31 -o csv > 2027-q1.csv
  idraft ledger list invoices --date 2027 -o csv > 2027.csv
  idraft ledger list invoices --scope acme --id INV-2027-000009`,
		Args: sequenceArguments(),
	}
	r := &remote{output: &output{stdout: p.stdout, format: "table"}, config: defaultConnection()}
	addChoice(cmd, &r.format, "output", "o", "output format", "table", "json", "csv")
	addConnection(p, cmd, &r.config)
	var scope, id, key, date string
	var from, to ids.Date
	addLedgerFlag(cmd, nonEmptyText(&scope), "scope", "only the numbers of this scope")
	addLedgerFlag(cmd, day(&from), "from", "only the numbers issued on this day or later")
	addLedgerFlag(cmd, day(&to), "to", "only the numbers issued on this day or earlier")
	addLedgerFlag(cmd, nonEmptyText(&id), "id", "only this `ID`")
	addLedgerFlag(cmd, nonEmptyText(&key), "key", "only the numbers issued under this request `KEY`")
	addLedgerFlag(cmd, periodText(&date), "date", "only the numbers of this period, such as 2027, or of this day's period")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if err := cmp.Or(exclusive(cmd, "id", "key", "from"), exclusive(cmd, "id", "key", "to"), exclusive(cmd, "key", "date")); err != nil {
			return err
		}
		lookup := &idraftv1.LookupLedgerRequest{Sequence: args[0], Series: &idraftv1.SeriesChoice{Scope: scope, Date: date}}
		switch {
		case id != "":
			lookup.By = &idraftv1.LookupLedgerRequest_Id{Id: id}
		case key != "":
			lookup.By = &idraftv1.LookupLedgerRequest_Key{Key: key}
		case to != 0 && to < from:
			return usagef("--from %v is after --to %v", from, to)
		}
		if lookup.By != nil {
			found, err := idraftv1.NewIDServiceClient(c.Conn()).LookupLedger(ctx, lookup)
			if err != nil {
				return explainOldNode(err)
			}
			return r.printLedgerRows(found.GetRows())
		}
		request := &idraftv1.ListLedgerRequest{Name: args[0], Scope: scope, Date: date, From: from.String(), To: to.String()}
		return exportLedger(ctx, admin(c), request, r.config.Timeout, r.ledgerWriter())
	})
	return cmd
}

func exportLedger(ctx context.Context, admin idraftv1.AdminServiceClient, request *idraftv1.ListLedgerRequest, timeout time.Duration, out view.LedgerWriter) error {
	written := 0
	err := operate.ListLedger(ctx, admin, request, timeout, func(rows []*idraftv1.LedgerRow) error {
		written += len(rows)
		return out.Write(view.NewLedgerRows(rows))
	})
	switch {
	case err == nil:
		return out.End()
	case written == 0:
		return explainOldNode(err)
	}
	out.Abort()
	return fmt.Errorf("the export is incomplete, so discard its %s: %w", rowCount(int64(written)), err)
}

func newLedgerVoid(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "void NAME ID --reason TEXT",
		Short: "Mark a number as void, and say why",
		Long: `Mark a number as void, and say why. It is never issued again, and its request key is
refused from then on. This cannot be undone: a number that is void already keeps its
first reason.

An application's token may void the numbers that it took, and an admin's any number.`,
		Example: "  idraft ledger void invoices INV-2027-000009 --scope acme --reason 'order cancelled'",
		Args:    sequenceArguments("ID"),
	}
	r := addRemote(p, cmd)
	var reason, scope, date string
	checked := func(text string) (string, error) { return text, ids.CheckReason(text) }
	addLedgerFlag(cmd, parsed[string]{&reason, "TEXT", checked}, "reason", "why the number is void")
	addLedgerFlag(cmd, nonEmptyText(&scope), "scope", "the number's scope, if the ID does not show it")
	addLedgerFlag(cmd, periodText(&date), "date", "the number's period, or a day in it, if several periods have this ID")
	require(cmd, "reason")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if !utf8.ValidString(args[1]) {
			return usagef("%q is no ID", args[1])
		}
		voided, err := idraftv1.NewIDServiceClient(c.Conn()).Void(ctx, &idraftv1.VoidRequest{
			Sequence: args[0], Series: &idraftv1.SeriesChoice{Scope: scope, Date: date}, Id: args[1], Reason: reason,
		})
		if err != nil {
			return explainOldNode(err)
		}
		row := view.NewLedgerRow(voided.GetRow().AsLedgerRow())
		if row.Reason != reason {
			p.notef("%s was void already, and keeps its first reason.", row.ID)
		}
		if r.format == "json" {
			return r.print(row, nil)
		}
		return r.ledgerWriter().Write([]view.LedgerRow{row})
	})
	return cmd
}

func newLedgerTrim(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trim NAME --before DATE",
		Short: "Drop a ledger's oldest rows, to make room",
		Long: `Drop the rows of the numbers that were issued before a day, in every scope. Export them
first, with 'idraft ledger list': nothing brings them back. Their numbers are never
issued again, and can no longer be looked up or voided.

It counts the rows and asks. Without a terminal, it needs --yes. It warns if --before
is later than today, since it then also drops the rows that came after your export.`,
		Example: `  idraft ledger list invoices --to 2025-12-31 -o csv > until-2025.csv &&
    idraft ledger trim invoices --before 2026-01-01`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	var before ids.Date
	addLedgerFlag(cmd, day(&before), "before", "the first day of issue to keep, in the sequence's zone or else in UTC")
	require(cmd, "before")
	confirm := addConfirmation(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		describe := func(rows int64) string {
			return fmt.Sprintf("%s from before %v in the ledger of %q", rowCount(rows), before, name)
		}
		trim := func(dryRun bool) (*idraftv1.TrimLedgerResponse, error) {
			request := &idraftv1.TrimLedgerRequest{Name: name, Before: before.String(), DryRun: dryRun}
			return operate.TrimLedger(ctx, admin(c), request, r.config.Timeout)
		}
		counted, err := trim(true)
		if err != nil {
			return explainOldNode(err)
		}
		action := "drop " + describe(counted.GetRows())
		if counted.GetIncludesToday() {
			p.warn([]string{fmt.Sprintf("--before %v includes today, whose rows are still being written: "+
				"any that came after your export are dropped without a copy. Stop the callers before you export, or give an earlier day.", before)})
			action += ", and those that are still being written today"
		}
		if err := confirm(ctx, action); err != nil {
			return err
		}
		var dropped int64
		for more := true; more; {
			reply, err := trim(false)
			if err != nil {
				return fmt.Errorf("stopped after dropping at least %s: %w", describe(dropped), err)
			}
			dropped, more = dropped+reply.GetRows(), reply.GetMore()
		}
		p.notef("Dropped %s.", describe(dropped))
		if dropped < counted.GetRows() {
			p.notef("There were %d before, and none is left. Another trim dropped the rest, or an attempt whose reply was lost.", counted.GetRows())
		}
		return r.print(map[string]int64{"dropped": dropped}, func(table) {})
	})
	return cmd
}

// addLedgerFlag adds a flag that selects rows. A variable that was exported for another
// command must not narrow an export, or void another tenant's number.
func addLedgerFlag(cmd *cobra.Command, value pflag.Value, name, usage string) {
	setScope(cmd.Flags().VarPF(value, name, "", usage), oneCommand)
}

// day is a flag value for a date.
func day(into *ids.Date) pflag.Value {
	return parsed[ids.Date]{into, "DATE", func(text string) (ids.Date, error) {
		date, err := ids.ParseDate(text)
		if err != nil || date == 0 {
			return 0, errors.New("must be a day that exists, as in 2027-03-01, in the years 1000 to 9999")
		}
		return date, nil
	}}
}

func rowCount(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprint(n, " rows")
}

// explainOldNode names the feature that a node of the first release lacks.
func explainOldNode(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errors.New(`a node does not know the feature "ledger": upgrade every member first`)
	}
	return err
}
