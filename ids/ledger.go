package ids

import (
	"strings"
	"time"
	"unicode"
)

const (
	// DefaultMaxLedgerRows is the default of [Definition.MaxLedgerRows].
	DefaultMaxLedgerRows = 2_000_000

	maxMaxLedgerRows = 10_000_000
)

// LedgerRow is what a ledger holds of one number.
type LedgerRow struct {
	// ID is the number in its text form.
	ID     string
	Series Series
	Number int64
	// Time is the cluster's time when the number was issued.
	Time time.Time
	// Key is the request key, Token the name of the caller's token, and Note what the caller said.
	Key, Token, Note string
	// Void is nil unless the number is void.
	Void *Void
	// Skipped is zero for a number that was issued. Otherwise the row stands for that many
	// consecutive numbers that an advance or a recovery passed over. Those of an advance are void.
	Skipped int64
	// Unknown is empty unless a recovery passed over the numbers, and then says why their rows
	// are missing. They are not void: they may have been issued.
	Unknown string
}

// Void says why a number was withdrawn, when, and with which token.
type Void struct {
	Reason string
	Time   time.Time
	Token  string
}

// CheckNote reports why note cannot go into a ledger.
func CheckNote(note string) error { return checkProse("the note", note, MaxNoteBytes) }

// CheckReason reports why reason cannot explain a void number.
func CheckReason(reason string) error {
	if strings.TrimFunc(reason, func(r rune) bool { return unicode.IsSpace(r) || isJoiner(r) }) == "" {
		return ErrInvalid.Errorf("the reason is blank: say why the number is void")
	}
	return checkProse("the reason", reason, MaxNoteBytes)
}

func (d Definition) validateLedger() error {
	switch {
	case d.Ledger && d.Mode != Gapless:
		return ErrInvalid.Errorf("only a gapless sequence keeps a ledger, and this one is %v", d.Mode)
	case !d.Ledger && d.MaxLedgerRows != 0:
		return ErrInvalid.Errorf("max ledger rows limits a ledger, and the sequence keeps none")
	case d.Ledger && (d.MaxLedgerRows < 1 || d.MaxLedgerRows > maxMaxLedgerRows):
		return ErrInvalid.Errorf("max ledger rows must be from 1 to %d, not %d", maxMaxLedgerRows, d.MaxLedgerRows)
	}
	return nil
}
