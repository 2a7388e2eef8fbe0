package view

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestLedgerCSVKeepsTextAsText(t *testing.T) {
	for text, want := range map[string]string{
		"INV-2027-000009":     "INV-2027-000009",
		`Müller, "Söhne"; AG`: `Müller, "Söhne"; AG`,
		"":                    "",
		"000123":              "000123",
		"2027-000001":         "2027-000001",
		"=1+1":                "'=1+1",
		"+1":                  "'+1",
		"-A1":                 "'-A1",
		" @SUM(A1)":           "' @SUM(A1)",
		"＝A1":                 "'＝A1",
		"a;=A1":               "a;'=A1",
		"'a;'b":               "''a;''b",
	} {
		var out strings.Builder
		must.Succeed(t, NewLedgerCSV(&out).Write([]LedgerRow{{ID: text, Key: text, Token: text, Note: text, Reason: text, Scope: text, VoidToken: text}}))
		records, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		must.Succeed(t, err)
		for _, column := range []string{"id", "key", "token", "note", "reason", "scope", "void_token"} {
			if got := records[1][slices.Index(records[0], column)]; got != want {
				t.Errorf("%s %q is written as %q, want %q", column, text, got, want)
			}
		}
		// This is the rule that docs/ledger.md gives to scripts.
		if back := strings.ReplaceAll(strings.TrimPrefix(want, "'"), ";'", ";"); back != text {
			t.Errorf("%q reads back as %q", text, back)
		}
	}
}

func TestLedgerJSONIsValidOnlyOnceItHasEnded(t *testing.T) {
	rows := []LedgerRow{{ID: "007", Note: `="<b>"`, Number: 1<<63 - 1}, {ID: "8"}, {ID: "9", Skipped: 5}}
	var out strings.Builder
	w := NewLedgerJSON(&out)
	must.Succeed(t, w.Write(rows[:2]))
	must.Succeed(t, w.Write(rows[2:]))
	if json.Valid([]byte(out.String())) {
		t.Errorf("a part passes for the whole: %s", &out)
	}
	must.Succeed(t, w.End())
	var got struct{ Rows []LedgerRow }
	must.Succeed(t, json.Unmarshal([]byte(out.String()), &got))
	if !slices.Equal(got.Rows, rows) {
		t.Errorf("got %+v, want %+v", got.Rows, rows)
	}
}
