package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (o *output) ledgerWriter() view.LedgerWriter {
	switch o.format {
	case "json":
		return view.NewLedgerJSON(o.stdout)
	case "csv":
		return view.NewLedgerCSV(o.stdout)
	}
	return &ledgerTable{w: o.stdout}
}

// printLedgerRows prints the result of a lookup.
func (o *output) printLedgerRows(found []*idraftv1.LedgerRow) error {
	out := o.ledgerWriter()
	if err := out.Write(view.NewLedgerRows(found)); err != nil {
		return err
	}
	return out.End()
}

// ledgerTable is a [view.LedgerWriter] for people. The usual table would hold every row
// before it prints the first. Here a column widens when a batch needs that.
type ledgerTable struct {
	w io.Writer
	// widths is nil until the header is written.
	widths []int
}

func (t *ledgerTable) Write(rows []view.LedgerRow) error {
	lines := make([][]string, 0, 1+len(rows))
	if t.widths == nil {
		// All rows of a ledger have a scope, or none does. The same goes for a period.
		var first view.LedgerRow
		if len(rows) > 0 {
			first = rows[0]
		}
		lines = append(lines, ledgerCells(first, "SCOPE", "PERIOD", "ID", "TIME", "KEY", "TOKEN", "NOTE", "STATE", "REASON", "VOIDED"))
		t.widths = make([]int, len(lines[0]))
	}
	for _, r := range rows {
		id, voided := r.ID, r.VoidTime
		if r.Skipped > 1 {
			id += fmt.Sprintf(" and %d more", r.Skipped-1)
		}
		if r.VoidToken != "" {
			voided += " by " + r.VoidToken
		}
		lines = append(lines, ledgerCells(r, r.Scope, r.Period.String(), id, r.Time, r.Key, r.Token, r.Note, r.State, r.Reason, voided))
	}
	for _, cells := range lines {
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cells[i]))
		}
	}
	var batch bytes.Buffer
	for _, cells := range lines {
		last := len(cells) - 1
		for i, cell := range cells[:last] {
			batch.WriteString(cell)
			batch.WriteString(strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2))
		}
		batch.WriteString(cells[last] + "\n")
	}
	_, err := batch.WriteTo(t.w)
	return err
}

// ledgerCells returns the cells of a line, led by its scope and its period if r has those.
func ledgerCells(r view.LedgerRow, scope, period string, rest ...string) (cells []string) {
	if r.Scope != "" {
		cells = append(cells, scope)
	}
	if r.Period != 0 {
		cells = append(cells, period)
	}
	return append(cells, rest...)
}

func (t *ledgerTable) End() error { return t.Write(nil) }

func (t *ledgerTable) Abort() { fmt.Fprintln(t.w, view.Incomplete) }
