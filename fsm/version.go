package fsm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/idraft/idraft/ids"
)

// Version numbers the features that a release understands. A release that adds a
// command or an optional field, or changes what a command does, takes the next one.
type Version uint32

const (
	// FirstVersion is the version that every release understands.
	FirstVersion Version = 1
	// NewestVersion is the newest version that this build understands.
	NewestVersion Version = 2
)

// Feature is a command or an optional field, with the version that introduced it.
type Feature struct {
	// Name is the user's word for it. An optional field is also stored under its
	// name, so a released name never changes.
	Name  string
	Since Version
}

// firstRelease stands for all the commands and fields of FirstVersion.
var firstRelease = Feature{Since: FirstVersion}

// Needs returns the newest feature that any of cmds uses. It depends on the content: a
// command whose optional fields are all zero needs only what its opcode does.
func Needs(cmds ...Command) Feature {
	newest := firstRelease
	for _, cmd := range cmds {
		newest = newer(newest, newer(commands[cmd.opcode()].feature, newestField(cmd)))
	}
	return newest
}

func newer(a, b Feature) Feature {
	if b.Since > a.Since {
		return b
	}
	return a
}

// ErrNotUnderstood is the refusal of a feature that the named members do not know yet.
func ErrNotUnderstood(feature Feature, members []string) error {
	return ids.ErrConflict.Errorf("%q needs command version %d, which has not yet been seen on %s: upgrade first, and try again",
		feature.Name, feature.Since, strings.Join(members, ", "))
}

// ErrUnknownCommand marks a log entry or a record that a later release wrote.
var ErrUnknownCommand = errors.New("unknown command")

func errNewer(version Version) error {
	return fmt.Errorf("%w: it has command version %d and this release understands up to %d", ErrUnknownCommand, version, NewestVersion)
}
