package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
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

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// listedSequences bounds the sequences that one message names.
const listedSequences = 10

// loggedProgress is the least time between lines of progress that go to a file.
const loggedProgress = 5 * time.Second

// progressLine keeps one line up to date on a terminal, and otherwise writes a
// line now and then.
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
		// Wrapping is off meanwhile, since a wrapped line could not be redrawn.
		fmt.Fprintf(l.p.stderr, "\r\x1b[K\x1b[?7l%s\x1b[?7h", fmt.Sprintf(format, args...))
	case time.Since(l.shown) >= loggedProgress:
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
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first; no variable stands in for this")
	setReach(cmd.Flag("yes"), noVariable)

	return func(ctx context.Context, action string) error {
		if *yes {
			return nil
		}
		if !p.terminal {
			return usagef("there is no terminal to ask on: pass --yes to %s", action)
		}
		fmt.Fprintf(p.stderr, "Really %s? [y/N] ", action)
		// A read cannot be cancelled, and Ctrl-C must still end the prompt.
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
