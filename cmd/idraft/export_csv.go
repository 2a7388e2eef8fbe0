package main

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

func writeLeafCSV(w io.Writer, rows []leafRow) {
	fmt.Fprintln(w, "biz_tag,max_id,step,description")
	for _, row := range rows {
		fmt.Fprintf(w, "%s,%d,%d,%s\n", csvText(row.Name), row.next, row.RangeSize, csvText(row.Description))
	}
}

// csvText puts a tab before text that a spreadsheet might take for a formula or
// a number. No name holds a tab, so unlike an apostrophe it cannot be mistaken
// for part of one.
func csvText(text string) string {
	if first, _ := utf8.DecodeRuneInString(text); text != "" && !unicode.IsLetter(first) {
		text = "\t" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
