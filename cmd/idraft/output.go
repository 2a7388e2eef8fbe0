package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// output prints results in the form that the user chose.
type output struct {
	stdout io.Writer
	format string
}

func addOutput(p *process, cmd *cobra.Command) *output {
	o := &output{stdout: p.stdout, format: "table"}
	addChoice(cmd, &o.format, "output", "o", "form of the result", "table", "json")
	return o
}

// print writes value as JSON, or else the table that fill makes.
func (o *output) print(value any, fill func(table)) error {
	if o.format != "json" {
		return printTable(o.stdout, fill)
	}
	encoder := json.NewEncoder(o.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// table aligns rows of cells.
type table struct{ w io.Writer }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

func printTable(w io.Writer, fill func(table)) error {
	buffered := bufio.NewWriter(w)
	aligned := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fill(table{aligned})
	if err := aligned.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}
