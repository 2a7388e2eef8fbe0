package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The ledger's routes have a prefix of their own, since /v1/sequences/a/ledger names the
// sequence "a/ledger".

const (
	typeCSV = "text/csv; charset=utf-8"

	// listingSilence is how long a listing waits for its node, which may itself wait for an election.
	listingSilence = 2 * backend.Timeout
	// batchWriteTimeout is how long a caller may take to read one batch of rows.
	batchWriteTimeout = 30 * time.Second
)

// ledger looks up an ID or a key, and otherwise lists.
func (a v1) ledger(ctx context.Context, c call) (reply, error) {
	if c.query.Has("reason") && strings.HasSuffix(c.name, "/void") {
		return reply{}, methodError(http.MethodPost)
	}
	if c.query.Has("id") || c.query.Has("key") {
		return a.lookupLedger(ctx, c)
	}
	if err := c.checkLedgerQuery("a listing", "scope", "date", "from", "to", "format"); err != nil {
		return reply{}, err
	}
	contentType, newWriter, err := c.ledgerFormat()
	request := &idraftv1.ListLedgerRequest{
		Name: c.name, Scope: c.query.Get("scope"), Date: c.query.Get("date"), From: c.query.Get("from"), To: c.query.Get("to"),
	}
	return reply{stream: func(w http.ResponseWriter) error {
		return a.listLedger(w, c, request, contentType, newWriter(w))
	}}, err
}

// listLedger returns an error only if it has written nothing. A listing that fails later
// ends with a line that says so, and without the last chunk of a complete response.
func (a v1) listLedger(w http.ResponseWriter, c call, request *idraftv1.ListLedgerRequest, contentType string, out view.LedgerWriter) error {
	ctx := backend.WithCaller(c.Context(), bearer(c.Request), c.RemoteAddr) // with no deadline
	response, begun := http.NewResponseController(w), false
	prepareWrite := func() {
		// The server's own deadline is for a whole response.
		_ = response.SetWriteDeadline(time.Now().Add(batchWriteTimeout))
		if !begun {
			reply{contentType: contentType}.write(w, http.StatusOK)
		}
		begun = true
	}
	err := operate.ListLedger(ctx, a.Admin, request, listingSilence, func(rows []*idraftv1.LedgerRow) error {
		prepareWrite()
		if c.Method == http.MethodHead {
			return io.EOF // nobody would get the rest
		}
		return out.Write(view.NewLedgerRows(rows))
	})
	if err != nil && !begun {
		_ = response.SetWriteDeadline(time.Now().Add(batchWriteTimeout))
		return err
	}
	prepareWrite()
	if err != nil && c.Method != http.MethodHead {
		out.Abort()
		_ = response.Flush()
		panic(http.ErrAbortHandler)
	}
	_ = out.End() // it fails only if the caller has gone
	return nil
}

func (a v1) lookupLedger(ctx context.Context, c call) (reply, error) {
	request := &idraftv1.LookupLedgerRequest{Sequence: c.name, Series: c.ledgerSeries()}
	var err error
	if c.query.Has("id") {
		request.By = &idraftv1.LookupLedgerRequest_Id{Id: c.query.Get("id")}
		err = c.checkLedgerQuery("a lookup by id", "id", "scope", "date", "format")
	} else {
		request.By = &idraftv1.LookupLedgerRequest_Key{Key: c.query.Get("key")}
		err = c.checkLedgerQuery("a lookup by key", "key", "scope", "format")
	}
	contentType, newWriter, formatErr := c.ledgerFormat()
	if err := cmp.Or(err, formatErr); err != nil {
		return reply{}, err
	}
	found, err := a.IDs.LookupLedger(ctx, request)
	if err != nil {
		return reply{}, err
	}
	var body bytes.Buffer
	out := newWriter(&body)
	err = cmp.Or(out.Write(view.NewLedgerRows(found.GetRows())), out.End())
	return reply{contentType: contentType, body: body.Bytes()}, err
}

func (a v1) void(ctx context.Context, c call) (reply, error) {
	if err := c.checkLedgerQuery("voiding", "id", "reason", "scope", "date"); err != nil {
		return reply{}, err
	}
	if !c.query.Has("id") || !c.query.Has("reason") {
		return reply{}, ids.ErrInvalid.Errorf("voiding needs an id and a reason, as in ?id=9&reason=cancelled")
	}
	voided, err := a.IDs.Void(ctx, &idraftv1.VoidRequest{
		Sequence: c.name, Series: c.ledgerSeries(), Id: c.query.Get("id"), Reason: c.query.Get("reason"),
	})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(view.NewLedgerRow(voided.GetRow().AsLedgerRow()))
}

// checkLedgerQuery checks the parameters and the name. A filter that was ignored would give one
// tenant's auditor the rows of all.
func (c call) checkLedgerQuery(action string, known ...string) error {
	return cmp.Or(c.checkQuery(action, known...), ids.CheckName(c.name))
}

func (c call) ledgerSeries() *idraftv1.SeriesChoice {
	return &idraftv1.SeriesChoice{Scope: c.query.Get("scope"), Date: c.query.Get("date")}
}

// ledgerFormat returns the form that the parameter format asks for, or else the Accept header.
func (c call) ledgerFormat() (contentType string, newWriter func(io.Writer) view.LedgerWriter, err error) {
	switch format := c.query.Get("format"); {
	case format == "csv", format == "" && prefers(c.Request, "text/csv"):
		return typeCSV, view.NewLedgerCSV, nil
	case format == "json", format == "":
		return typeJSON, view.NewLedgerJSON, nil
	default:
		return "", nil, ids.ErrInvalid.Errorf("format must be json or csv, not %.40q", format)
	}
}
