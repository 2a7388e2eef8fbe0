package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
)

// output prints results in the form that the user chose.
type output struct {
	stdout io.Writer
	format string
}

func addOutput(p *process, cmd *cobra.Command) *output {
	o := &output{stdout: p.stdout, format: "table"}
	addChoice(cmd, &o.format, "output", "o", "output format", "table", "json")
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
	texts := make([]string, 0, len(cells))
	for _, cell := range cells {
		if _, skip := cell.(omitted); !skip {
			texts = append(texts, fmt.Sprint(cell))
		}
	}
	fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// omitted is the cell of a column that a table leaves out.
type omitted struct{}

// onlyIf returns the cell of a column that a table has only if it is needed.
func onlyIf(needed bool, cell any) any {
	if !needed {
		return omitted{}
	}
	return cell
}

// orDash returns the cell for a value that may be absent.
func orDash[T any](value *T) any {
	if value == nil {
		return "-"
	}
	return *value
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

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// maxListedSequences is the most sequences that one message names.
const maxListedSequences = 10

// logProgressEvery is the least time between lines of progress when standard error is
// not a terminal.
const logProgressEvery = 5 * time.Second

// progressLine shows progress on standard error. On a terminal it redraws one line.
// Otherwise it writes a new line once logProgressEvery has passed since shown.
type progressLine struct {
	p     *process
	shown time.Time
}

func (l *progressLine) live() bool {
	file, ok := l.p.stderr.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func (l *progressLine) show(format string, args ...any) {
	switch {
	case l.live():
		// Turn line wrapping off while printing: a wrapped line could not be redrawn.
		fmt.Fprintf(l.p.stderr, "\r\x1b[K\x1b[?7l%s\x1b[?7h", fmt.Sprintf(format, args...))
	case time.Since(l.shown) >= logProgressEvery:
		l.p.notef(format, args...)
		l.shown = time.Now()
	}
}

func (l *progressLine) clear() {
	if l.live() {
		fmt.Fprint(l.p.stderr, "\r\x1b[K")
	}
}

// addConfirmation adds --yes. The function it returns fails unless the user
// agrees to an action, by that flag or at a terminal.
func addConfirmation(p *process, cmd *cobra.Command) func(ctx context.Context, action string) error {
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation (this flag has no environment variable)")
	setScope(cmd.Flag("yes"), noVariable)

	return func(ctx context.Context, action string) error {
		if *yes {
			return nil
		}
		if !p.terminal {
			return usagef("there is no terminal to ask on: pass --yes to %s", action)
		}
		fmt.Fprintf(p.stderr, "Really %s? [y/N] ", action)
		// Read in a goroutine, because a read cannot be cancelled and Ctrl-C must
		// still end the prompt.
		answers := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(p.stdin).ReadString('\n')
			answers <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case answer := <-answers:
			if answer == "y" || answer == "yes" {
				return nil
			}
		case <-ctx.Done():
			fmt.Fprintln(p.stderr)
		}
		return fmt.Errorf("did not %s: it was not confirmed", action)
	}
}

// addCaution adds --yes. The function it returns prints a warning, and at a terminal fails
// unless the user agrees to the action. A script is never stopped by it.
func addCaution(p *process, cmd *cobra.Command) func(ctx context.Context, action string, warnings ...string) error {
	confirm := addConfirmation(p, cmd)
	return func(ctx context.Context, action string, warnings ...string) error {
		p.warn(warnings)
		if !p.terminal {
			return nil
		}
		return confirm(ctx, action)
	}
}

// percent rounds down, so that 100% means that nothing is left to reserve.
func percent(share float64) string {
	if 0 < share && share < 0.0001 {
		return "<0.01%"
	}
	const slack = 1e-9 // 0.57 × 10000 falls just short of 5700
	return fmt.Sprintf("%.2f%%", math.Floor(share*10000+slack)/100)
}
