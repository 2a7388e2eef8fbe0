package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/migrate"
	"github.com/idraft/idraft/internal/operate"
)

// addSkips adds --skip, --next and --next-file, and returns a function that reads the file
// and gives all three as skips. The flags have no environment variables, because a number
// that was right for one recovery is too low for the next.
func addSkips(cmd *cobra.Command) func() (operate.Skips, error) {
	skips := operate.Skips{Named: map[string]int64{}, Next: map[string]int64{}, Origins: map[string]string{}, Series: map[string][]operate.NextInSeries{}}
	setScope(cmd.Flags().VarPF(numbersByName{&skips.All, skips.Named}, "skip", "",
		"how many IDs to skip, in every sequence or in the named one; may be repeated"), noVariable)
	setScope(cmd.Flags().VarPF(numbersByName{nil, skips.Next}, "next", "",
		"the exact next ID of a gapless sequence; may be repeated"), noVariable)
	// A second file must not replace the first, whose sequences would then get a gap.
	paths := cmd.Flags().StringArray("next-file", nil, "CSV `FILE` with the columns name and next, and for series scope and period: a --next for each row; may be repeated")
	setScope(cmd.Flag("next-file"), noVariable)
	complete(cmd, "next-file", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))

	return func() (operate.Skips, error) {
		for _, path := range *paths {
			if err := addNextFile(cmd, skips, path); err != nil {
				return operate.Skips{}, err
			}
		}
		return skips, nil
	}
}

// addNextFile adds the rows of the next-file at path to skips.
func addNextFile(cmd *cobra.Command, skips operate.Skips, path string) error {
	if path == "" {
		return usagef("--next-file is empty: name a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read --next-file: %w", err)
	}
	defer file.Close()
	rows, err := migrate.ReadNext(file)
	if err != nil {
		return fmt.Errorf("cannot use --next-file %s, and nothing was changed:\n%w", path, err)
	}
	for _, row := range rows {
		origin := fmt.Sprintf("%s, line %d", path, row.Line)
		if row.Unterminated {
			cmd.PrintErrf("Warning: %s ends without a line break. Check that the file is not cut off, and that %q goes on from %d.\n", origin, row.Name, row.Next)
		}
		if row.Scope != "" || row.Period != "" {
			skips.Series[row.Name] = append(skips.Series[row.Name], operate.NextInSeries{Scope: row.Scope, Period: row.Period, Next: row.Next, Origin: origin})
			continue
		}
		if other, twice := skips.Next[row.Name]; twice && other != row.Next {
			return fmt.Errorf("%s: %q goes on from %d here, and from %d in %s: give one",
				origin, row.Name, row.Next, other, cmp.Or(skips.Origins[row.Name], "--next"))
		}
		skips.Next[row.Name], skips.Origins[row.Name] = row.Next, origin
	}
	return nil
}

// suggestSkips returns advice on the skips to give for the backup at path. The text does
// not end in a line break.
func suggestSkips(path string, now time.Time, holdsGapless bool) (string, error) {
	_, sequences, err := operate.InspectBackup(path, now)
	if err != nil {
		return "", err
	}
	return suggestSkipsFor(sequences, holdsGapless), nil
}

// suggestSkipsFor is suggestSkips for the sequences of a backup. If holdsGapless is set, the
// recovery will hold all the gapless ones, which then need no skip. It always holds those with series.
func suggestSkipsFor(sequences []operate.SavedSequence, holdsGapless bool) string {
	isGapless := func(s operate.SavedSequence) bool { return s.Mode == ids.Gapless.String() }
	sequences = slices.DeleteFunc(slices.Clone(sequences), func(s operate.SavedSequence) bool { return isGapless(s) && (holdsGapless || s.Series != nil) })
	ranked, tooSmall := operate.RankSkips(sequences)
	if len(ranked) == 0 {
		return "No sequence has a mark to skip from, so --skip 0 will do."
	}
	var b strings.Builder
	fmt.Fprintf(&b, "From the recorded demand, with a margin for bursts:\n  --skip %d\nor, for the busiest sequences one by one:\n", ranked[0].Skip)
	suggestEach(&b, ranked)
	if len(tooSmall) > 0 {
		b.WriteString("The overall figure would exhaust these; give each its own:\n")
		suggestEach(&b, tooSmall)
	}
	b.WriteString(`
These are estimates: go higher if demand has grown. Your own data shows too little,
since Go clients and agents hold IDs far above those in use. Stop them all first.`)
	if slices.ContainsFunc(ranked, func(s operate.SavedSequence) bool { return s.Series != nil }) {
		b.WriteString("\nA skip applies to each series of a sequence, in every period up to the next, so it\nneed cover only the busiest. Later periods start anew.")
	}
	if slices.ContainsFunc(ranked, isGapless) {
		b.WriteString("\nAny skip leaves a gap in a gapless sequence, for good: give each its next ID from\nyour books instead, with --next NAME=ID or --next-file FILE.")
	}
	return b.String()
}

func suggestEach(b *strings.Builder, sequences []operate.SavedSequence) {
	for _, s := range sequences[:min(len(sequences), maxListedSequences)] {
		fmt.Fprintf(b, "  --skip '%s=%d'\n", strings.ReplaceAll(s.Name, "'", `'\''`), s.Skip)
	}
	if more := len(sequences) - maxListedSequences; more > 0 {
		fmt.Fprintf(b, "  (and %d more, which `idraft snapshot inspect` lists for a backup)\n", more)
	}
}

// noteExhausted names the sequences that a skip uses up. verb is "exhausts" in some tense.
func noteExhausted(p *process, verb string, names []string) {
	for _, name := range names[:min(len(names), maxListedSequences)] {
		p.notef("- The skip %s %q.", verb, name)
	}
	if more := len(names) - maxListedSequences; more > 0 {
		p.notef("- It %s %d more, which -o json lists.", verb, more)
	}
}
