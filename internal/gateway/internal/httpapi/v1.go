package httpapi

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for openapi.json
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// v1 serves everything under /v1. It does its own routing for two reasons: ServeMux has
// no pattern for a name with slashes that is followed by a fixed suffix, and its errors
// are plain text, not JSON.
type v1 struct{ *backend.Client }

// call is a request that matched an operation, with the sequence's name from its path.
type call struct {
	*http.Request
	name  string
	query url.Values
	// body is empty unless the operation takes one.
	body []byte
}

type operation struct {
	method, path string
	serve        handler
	takesBody    bool
}

type handler func(v1, context.Context, call) (reply, error)

const withBody, noBody = true, false

// operations are the routes under /v1, in the order in which they are tried. A test
// checks that openapi.json describes exactly these.
var operations = []operation{
	{http.MethodPost, "/v1/sequences/{name}/next", v1.next, noBody},
	{http.MethodPost, "/v1/sequences/{name}/range", v1.takeRange, noBody},
	{http.MethodPost, "/v1/sequences/{name}/draw", v1.draw, noBody},
	{http.MethodPost, "/v1/sequences/{name}/advance", withOwnToken(v1.advance), withBody},
	{http.MethodGet, "/v1/sequences/{name}", v1.show, noBody},
	{http.MethodPatch, "/v1/sequences/{name}", withOwnToken(v1.update), withBody},
	{http.MethodDelete, "/v1/sequences/{name}", withOwnToken(v1.delete), noBody},
	{http.MethodGet, "/v1/sequences", v1.list, noBody},
	{http.MethodPost, "/v1/sequences", withOwnToken(v1.create), withBody},
	{http.MethodGet, "/v1/lookup/{name}", v1.lookup, noBody},
	{http.MethodGet, "/v1/decode/{name}", v1.decode, noBody},
	{http.MethodPost, "/v1/ledgers/{name}/void", v1.void, noBody},
	{http.MethodGet, "/v1/ledgers/{name}", v1.ledger, noBody},
	{http.MethodGet, "/v1/openapi.json", v1.serveOpenAPI, noBody},
}

// match reports whether u has the operation's path, and returns the name in it. It
// matches the path before unescaping it, so an encoded slash is always part of the name.
func (o operation) match(u *url.URL) (name string, matches bool) {
	path := cmp.Or(u.RawPath, u.EscapedPath())
	prefix, suffix, named := strings.Cut(o.path, "{name}")
	if !named {
		return "", path == o.path
	}
	rest, starts := strings.CutPrefix(path, prefix)
	escaped, ends := strings.CutSuffix(rest, suffix)
	name, err := url.PathUnescape(escaped)
	return name, starts && ends && err == nil
}

func (o operation) allows(method string) bool {
	return method == o.method || method == http.MethodHead && o.method == http.MethodGet
}

// errWrongMethod lists the methods of the operations that have that path.
func errWrongMethod(path string) error {
	var methods []string
	for _, o := range operations {
		if o.path == path {
			if methods = append(methods, o.method); o.method == http.MethodGet {
				methods = append(methods, http.MethodHead)
			}
		}
	}
	return methodError(strings.Join(methods, ", "))
}

func (a v1) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := a.handle(w, r)
	switch {
	case err == nil && body.stream != nil:
		err = body.stream(w)
	case err == nil:
		body.write(w, cmp.Or(body.status, http.StatusOK))
	}
	if err != nil {
		writeError(w, err)
	}
}

// handle runs the first operation that matches the request's path and method.
func (a v1) handle(w http.ResponseWriter, r *http.Request) (reply, error) {
	query, body, err := readRequest(w, r)
	if err != nil {
		return reply{}, err
	}
	var firstPath string // of the operations that match, whatever their method
	for _, o := range operations {
		name, matches := o.match(r.URL)
		if !matches {
			continue
		}
		if firstPath = cmp.Or(firstPath, o.path); !o.allows(r.Method) {
			continue
		}
		// Ignoring a body would silently give the default count to a caller who put a
		// count there.
		if body = bytes.TrimSpace(body); !o.takesBody {
			if len(body) > 0 && string(body) != "{}" {
				return reply{}, ids.ErrInvalid.Errorf("the request takes no body: put parameters in the query, as in ?count=10")
			}
			body = nil
		}
		ctx, cancel := callContext(r, bearer(r))
		defer cancel()
		result, err := o.serve(a, ctx, call{r, name, query, body})
		// GET /v1/sequences/x/next shows the sequence "x/next". If the caller can see no
		// such sequence, it probably meant to POST to "x", so report the wrong method.
		if o.path != firstPath && (errors.Is(err, ids.ErrNotFound) || errors.Is(err, ids.ErrDenied)) {
			err = errWrongMethod(firstPath)
		}
		return result, err
	}
	if firstPath != "" {
		return reply{}, errWrongMethod(firstPath)
	}
	return reply{}, ids.ErrNotFound.Errorf("there is no route %.200q: GET /v1/openapi.json lists them", r.URL.Path)
}

