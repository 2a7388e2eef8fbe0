package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/parse"
)

// parsed is a flag value that is parsed and checked when it is set, so that an error
// names the flag or variable that the value came from. kind is its type in the help.
type parsed[T any] struct {
	into  *T
	kind  string
	parse func(string) (T, error)
}

func (v parsed[T]) Type() string   { return v.kind }
func (v parsed[T]) String() string { return fmt.Sprint(*v.into) }

func (v parsed[T]) Set(text string) (err error) {
	*v.into, err = v.parse(text)
	return err
}

// number is a flag value for a whole number of at least lowest.
func number(into *int64, lowest int64) pflag.Value {
	return numberIn(into, lowest, math.MaxInt64)
}

func numberIn(into *int64, lowest, highest int64) pflag.Value {
	return parsed[int64]{into, "int", func(text string) (int64, error) { return parseNumber(text, lowest, highest) }}
}

// parseNumber accepts only decimal numbers. pflag's own would read a zero-padded ID as
// octal.
func parseNumber(text string, lowest, highest int64) (int64, error) {
	return parse.Number(text, lowest, highest)
}

// duration is a flag for a time above zero.
func duration(into *time.Duration) pflag.Value {
	return parsed[time.Duration]{into, "duration", parse.Duration}
}

// durationOrZero is a flag for a time that may be zero.
func durationOrZero(into *time.Duration) pflag.Value {
	return parsed[time.Duration]{into, "duration", parse.DurationOrZero}
}

// nonEmptyText is a flag value for a user's text.
func nonEmptyText(into *string) pflag.Value { return parsed[string]{into, "TEXT", parse.NonEmptyText} }

// mode is a flag value for the mode of a sequence.
func mode(into *ids.Mode) pflag.Value {
	return parsed[ids.Mode]{into, "unique|ordered|gapless", ids.ParseMode}
}

func completeModes(cmd *cobra.Command) { completeWords(cmd, "mode", "unique", "ordered", "gapless") }

// choice is a flag value that must be one of words.
func choice(into *string, words ...string) pflag.Value {
	return parsed[string]{into, strings.Join(words, "|"), func(text string) (string, error) { return parse.Choice(text, words...) }}
}

// addChoice adds a flag that takes one of words, and offers them to shell completion.
func addChoice(cmd *cobra.Command, into *string, name, shorthand, usage string, words ...string) {
	cmd.Flags().VarP(choice(into, words...), name, shorthand, usage)
	completeWords(cmd, name, words...)
}

// filePath is a flag value for a path. It refuses an empty one, so that an unset shell
// variable cannot turn security off.
func filePath(into *string) pflag.Value {
	return parsed[string]{into, "string", func(path string) (string, error) {
		if path == "" {
			return "", errors.New("must name a file")
		}
		return path, nil
	}}
}

// addFile adds a flag for a path.
func addFile(cmd *cobra.Command, into *string, name, usage string) {
	cmd.Flags().Var(filePath(into), name, usage)
	completeFiles(cmd, name)
}

// commaList is a flag value for a comma-separated list. Repeating the flag adds to the
// list. A backslash escapes a comma. The backslash stays in the item, because items
// may be patterns, which have the same escape.
type commaList struct{ items *[]string }

func (l commaList) Type() string   { return "list" }
func (l commaList) String() string { return strings.Join(*l.items, ",") }

func (l commaList) Set(text string) error {
	for start, i := 0, 0; i <= len(text); i++ {
		switch {
		case i == len(text) || text[i] == ',':
			item := strings.TrimSpace(text[start:i])
			if item == "" {
				// An empty item usually comes from an unset shell variable. Ignoring it
				// would silently select the default.
				return errors.New("must list one item or more, with commas between and none empty")
			}
			*l.items, start = append(*l.items, item), i+1
		case text[i] == '\\' && i+1 < len(text):
			i++
		}
	}
	return nil
}

// numbersByName is the value of a repeatable flag that takes NAME=N. Unless all is
// nil, it also takes a bare N, which applies to all other names.
type numbersByName struct {
	all   **int64
	named map[string]int64
}

func (f numbersByName) String() string { return "" }

func (f numbersByName) Type() string {
	if f.all == nil {
		return "NAME=ID"
	}
	return "N|NAME=N"
}

func (f numbersByName) Set(text string) error {
	at := strings.LastIndexByte(text, '=') // the name may contain = too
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

// endpoints is a flag value for a list of addresses. The first use of the flag
// replaces the default, and further uses add to the list.
type endpoints struct {
	list  *[]string
	given bool
}

func (e *endpoints) Type() string { return "HOST:PORT,..." }

func (e *endpoints) String() string { return strings.Join(*e.list, ",") }

func (e *endpoints) Set(text string) error {
	if !e.given {
		*e.list, e.given = nil, true
	}
	for endpoint := range strings.SplitSeq(text, ",") {
		endpoint = strings.TrimSpace(endpoint)
		if _, port, err := net.SplitHostPort(endpoint); err != nil || port == "" || strings.Contains(endpoint, "://") {
			return errors.New("must be HOST:PORT or unix:PATH, or several with commas between")
		}
		*e.list = append(*e.list, endpoint)
	}
	return nil
}

// require refuses to run cmd unless the named flags, or their variables, are set.
func require(cmd *cobra.Command, names ...string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range names {
			if flag := cmd.Flag(name); !flag.Changed {
				return fmt.Errorf("--%s is required (or set %s)", name, variable(cmd, flag))
			}
		}
		return nil
	}
}

// givenFlags returns those of the named flags that are set, or whose variables are.
func givenFlags(cmd *cobra.Command, names ...string) (given []string) {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			given = append(given, "--"+name)
		}
	}
	return given
}

// exclusive refuses more than one of the named flags.
func exclusive(cmd *cobra.Command, names ...string) error {
	if given := givenFlags(cmd, names...); len(given) > 1 {
		return usagef("%s exclude each other: give one", strings.Join(given, " and "))
	}
	return nil
}

// dependsOn refuses the named flags unless the flag called on is set too.
func dependsOn(cmd *cobra.Command, on string, names ...string) error {
	if given := givenFlags(cmd, names...); len(given) > 0 && !cmd.Flags().Changed(on) {
		return usagef("%s needs --%s", given[0], on)
	}
	return nil
}
