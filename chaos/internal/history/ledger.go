package history

import (
	"fmt"

	"github.com/idraft/idraft/ids"
)

// Ledger is the ledger of one sequence, as it was listed after the last call of the run.
type Ledger struct {
	// Sequence is an index into Run.Sequences.
	Sequence uint16 `json:"sequence"`
	Rows     []Row  `json:"rows"`
}

// Row is one row of a [Ledger].
type Row struct {
	Scope  string   `json:"scope,omitempty"`
	Period ids.Date `json:"period,omitempty"`
	Number int64    `json:"number"`
	// Skipped is how many numbers from Number on were given to nobody, or 0 if Number was issued.
	Skipped int64  `json:"skipped,omitempty"`
	Key     string `json:"key,omitempty"`
	Note    string `json:"note,omitempty"`
	// Reason is empty unless the number is void.
	Reason string `json:"reason,omitempty"`
}

// Note returns the note that every call with a request key sends to a ledger.
func Note(key uint64) string { return fmt.Sprint("draft ", key) }

// Reason returns the reason with which the numbers of a request key are voided.
func Reason(key uint64) string { return fmt.Sprint("draft ", key, " was abandoned") }
