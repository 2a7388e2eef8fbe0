package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/ids"
)

// parsed is a flag that checks its value as it is set, so that a refusal names
// the flag or variable that the value came from.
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

// number is a flag for a whole number from lowest up.
func number(into *int64, lowest int64) pflag.Value {
	return numberIn(into, lowest, math.MaxInt64)
}

func numberIn(into *int64, lowest, highest int64) pflag.Value {
	return parsed[int64]{into, "int", func(text string) (int64, error) { return parseNumber(text, lowest, highest) }}
}

// parseNumber reads decimal only: pflag would take a zero-padded ID for octal.
func parseNumber(text string, lowest, highest int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, errors.New("must be a whole number in decimal digits")
	case n < lowest:
		return 0, fmt.Errorf("must be at least %d", lowest)
	case n > highest, err != nil:
		return 0, fmt.Errorf("must be at most %d", highest)
	}
	return n, nil
}

// duration is a flag for a time above zero.
func duration(into *time.Duration) pflag.Value {
	return parsed[time.Duration]{into, "duration", func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			return 0, errors.New("must be a time above zero with its unit, such as 500ms, 10s or 24h")
		}
		return d, nil
	}}
}

// durationOrZero is a flag for a time that may be zero.
func durationOrZero(into *time.Duration) pflag.Value {
	return parsed[time.Duration]{into, "duration", func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return 0, errors.New("must be 0, or a time with its unit, such as 5ms")
		}
		return d, nil
	}}
}

// choice is a flag value that must be one of words.
func choice(into *string, words ...string) pflag.Value {
	return parsed[string]{into, strings.Join(words, "|"), func(text string) (string, error) {
		if !slices.Contains(words, text) {
			return "", fmt.Errorf("must be one of %s", strings.Join(words, ", "))
		}
		return text, nil
	}}
}

// addChoice adds a flag that takes one of words, and offers them to shell completion.
func addChoice(cmd *cobra.Command, into *string, name, shorthand, usage string, words ...string) {
	cmd.Flags().VarP(choice(into, words...), name, shorthand, usage)
	completeWords(cmd, name, words...)
}

// addFile adds a flag for a path. It refuses an empty one, so that an unset shell
// variable cannot turn security off.
func addFile(cmd *cobra.Command, into *string, name, usage string) {
	cmd.Flags().Var(parsed[string]{into, "string", func(path string) (string, error) {
		if path == "" {
			return "", errors.New("must name a file")
		}
		return path, nil
	}}, name, usage)
	complete(cmd, name, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
}

// commaList is a flag for items with commas between. Repeating it adds to the
// list. A backslash protects a comma, and is kept for the pattern that it is in.
type commaList struct{ items *[]string }

func (l commaList) Type() string   { return "list" }
func (l commaList) String() string { return strings.Join(*l.items, ",") }

func (l commaList) Set(text string) error {
	for start, i := 0, 0; i <= len(text); i++ {
		switch {
		case i == len(text) || text[i] == ',':
			item := strings.TrimSpace(text[start:i])
			if item == "" {
				// An unset shell variable must not stand for the default.
				return errors.New("must list one item or more, with commas between and none empty")
			}
			*l.items, start = append(*l.items, item), i+1
		case text[i] == '\\' && i+1 < len(text):
			i++
		}
	}
	return nil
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

// endpoints is a flag for a list of addresses. Repeating it adds to the list.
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

// A reach says which variable stands in for a flag. By default --max-range is
// IDRAFT_MAX_RANGE in every command, which suits settings that users export
// and forget.
type reach string

const (
	// oneCommand is for a flag that does harm when it applies by accident. Its
	// variable names the command, as IDRAFT_NEXT_KEY does, and its use is announced.
	oneCommand reach = "one command"
	// noVariable is for consent, which has to be given each time.
	noVariable reach = "no variable"
)

const reachAnnotation = "idraft.reach"

func setReach(flag *pflag.Flag, r reach) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[reachAnnotation] = []string{string(r)}
}

func reachOf(flag *pflag.Flag) reach {
	return reach(strings.Join(flag.Annotations[reachAnnotation], ""))
}

// variable returns the name of the flag's variable, or "" if it has none.
func variable(cmd *cobra.Command, flag *pflag.Flag) string {
	prefix := cmd.Root().Name()
	switch {
	case reachOf(flag) == noVariable, flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil:
		return ""
	case reachOf(flag) == oneCommand:
		prefix = cmd.CommandPath()
	}
	return strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace(prefix + " " + flag.Name))
}

// bindVariables names each flag's variable in the help of cmd.
func bindVariables(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if name := variable(cmd, flag); name != "" {
			flag.Usage += " [$" + name + "]"
		}
	})
}

// applyVariables sets each flag that was not given from its variable.
func applyVariables(p *process, cmd *cobra.Command) error {
	var faults []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name := variable(cmd, flag)
		if name == "" || flag.Changed || p.getenv(name) == "" {
			return
		}
		value := p.getenv(name)
		if err := flag.Value.Set(value); err != nil {
			faults = append(faults, fmt.Errorf("invalid value %q in %s: %w", value, name, err))
			return
		}
		flag.Changed = true
		if reachOf(flag) == oneCommand {
			p.notef("Using --%s %q from %s.", flag.Name, value, name)
		}
	})
	return errors.Join(faults...)
}
