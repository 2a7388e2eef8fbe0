package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// leafRow is a counter in the terms of Leaf's table.
type leafRow struct {
	ids.Definition
	// next is Leaf's max_id: the first value that is not reserved.
	next int64
}

func newExport(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the counters as Leaf's table, in SQL or CSV",
		Long: `Print the counters as Leaf's table, in SQL or CSV. max_id is the first value that
idraft has not reserved. The SQL adds rows and raises those that are there, and
never lowers one. Sequences that the table cannot hold are named on stderr.

Stop every caller first: IDs that are reserved after the export would be issued again.`,
		Example: "  idraft export --to leaf | mysql leaf\n  idraft export --to csv > counters.csv",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	to := "csv"
	addChoice(cmd, &to, "to", "", "SQL for Leaf's database, or CSV that import reads", "leaf", "csv")
	setReach(cmd.Flag("to"), oneCommand)
	// --to chooses the form.
	cmd.Flag("output").Hidden = true
	setReach(cmd.Flag("output"), noVariable)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		if r.format == "json" {
			return usagef("an export is SQL or CSV, as --to says; for JSON, run: idraft sequence list -o json")
		}
		// All is read first, so that a failure cannot leave half a table.
		rows, left, err := exportRows(ctx, p, admin(c), to == "leaf")
		if err != nil {
			return err
		}
		out := bufio.NewWriter(p.stdout)
		if to == "leaf" {
			p.warn(sharedLeafRows(rows))
			writeLeafSQL(out, rows)
		} else {
			writeLeafCSV(out, rows)
		}
		if err := out.Flush(); err != nil {
			return err
		}
		p.notef("Sequences: %d exported, %d left out.", len(rows), left)
		p.notef("Warning: every caller of idraft must have been stopped before this export, and must stay\n" +
			"stopped. Otherwise both systems will issue the same IDs.")
		return nil
	})
	return cmd
}

func exportRows(ctx context.Context, p *process, service idraftv1.AdminServiceClient, sql bool) (rows []leafRow, left int, err error) {
	for after := ""; ; {
		page, err := service.ListSequences(ctx, &idraftv1.ListSequencesRequest{PageToken: after})
		if err != nil {
			return nil, 0, err
		}
		for _, s := range page.GetSequences() {
			row, err := newLeafRow(s, sql)
			if err != nil {
				p.notef("Left out %q: %v.", s.GetDefinition().GetName(), err)
				left++
				continue
			}
			if row.Max != math.MaxInt64 || row.Mode != ids.Unique || row.Prefix != "" || row.Width != 0 {
				p.notef("Only the counter of %q is exported: the table has no mode, max, prefix or width.", row.Name)
			}
			rows = append(rows, row)
		}
		if after = page.GetNextPageToken(); after == "" {
			return rows, left, nil
		}
	}
}

// newLeafRow fails for a sequence that Leaf would continue with other values.
func newLeafRow(s *idraftv1.Sequence, sql bool) (leafRow, error) {
	d, err := s.GetDefinition().AsDefinition()
	switch {
	case err != nil:
		return leafRow{}, err
	case d.Kind != ids.Counter:
		return leafRow{}, fmt.Errorf("it is a %v sequence, and the table holds plain counters", d.Kind)
	case d.Increment != 1:
		return leafRow{}, fmt.Errorf("its increment is %d, and Leaf counts by 1", d.Increment)
	case sql && utf8.RuneCountInString(d.Name) > leafNameLength:
		return leafRow{}, fmt.Errorf("its name is longer than Leaf's %d characters", leafNameLength)
	case !sql && strings.TrimSpace(d.Name) != d.Name:
		return leafRow{}, errors.New("its name begins or ends with a space, which an import would drop")
	case ids.Position(s.GetMark()) >= d.Capacity():
		return leafRow{}, errors.New("it is exhausted")
	}
	return leafRow{Definition: d, next: d.Value(ids.Position(s.GetMark()))}, nil
}