const keyHeader = "Idempotency-Key"

func (a v1) next(ctx context.Context, c call) (reply, error) {
	count, key, err := c.parseAllocation()
	o, optionsErr := c.parseOptions(scopeOption, dateOption, noteOption, shardKeyOption)
	if err := cmp.Or(err, optionsErr); err != nil {
		return reply{}, err
	}
	if err := a.resolveDate(ctx, c.name, o); err != nil {
		return reply{}, err
	}
	granted, err := a.IDs.Next(ctx, &idraftv1.NextRequest{
		Sequence: c.name, Count: count, Key: key, Series: o.series, Note: o.note, ShardKey: o.shardKey,
	})
	if err != nil {
		return reply{}, err
	}
	list := view.NewIDs(granted)
	if prefers(c.Request, "text/plain") {
		return textReply(strings.Join(list.IDs, "\n") + "\n"), nil
	}
	return jsonLine(list)
}

// takeRange gives bare numbers. So it never says that it finishes them, and it chooses a series
// only for a caller that has named one, and so knows that the numbers repeat in others.
func (a v1) takeRange(ctx context.Context, c call) (reply, error) {
	count, key, err := c.parseAllocation()
	o, optionsErr := c.parseOptions(scopeOption, dateOption, noteOption)
	if err := cmp.Or(err, optionsErr); err != nil {
		return reply{}, err
	}
	if err := a.resolveDate(ctx, c.name, o); err != nil {
		return reply{}, err
	}
	request := &idraftv1.RangeRequest{Sequence: c.name, Count: count, Key: key, Note: o.note}
	if o.namesSeries() {
		request.Series = o.series
	}
	granted, err := a.IDs.Range(ctx, request)
	if err != nil {
		return reply{}, a.explainRangeRefusal(ctx, request, err)
	}
	return jsonLine(view.NewRange(granted.GetRange().AsRange(), granted.GetPeriod()))
}

// explainRangeRefusal puts the refusal of bare numbers in the terms of this API. The cluster's
// own words are for the author of a gRPC client.
func (a v1) explainRangeRefusal(ctx context.Context, request *idraftv1.RangeRequest, refusal error) error {
	if !errors.Is(refusal, ids.ErrInvalid) {
		return refusal
	}
	switch d, err := a.describe(ctx, request.GetSequence()); {
	case err != nil:
	case d.NeedsFinishing():
		return ids.ErrInvalid.Errorf("sequence %q has a format or shards, so a range of its numbers is no range of IDs: use the route next", d.Name)
	case d.Scoped && request.Series == nil:
		return d.CheckChoice("", 0)
	case d.HasSeries() && request.Series == nil:
		return ids.ErrInvalid.Errorf("sequence %q resets %v, so its numbers repeat: give the parameter date, or use the route next", d.Name, d.Reset)
	}
	return refusal
}

// parseAllocation checks a request for IDs, and returns its count and its request key.
// The count is nil if the request gives none.
func (c call) parseAllocation() (count *int64, key string, err error) {
	count, countErr := optionalCount(c.query, "count")
	key, keyErr := c.requestKey()
	return count, key, cmp.Or(ids.CheckName(c.name), countErr, keyErr)
}

// requestKey returns the key in the request's header, or "" if it has none.
func (c call) requestKey() (string, error) {
	key, err := singleValue(c.Header, keyHeader)
	if err == nil && c.Header[keyHeader] != nil {
		err = ids.CheckKey(key)
	}
	return key, err
}

type sequencePage struct {
	view.Sequences
	NextPageToken string `json:"next_page_token,omitempty"`
}

// seriesPage is a sequence with one page of its series, if it has any.
type seriesPage struct {
	view.Sequence
	NextPageToken string `json:"next_page_token,omitempty"`
}

