package migrate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Export writes the cluster's counters to w as Leaf's table: as SQL for Leaf's
// database if sql is set, and otherwise as CSV that [Read] accepts. It tells notef
// about each sequence that the table cannot hold in full, and returns how many
// sequences it wrote and how many it left out.
func Export(ctx context.Context, admin idraftv1.AdminServiceClient, w io.Writer, sql bool, notef func(string, ...any)) (exported, leftOut int, err error) {
	// Read every sequence before writing, so that a failed call cannot leave half a table.
	var rows []leafRow
	err = operate.EachSequence(ctx, admin, func(s *idraftv1.Sequence) {
		row, err := newLeafRow(s, sql)
		if err != nil {
			notef("Left out %q: %v.", s.GetDefinition().GetName(), err)
			leftOut++
			return
		}
		if row.Max != math.MaxInt64 || row.Mode != ids.Unique || row.Prefix != "" || row.Width != 0 {
			notef("Only the counter of %q is exported: the table has no mode, max, prefix or width.", row.Name)
		}
		if row.Ledger {
			notef("The ledger of %q is not exported: use `idraft ledger list -o csv`.", row.Name)
		}
		rows = append(rows, row)
	})
	if err != nil {
		return 0, 0, err
	}
	out := bufio.NewWriter(w)
	if sql {
		warnOfSharedRows(rows, notef)
		writeLeafSQL(out, rows)
	} else {
		writeLeafCSV(out, rows)
	}
	return len(rows), leftOut, out.Flush()
}

// leafRow is a counter as a row of Leaf's table.
type leafRow struct {
	ids.Definition
	// next is Leaf's max_id: the first value that is not reserved.
	next int64
}

// newLeafRow fails for a sequence that Leaf's table cannot hold, or that Leaf would
// continue with different values.
func newLeafRow(s *idraftv1.Sequence, sql bool) (leafRow, error) {
	d, err := s.GetDefinition().AsDefinition()
	switch {
	case err != nil:
		return leafRow{}, err
	case d.Kind != ids.Counter:
		return leafRow{}, fmt.Errorf("it is a %v sequence, and the table holds plain counters", d.Kind)
	case d.HasSeries():
		return leafRow{}, errors.New("it has a counter for each scope or period, and the table holds one")
	case d.NeedsFinishing():
		return leafRow{}, errors.New("it has a format or shards, and Leaf would issue its bare numbers")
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

func writeLeafCSV(w io.Writer, rows []leafRow) {
	fmt.Fprintln(w, "biz_tag,max_id,step,description")
	for _, row := range rows {
		fmt.Fprintf(w, "%s,%d,%d,%s\n", csvText(row.Name), row.next, row.RangeSize, csvText(row.Description))
	}
}

// csvText quotes text, and puts a tab before text that a spreadsheet might take for a
// formula or a number. The usual guard is an apostrophe, but an import could not tell
// that from part of a name. No name holds a tab.
func csvText(text string) string {
	if first, _ := utf8.DecodeRuneInString(text); text != "" && !unicode.IsLetter(first) {
		text = "\t" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// The widths of Leaf's columns, in characters.
const (
	leafNameLength        = 128
	leafDescriptionLength = 256
)

func writeLeafSQL(w io.Writer, rows []leafRow) {
	fmt.Fprint(w, "SET NAMES utf8mb4;\nSTART TRANSACTION;\n")
	for _, row := range rows {
		description := fmt.Sprintf("%.*s", leafDescriptionLength, row.Description)
		fmt.Fprintf(w, "INSERT INTO leaf_alloc (biz_tag, max_id, step, description) VALUES (%s, %d, %d, %s)"+
			" ON DUPLICATE KEY UPDATE max_id = GREATEST(max_id, %[2]d);\n",
			sqlText(row.Name), row.next, min(row.RangeSize, math.MaxInt32), sqlText(description))
	}
	fmt.Fprint(w, "COMMIT;\n")
}

// warnOfSharedRows warns of names that differ only in case or in trailing spaces,
// which MySQL's usual collations treat as one key.
func warnOfSharedRows(rows []leafRow, notef func(string, ...any)) {
	seen := map[string]string{}
	for _, row := range rows {
		key := strings.ToLower(strings.TrimRight(row.Name, " "))
		if other, shared := seen[key]; shared {
			notef("Warning: %q and %q will share one row, at the higher max_id, unless biz_tag is binary.", other, row.Name)
		}
		seen[key] = row.Name
	}
}

// sqlText returns text as an SQL literal. It never writes a backslash, so the literal
// means the same with and without MySQL's NO_BACKSLASH_ESCAPES.
func sqlText(text string) string {
	if strings.Contains(text, `\`) {
		return fmt.Sprintf("_utf8mb4 X'%X'", text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
