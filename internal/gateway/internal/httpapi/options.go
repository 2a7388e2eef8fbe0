package httpapi

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// option is a parameter that decides which IDs a request gets, or what is recorded of them. To
// ignore one would hand out a wrong ID, so every route either honours it or refuses it.
type option string

const (
	scopeOption    option = "scope"
	dateOption     option = "date"
	noteOption     option = "note"
	shardKeyOption option = "shard_key"
)

var allOptions = []option{scopeOption, dateOption, noteOption, shardKeyOption}

// options holds the values of a request's options. None is empty unless it is absent.
type options struct {
	// series is never nil.
	series   *idraftv1.SeriesChoice
	note     string
	shardKey *int64
}

func (o options) namesSeries() bool { return o.series.GetScope() != "" || o.series.GetDate() != "" }

// parseOptions returns the options that a route takes, and refuses the others.
func (c call) parseOptions(taken ...option) (options, error) {
	if err := refuseOptions(c.query, taken...); err != nil {
		return options{}, err
	}
	scope, scopeErr := scopeOption.value(c.query)
	date, dateErr := dateOption.value(c.query)
	note, noteErr := noteOption.value(c.query)
	shardKey, shardKeyErr := parseShardKey(c.query)
	var syntaxErr error
	if !isYearOrMonth(date) {
		_, syntaxErr = ids.ParseDate(date)
	}
	o := options{series: &idraftv1.SeriesChoice{Scope: scope, Date: date}, note: note, shardKey: shardKey}
	return o, cmp.Or(scopeErr, dateErr, syntaxErr, noteErr, shardKeyErr)
}

var isYearOrMonth = regexp.MustCompile(`^\d{4}(-\d\d)?$`).MatchString

// resolveDate replaces a year or a month in o by its first day, if it is a period of the sequence.
func (a v1) resolveDate(ctx context.Context, name string, o options) error {
	if !isYearOrMonth(o.series.GetDate()) {
		return nil
	}
	d, err := a.describe(ctx, name)
	if err != nil {
		return err
	}
	period, err := d.ParsePeriod(o.series.GetDate())
	o.series.Date = period.String()
	return err
}

// refuseOptions refuses every option but the given ones. It also refuses other spellings, such as
// shardKey, or period for date, since unknown parameters are otherwise ignored.
func refuseOptions(parameters url.Values, except ...option) error {
	for name := range parameters {
		i := slices.IndexFunc(allOptions, func(o option) bool { return o.isSpelt(name) })
		switch {
		case i < 0:
		case !slices.Contains(except, allOptions[i]):
			return ids.ErrInvalid.Errorf("this route takes no parameter %s: leave it out", allOptions[i])
		case name != string(allOptions[i]):
			return ids.ErrInvalid.Errorf("unknown parameter %.40q: write %s", name, allOptions[i])
		}
	}
	return nil
}

// checkQuery refuses a parameter that is not among known, or is repeated or empty.
func (c call) checkQuery(action string, known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		switch value, err := singleValue(c.query, name); {
		case known == nil:
			return ids.ErrInvalid.Errorf("%s takes no parameter %.40q, nor any other", action, name)
		case !slices.Contains(known, name):
			return ids.ErrInvalid.Errorf("%s takes no parameter %.40q, only %s", action, name, strings.Join(known, ", "))
		case err != nil:
			return err
		case value == "" || !utf8.ValidString(value):
			return ids.ErrInvalid.Errorf("%s must be valid UTF-8, and not empty", name)
		}
	}
	return nil
}

var dropSeparators = strings.NewReplacer("_", "", "-", "")

// isSpelt reports whether name is the option's, apart from case and separators. Replies
// call the date a period, so callers try that name too.
func (o option) isSpelt(name string) bool {
	return o == dateOption && strings.EqualFold(name, "period") ||
		strings.EqualFold(dropSeparators.Replace(name), dropSeparators.Replace(string(o)))
}

// value returns the option's value, or "" if it is absent. An empty one usually comes from a
// variable that the caller has not set.
func (o option) value(query url.Values) (string, error) {
	text, err := singleText(query, string(o))
	if err == nil && text == "" && query.Has(string(o)) {
		err = ids.ErrInvalid.Errorf("%s is empty: give it a value, or leave it out", o)
	}
	return text, err
}

func parseShardKey(query url.Values) (*int64, error) {
	text, err := shardKeyOption.value(query)
	if err != nil || text == "" {
		return nil, err
	}
	key, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return nil, ids.ErrInvalid.Errorf("%s must be a decimal number from 0 to 2^63-1, not %.40q", shardKeyOption, text)
	}
	return new(int64(key)), nil
}
