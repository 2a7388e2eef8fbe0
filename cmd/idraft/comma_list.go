package main

import (
	"errors"
	"strings"
)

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
