package ids

import (
	"unicode"
	"unicode/utf8"
)

// Limits that every cluster enforces.
const (
	// MaxNameBytes bounds the name of a sequence.
	MaxNameBytes = 512
	// MaxKeyBytes bounds a request key.
	MaxKeyBytes = 256
	// MaxDescriptionBytes bounds the description of a sequence.
	MaxDescriptionBytes = 1024
	// MaxPrefixBytes bounds the prefix of a sequence's IDs.
	MaxPrefixBytes = 64
	// MaxScopeBytes bounds the scope of a series.
	MaxScopeBytes = 128
	// MaxNoteBytes bounds a note in a ledger, and the reason for which a number is void.
	MaxNoteBytes = 256
	// MaxListed bounds a reply that lists its IDs one by one.
	MaxListed = 100_000
	// MaxBatch bounds the range requests in one message.
	MaxBatch = 1024
)

// CheckName reports why name cannot name a sequence.
func CheckName(name string) error {
	if name == "" {
		return ErrInvalid.Errorf("the sequence name is empty")
	}
	return checkText("the sequence name", name, MaxNameBytes)
}

// CheckKey reports why key cannot be a request key.
func CheckKey(key string) error {
	if key == "" {
		return ErrInvalid.Errorf("the request key is empty")
	}
	return checkText("the request key", key, MaxKeyBytes)
}

// CheckHolder reports why holder cannot describe the holder of a lease.
func CheckHolder(holder string) error { return checkText("the holder", holder, MaxKeyBytes) }

// checkText admits printable UTF-8 only, so that users' text cannot drive a
// terminal or break a line of output.
func checkText(what, text string, maxBytes int) error {
	return checkRunes(what, text, maxBytes, unicode.IsGraphic)
}

// checkProse is checkText for text that names nothing, so that it may hold joiners.
func checkProse(what, text string, maxBytes int) error {
	return checkRunes(what, text, maxBytes, func(r rune) bool { return unicode.IsGraphic(r) || isJoiner(r) })
}

// isJoiner reports whether r is U+200C or U+200D, which are invisible, and which Persian and emoji need.
func isJoiner(r rune) bool { return unicode.Is(unicode.Join_Control, r) }

func checkRunes(what, text string, maxBytes int, allowed func(rune) bool) error {
	if len(text) > maxBytes {
		return ErrInvalid.Errorf("%s is %d bytes long; the limit is %d", what, len(text), maxBytes)
	}
	if !utf8.ValidString(text) {
		return ErrInvalid.Errorf("%s %q is not valid UTF-8", what, text)
	}
	for _, r := range text {
		if !allowed(r) {
			return ErrInvalid.Errorf("%s %q contains the unprintable character %U", what, text, r)
		}
	}
	return nil
}
