// Package parse reads the values that users write in flags and files. An error says what a value
// must be, and the caller says where it came from.
package parse

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Number accepts only decimal numbers, so that a zero-padded ID is not read as octal.
func Number(text string, lowest, highest int64) (int64, error) {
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

// Duration reads a time above zero.
func Duration(text string) (time.Duration, error) {
	d, err := DurationOrZero(text)
	if err != nil || d == 0 {
		return 0, errors.New("must be a time above zero with its unit, such as 500ms, 10s, 12h or 7d")
	}
	return d, nil
}

var leadingDays = regexp.MustCompile(`^([0-9.]+)d([0-9].*)?$`)

// DurationOrZero reads a time that is not negative. It may begin with days of 24 hours, as
// 7d, 1.5d and 1d12h do.
func DurationOrZero(text string) (time.Duration, error) {
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		// As 24 terms of hours, the days are checked for overflow with the rest.
		text = strings.Repeat(parts[1]+"h", 24) + parts[2]
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("must be 0, or a time with its unit, such as 5ms")
	}
	return d, nil
}

// Bool reads true or false.
func Bool(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("must be true or false")
	}
	return on, nil
}

// NonEmptyText checks a user's text. An empty one usually comes from an unset shell variable,
// and a protobuf message cannot carry invalid UTF-8 to the cluster.
func NonEmptyText(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("must not be empty")
	case !utf8.ValidString(text):
		return "", errors.New("must be valid UTF-8")
	}
	return text, nil
}

// Choice accepts one of words.
func Choice(text string, words ...string) (string, error) {
	if !slices.Contains(words, text) {
		return "", fmt.Errorf("must be one of %s", strings.Join(words, ", "))
	}
	return text, nil
}