// show pages through the series too. A route of their own, such as {name}/series, would hide the
// sequence whose name ends that way.
func (a v1) show(ctx context.Context, c call) (reply, error) {
	o, optionsErr := c.parseOptions(scopeOption, dateOption)
	size, token, pageErr := c.parsePage()
	if err := cmp.Or(ids.CheckName(c.name), optionsErr, pageErr); err != nil {
		return reply{}, err
	}
	found, err := a.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: c.name})
	if err != nil {
		return reply{}, err
	}
	s := view.NewSequenceInFull(found)
	if !s.HasSeries() {
		if o.namesSeries() {
			return reply{}, ids.ErrInvalid.Errorf("sequence %q has no series: leave scope and date out", c.name)
		}
		return jsonLine(s)
	}
	period, err := ids.Definition{Name: s.Name, Reset: s.Reset}.ParsePeriod(o.series.GetDate())
	if err != nil {
		return reply{}, err
	}
	page, err := a.Admin.ListSeries(ctx, &idraftv1.ListSeriesRequest{
		Name: c.name, Scope: o.series.GetScope(), Date: period.String(), PageSize: size, PageToken: token,
	})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(seriesPage{s.WithSeries(page.GetSeries(), page.GetNextPageToken() != ""), page.GetNextPageToken()})
}

// parsePage returns the page that a request asks for. The size is 0 if it gives none.
func (c call) parsePage() (size int32, token string, err error) {
	count, sizeErr := optionalCount(c.query, "page_size")
	token, tokenErr := singleText(c.query, "page_token")
	if count != nil {
		size = int32(min(*count, math.MaxInt32))
	}
	return size, token, cmp.Or(sizeErr, tokenErr)
}

func (a v1) list(ctx context.Context, c call) (reply, error) {
	size, token, pageErr := c.parsePage()
	search, searchErr := singleText(c.query, "search")
	if err := cmp.Or(pageErr, searchErr, refuseOptions(c.query)); err != nil {
		return reply{}, err
	}
	request := &idraftv1.ListSequencesRequest{PageSize: size, PageToken: token, Search: search}
	found, err := a.Admin.ListSequences(ctx, request)
	if err != nil {
		return reply{}, err
	}
	list := make([]view.Sequence, len(found.GetSequences()))
	for i, s := range found.GetSequences() {
		list[i] = view.NewSequence(s)
	}
	return jsonLine(sequencePage{view.Sequences{Sequences: list}, found.GetNextPageToken()})
}

//go:embed openapi.json
var openAPI []byte

func (v1) serveOpenAPI(context.Context, call) (reply, error) {
	return reply{contentType: typeJSON, body: openAPI}, nil
}

// errorBody is the JSON form of every error under /v1.
type errorBody struct {
	Message string `json:"error"`
	Reason  string `json:"reason"`
}

// methodError refuses a request's method. Its value lists the methods that the path
// allows.
type methodError string

func (e methodError) Error() string { return "this path takes only " + string(e) }

func writeError(w http.ResponseWriter, err error) {
	reason := idraftv1.NewError(err).GetReason()
	status, name := statusOf(reason), strings.ToLower(strings.TrimPrefix(reason.String(), "REASON_"))
	var allowed methodError
	switch {
	case errors.As(err, &allowed):
		status, name = http.StatusMethodNotAllowed, "invalid"
		w.Header().Set("Allow", string(allowed))
	case errors.Is(err, errTooLarge):
		status = http.StatusRequestEntityTooLarge
	case status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="idraft"`)
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case status == http.StatusInternalServerError:
		name = "internal"
	}
	body, _ := jsonLine(errorBody{Message: err.Error(), Reason: name}) // strings always encode
	body.write(w, status)
}

func statusOf(reason idraftv1.Reason) int {
	switch reason {
	case idraftv1.Reason_REASON_INVALID:
		return http.StatusBadRequest
	case idraftv1.Reason_REASON_UNAUTHENTICATED:
		return http.StatusUnauthorized
	case idraftv1.Reason_REASON_DENIED:
		return http.StatusForbidden
	case idraftv1.Reason_REASON_NOT_FOUND:
		return http.StatusNotFound
	case idraftv1.Reason_REASON_EXHAUSTED, idraftv1.Reason_REASON_CONFLICT, idraftv1.Reason_REASON_EXISTS,
		idraftv1.Reason_REASON_KEY_REUSED, idraftv1.Reason_REASON_BACKWARDS:
		return http.StatusConflict
	case idraftv1.Reason_REASON_LIMIT:
		return http.StatusTooManyRequests
	case idraftv1.Reason_REASON_UNAVAILABLE, idraftv1.Reason_REASON_CLOCK:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
