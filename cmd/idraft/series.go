package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// seriesFlags are --scope and --date. Their variables name the command, since one that was
// exported and forgotten would draw on another tenant's numbers, or on another day's.
type seriesFlags struct {
	scope *string
	// date stays text until the sequence is known, whose reset says if 2027 or 2027-03 is a period.
	date string
}

func addSeriesFlags(cmd *cobra.Command) *seriesFlags {
	f := &seriesFlags{scope: addScope(cmd, "the `SCOPE` of the series, such as a tenant, if the sequence is scoped")}
	setScope(cmd.Flags().VarPF(periodText(&f.date), "date", "",
		"a day in the period of the series, or the period itself, such as 2027-03-01, 2027-03 or 2027"), oneCommand)
	return f
}

// addScope adds --scope alone, and returns a value that stays empty unless it is given.
func addScope(cmd *cobra.Command, usage string) *string {
	scope := new(string)
	setScope(cmd.Flags().VarPF(nonEmptyText(scope), "scope", "", usage), oneCommand)
	return scope
}

// periodText is a flag value for a day, a month or a year.
func periodText(into *string) pflag.Value { return parsed[string]{into, "DATE", checkPeriodText} }

// checkPeriodText refuses text that names no period under any reset.
func checkPeriodText(text string) (string, error) {
	for _, reset := range []ids.Reset{ids.Monthly, ids.Yearly} {
		if period, err := reset.ParsePeriod(text); err == nil && period != 0 {
			return text, nil
		}
	}
	return "", errors.New("must be a day that exists, a month or a year, such as 2027-03-01, 2027-03 or 2027, in the years 1000 to 9999")
}

func (f *seriesFlags) given() bool { return *f.scope != "" || f.date != "" }

// resolve returns the series that the flags choose. The date is zero for the current period.
//
// Call it before any request that carries them: a node of the first release would drop both, and
// apply the request to the sequence as a whole. No sequence has series while such a node is a member.
func (f *seriesFlags) resolve(d ids.Definition) (scope string, date ids.Date, err error) {
	if date, err = d.ParsePeriod(f.date); err != nil {
		return "", 0, err
	}
	return *f.scope, date, d.CheckChoice(*f.scope, date)
}

// maxShownSeries is how many series `sequence show` lists without --all.
const maxShownSeries = 100

// withSeries returns s with those of its series that the flags select.
func withSeries(ctx context.Context, c *client.Client, s view.Sequence, filter *seriesFlags, all bool) (view.Sequence, error) {
	switch {
	case !s.HasSeries() && filter.given():
		return s, fmt.Errorf("sequence %q has no series: leave --scope and --date out", s.Name)
	case !s.HasSeries():
		return s, nil
	}
	date, err := ids.Definition{Name: s.Name, Reset: s.Reset}.ParsePeriod(filter.date)
	if err != nil {
		return s, err
	}
	limit := maxShownSeries
	if all {
		limit = math.MaxInt
	}
	list, more, err := operate.ListSeries(ctx, admin(c), &idraftv1.ListSeriesRequest{Name: s.Name, Scope: *filter.scope, Date: date.String()}, limit)
	return s.WithSeries(list, more), err
}
