package main

import (
	"fmt"
	"io"
	"math"
	"strings"
)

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

// sharedLeafRows names the sequences that MySQL's usual collations take for one.
func sharedLeafRows(rows []leafRow) (warnings []string) {
	seen := map[string]string{}
	for _, row := range rows {
		key := strings.ToLower(strings.TrimRight(row.Name, " "))
		if other, shared := seen[key]; shared {
			warnings = append(warnings, fmt.Sprintf("%q and %q will share one row, at the higher max_id, unless biz_tag is binary.", other, row.Name))
		}
		seen[key] = row.Name
	}
	return warnings
}

// sqlText means the same with and without NO_BACKSLASH_ESCAPES, because it
// never writes a backslash.
func sqlText(text string) string {
	if strings.Contains(text, `\`) {
		return fmt.Sprintf("_utf8mb4 X'%X'", text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
