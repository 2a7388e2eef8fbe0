package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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

// addChoice adds a flag that takes one of words.
func addChoice(cmd *cobra.Command, into *string, name, shorthand, usage string, words ...string) {
	cmd.Flags().VarP(parsed[string]{into, strings.Join(words, "|"), func(text string) (string, error) {
		if !slices.Contains(words, text) {
			return "", fmt.Errorf("must be one of %s", strings.Join(words, ", "))
		}
		return text, nil
	}}, name, shorthand, usage)
	completeWords(cmd, name, words...)
}
