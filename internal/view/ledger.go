package view

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// LedgerRow is what a ledger holds of one number.
type LedgerRow struct {
	ID    string `json:"id"`
	Time  string `json:"time"`
	Key   string `json:"key"`
	Token string `json:"token"`
	Note  string `json:"note"`
	// State is "issued", "void", or "unknown" for numbers whose rows a recovery has lost.
	State     string   `json:"state"`
	Reason    string   `json:"reason"`
	Scope     string   `json:"scope,omitempty"`
	Period    ids.Date `json:"period,omitempty"`
	Number    int64    `json:"number,string"`
	VoidTime  string   `json:"void_time,omitempty"`
	VoidToken string   `json:"void_token,omitempty"`
	// Skipped is the length of a span that was passed over. ID is then the span's first.
	Skipped int64 `json:"skipped,string,omitempty"`
}

// NewLedgerRow returns the JSON form of r.
func NewLedgerRow(r ids.LedgerRow) LedgerRow {
	row := LedgerRow{
		ID: r.ID, Time: millisecondTime(r.Time), Key: r.Key, Token: r.Token, Note: r.Note, State: "issued",
		Scope: r.Series.Scope, Period: r.Series.Period, Number: r.Number, Skipped: r.Skipped,
	}
	if void := r.Void; void != nil {
		row.State, row.Reason, row.VoidTime, row.VoidToken = "void", void.Reason, millisecondTime(void.Time), void.Token
	}
	if r.Unknown != "" {
		row.State, row.Reason = "unknown", r.Unknown
	}
	return row
}

// NewLedgerRows returns the JSON form of each of rows.
func NewLedgerRows(rows []*idraftv1.LedgerRow) []LedgerRow {
	list := make([]LedgerRow, len(rows))
	for i, row := range rows {
		list[i] = NewLedgerRow(row.AsLedgerRow())
	}
	return list
}

// LedgerWriter writes a listing of any length, a batch of rows at a time. It writes nothing
// before the first call, and each call makes one write.
type LedgerWriter interface {
	Write(rows []LedgerRow) error
	// End completes the listing, which may have no rows.
	End() error
	// Abort ends a listing that has begun, so that no reader takes it for complete.
	Abort()
}

// Incomplete is the last line of a listing that was aborted.
const Incomplete = "ERROR: the export is incomplete"

// NewLedgerJSON returns a writer of {"rows": […]}, with a row on each line.
func NewLedgerJSON(w io.Writer) LedgerWriter { return &ledgerJSON{w: w} }

type ledgerJSON struct {
	w     io.Writer
	begun bool
}

func (l *ledgerJSON) Write(rows []LedgerRow) error {
	var batch bytes.Buffer
	encoder := json.NewEncoder(&batch)
	encoder.SetEscapeHTML(false)
	for _, row := range rows {
		if l.begun {
			batch.WriteString(",\n")
		} else {
			batch.WriteString("{\"rows\": [\n")
		}
		l.begun = true
		if err := encoder.Encode(row); err != nil {
			return err
		}
		batch.Truncate(batch.Len() - len("\n"))
	}
	_, err := batch.WriteTo(l.w)
	return err
}

func (l *ledgerJSON) End() error {
	end := "\n]}\n"
	if !l.begun {
		end = "{\"rows\": []}\n"
	}
	_, err := io.WriteString(l.w, end)
	return err
}

func (l *ledgerJSON) Abort() { fmt.Fprint(l.w, "\n"+Incomplete+"\n") }

// NewLedgerCSV returns a writer of CSV with a header, which is safe to open in a spreadsheet.
func NewLedgerCSV(w io.Writer) LedgerWriter { return &ledgerCSV{w: w} }

type ledgerCSV struct {
	w     io.Writer
	begun bool
}

func (l *ledgerCSV) Write(rows []LedgerRow) error {
	var batch bytes.Buffer
	if !l.begun {
		batch.WriteString("id,time,key,token,note,state,reason,scope,period,number,void_time,void_token,skipped\n")
	}
	l.begun = true
	records := make([][]string, len(rows))
	for i, r := range rows {
		var skipped string
		if r.Skipped != 0 {
			skipped = strconv.FormatInt(r.Skipped, 10)
		}
		records[i] = []string{
			asText(r.ID), r.Time, asText(r.Key), asText(r.Token), asText(r.Note), r.State, asText(r.Reason),
			asText(r.Scope), r.Period.String(), strconv.FormatInt(r.Number, 10), r.VoidTime, asText(r.VoidToken), skipped,
		}
	}
	if err := csv.NewWriter(&batch).WriteAll(records); err != nil {
		return err
	}
	_, err := batch.WriteTo(l.w)
	return err
}

func (l *ledgerCSV) End() error { return l.Write(nil) }

func (l *ledgerCSV) Abort() { fmt.Fprintln(l.w, Incomplete) }

// formula matches what a spreadsheet may run. It matches a leading apostrophe too, so that the
// one which asText adds can always be told from the user's own.
var formula = regexp.MustCompile(`^('|[\pZ\s"]*[-=+@＝＋－＠])`)

// asText puts an apostrophe before text that a spreadsheet would run. A tab would be less
// visible, but some spreadsheets drop it and then run the rest. An ID such as 000123 stays as it
// was issued, since an export is matched against the application's own table.
//
// Where the decimal mark is a comma, spreadsheets split a line at semicolons, even inside
// quotes. What follows a semicolon is therefore guarded too.
func asText(text string) string {
	cells := strings.Split(text, ";")
	for i, cell := range cells {
		if formula.MatchString(cell) {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}
