package operate

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// NextInSeries is the number from which one series of a gapless sequence goes on.
type NextInSeries struct {
	// Scope and Period are empty if the sequence has none. Period is as [ids.Reset.ParsePeriod] takes it.
	Scope, Period string
	Next          int64
	// Origin is where this came from, such as "books.csv, line 7".
	Origin string
}

// series returns the series of s that n names.
func (n NextInSeries) series(s *fsm.Sequence) (id ids.Series, err error) {
	switch resets := s.Reset != ids.Never; {
	case s.Scoped && n.Scope == "":
		return id, ids.ErrInvalid.Errorf("sequence %q is scoped, so its next number needs a scope: fill in the column scope of a --next-file", s.Name)
	case !s.Scoped && n.Scope != "":
		return id, ids.ErrInvalid.Errorf("scope is %.40q, but sequence %q is not scoped: leave scope empty", n.Scope, s.Name)
	case resets && n.Period == "":
		return id, ids.ErrInvalid.Errorf("sequence %q resets %v, so its next number needs a period: fill in the column period of a --next-file", s.Name, s.Reset)
	case !resets && n.Period != "":
		return id, ids.ErrInvalid.Errorf("period is %.40q, but sequence %q does not reset: leave period empty", n.Period, s.Name)
	}
	id.Scope = n.Scope
	id.Period, err = s.Reset.ParsePeriod(n.Period)
	return id, cmp.Or(err, s.CheckChoice(id.Scope, id.Period))
}

// booksBuilder turns the next numbers of series into [fsm.Books].
type booksBuilder struct {
	books fsm.Books
	// rows holds the first row for each series.
	rows map[namedSeries]NextInSeries
	// misfits holds the rows that were refused, each with its origin.
	misfits []error
}

type namedSeries struct {
	name string
	id   ids.Series
}

func (b *booksBuilder) refuse(row NextInSeries, why error) {
	b.misfits = append(b.misfits, fmt.Errorf("%s: %w", row.Origin, why))
}

// add takes in the rows of one sequence.
func (b *booksBuilder) add(s *fsm.Sequence, skips Skips) {
	for _, row := range skips.Series[s.Name] {
		if err := b.addRow(s, row, skips); err != nil {
			b.refuse(row, err)
		}
	}
}

func (b *booksBuilder) addRow(s *fsm.Sequence, row NextInSeries, skips Skips) error {
	if _, named := skips.Named[s.Name]; named {
		return errSkipAndNext(s.Name)
	}
	id, err := row.series(s)
	if err != nil {
		return err
	}
	next, err := positionOfNext(s, row.Next)
	if err != nil {
		return err
	}
	key := namedSeries{s.Name, id}
	switch first, twice := b.rows[key]; {
	case !twice:
		b.rows[key] = row
		b.books.Add(s, id, next)
	case first.Next != row.Next:
		return ids.ErrInvalid.Errorf("%s goes on from %d here, and from %d in %s: keep one row", s.SeriesName(id), row.Next, first.Next, first.Origin)
	}
	return nil
}

// check compares the rows with the series in the plan's backup.
func (b *booksBuilder) check(p *restorePlan) error {
	backup := bufio.NewReader(io.NewSectionReader(p.file, 0, math.MaxInt64))
	return b.books.Check(backup, p.time, func(name string, id ids.Series, why error) { b.refuse(b.rows[namedSeries{name, id}], why) })
}

// digestSeries writes the next numbers of series for the identity of a restore. It writes nothing
// if there are none, and leaves out where they came from.
func (k Skips) digestSeries(digest io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(k.Series)) {
		for _, row := range k.Series[name] {
			fmt.Fprintf(digest, "%q %q %q %d\n", name, row.Scope, row.Period, row.Next)
		}
	}
}
