package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
)

// listedSequences bounds the sequences that one message names.
const listedSequences = 10

// addRestoreSkips adds --skip and --next. They have no variables: a figure that
// was right for one restore is too low for the next.
func addRestoreSkips(cmd *cobra.Command) *operate.Skips {
	skips := &operate.Skips{Named: map[string]int64{}, Next: map[string]int64{}}
	setReach(cmd.Flags().VarPF(figures{&skips.All, skips.Named}, "skip", "",
		"IDs to skip in every sequence, or in the named one; may be repeated"), noVariable)
	setReach(cmd.Flags().VarPF(figures{nil, skips.Next}, "next", "",
		"the exact next ID of a gapless sequence; may be repeated"), noVariable)
	return skips
}

// figures is a repeatable flag for NAME=N and, unless all is nil, a bare N.
type figures struct {
	all   **int64
	named map[string]int64
}

func (f figures) String() string { return "" }

func (f figures) Type() string {
	if f.all == nil {
		return "NAME=ID"
	}
	return "N|NAME=N"
}

func (f figures) Set(text string) error {
	at := strings.LastIndexByte(text, '=') // a name may hold one too
	if at < 0 && f.all == nil {
		return errors.New("must be NAME=ID")
	}
	n, err := parseNumber(text[at+1:], 0, math.MaxInt64)
	switch {
	case err != nil:
		return err
	case at < 0 && *f.all != nil:
		return errors.New("a figure for all sequences is given twice")
	case at < 0:
		*f.all = &n
		return nil
	}
	name := text[:at]
	if _, twice := f.named[name]; twice {
		return fmt.Errorf("%q is given twice", name)
	}
	f.named[name] = n
	return ids.CheckName(name)
}

// demandSkip is the refusal to restore the backup at path without a skip.
func demandSkip(path string, now time.Time) error {
	content, err := inspectBackup(path, now)
	if err != nil {
		return err
	}
	var b strings.Builder
	fmt.Fprintf(&b, `--skip is required, and nothing was changed.
The backup is %v old. The cluster may have issued IDs since, which a restore
without a skip would issue again. Too high a skip only leaves a gap.
`, max(0, now.Sub(content.Time)).Round(time.Second))

	counting := slices.DeleteFunc(content.Sequences, func(s savedSequence) bool { return !s.counts })
	if len(counting) == 0 {
		return usagef("%sNo sequence in this backup has a mark, so --skip 0 will do.", &b)
	}
	slices.SortStableFunc(counting, func(a, b savedSequence) int { return cmp.Compare(b.Skip, a.Skip) })
	overall := counting[0].Skip
	fmt.Fprintf(&b, "\nFrom the recorded demand, with a margin:\n  --skip %d\nor, for the busiest sequences one by one:\n", overall)
	suggestEach(&b, counting)
	if small := slices.DeleteFunc(slices.Clone(counting), func(s savedSequence) bool {
		return s.left == 0 || s.left > ids.Position(overall)
	}); len(small) > 0 {
		b.WriteString("The overall figure would exhaust these; give each its own:\n")
		suggestEach(&b, small)
	}
	b.WriteString(`
These are estimates: go higher if demand has grown. Your own data shows too little,
since Go clients and agents hold IDs far above those in use. Stop them all first.`)
	if slices.ContainsFunc(counting, func(s savedSequence) bool { return s.Mode == ids.Gapless.String() }) {
		b.WriteString("\nAny skip leaves a gap in a gapless sequence, for good: give each --next NAME=ID\nfrom your books instead.")
	}
	return usagef("%s", &b)
}

func suggestEach(b *strings.Builder, sequences []savedSequence) {
	for _, s := range sequences[:min(len(sequences), listedSequences)] {
		fmt.Fprintf(b, "  --skip '%s=%d'\n", strings.ReplaceAll(s.Name, "'", `'\''`), s.Skip)
	}
	if more := len(sequences) - listedSequences; more > 0 {
		fmt.Fprintf(b, "  (`idraft snapshot inspect` lists %d more)\n", more)
	}
}
