package httpapi

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the description
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// v1 serves all under /v1. It does its own routing, since ServeMux has no pattern
// for a name with slashes before a fixed suffix, and refuses in plain text.
type v1 struct{ *backend.Source }

// call is a request that has found its operation.
type call struct {
	*http.Request
	name  string
	query url.Values
}

type operation struct {
	method, path string
	serve        func(v1, context.Context, call) (reply, error)
}

// operations are tried in order, and openapi.json lists the same.
var operations = []operation{
	{http.MethodPost, "/v1/sequences/{name}/next", v1.next},
	{http.MethodPost, "/v1/sequences/{name}/range", v1.takeRange},
	{http.MethodGet, "/v1/sequences/{name}", v1.show},
	{http.MethodGet, "/v1/sequences", v1.list},
	{http.MethodGet, "/v1/openapi.json", v1.describe},
}

// match works on the path as it was sent, so that an encoded slash is always
// part of the name.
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

func (o operation) wrongMethod() error {
	if o.method == http.MethodGet {
		return methodError("GET, HEAD")
	}
	return methodError(o.method)
}

func (a v1) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := a.answer(w, r)
	if err != nil {
		writeError(w, err)
		return
	}
	body.write(w, http.StatusOK)
}

func (a v1) answer(w http.ResponseWriter, r *http.Request) (reply, error) {
	query, body, err := readRequest(w, r)
	if err != nil {
		return reply{}, err
	}
	var wrongMethod error
	for _, o := range operations {
		name, matches := o.match(r.URL)
		if !matches {
			continue
		}
		if !o.allows(r.Method) {
			wrongMethod = cmp.Or(wrongMethod, o.wrongMethod())
			continue
		}
		// A count in the body must not pass for a request of the default size.
		if body = bytes.TrimSpace(body); len(body) > 0 && string(body) != "{}" {
			return reply{}, ids.ErrInvalid.Errorf("the request takes no body: put parameters in the query, as in ?count=10")
		}
		ctx, cancel := callContext(r, bearer(r))
		defer cancel()
		result, err := o.serve(a, ctx, call{r, name, query})
		// GET …/x/next shows a sequence "x/next" if there is one, and is otherwise a slip.
		if wrongMethod != nil && (errors.Is(err, ids.ErrNotFound) || errors.Is(err, ids.ErrDenied)) {
			err = wrongMethod
		}
		return result, err
	}
	return reply{}, cmp.Or(wrongMethod, ids.ErrNotFound.Errorf("there is no route %.200q: GET /v1/openapi.json lists them", r.URL.Path))
}

// jsonLine ends in a newline, for people who use curl.
func jsonLine(value any) (reply, error) {
	result, err := jsonReply(value)
	result.body = append(result.body, '\n')
	return result, err
}

const keyHeader = "Idempotency-Key"

func (a v1) next(ctx context.Context, c call) (reply, error) {
	count, key, err := c.allocation()
	if err != nil {
		return reply{}, err
	}
	granted, err := a.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: c.name, Count: count, Key: key})
	if err != nil {
		return reply{}, err
	}
	list := view.IDs{IDs: granted.GetTexts()}
	if len(list.IDs) == 0 {
		list = view.NewIDs(granted.GetIds())
	}
	if prefersText(c.Request) {
		return textReply(strings.Join(list.IDs, "\n") + "\n"), nil
	}
	return jsonLine(list)
}

func (a v1) takeRange(ctx context.Context, c call) (reply, error) {
	count, key, err := c.allocation()
	if err != nil {
		return reply{}, err
	}
	granted, err := a.IDs.Range(ctx, &idraftv1.RangeRequest{Sequence: c.name, Count: count, Key: key})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(view.NewRange(rangeOf(granted)))
}

func rangeOf(granted *idraftv1.RangeResponse) ids.Range {
	r := granted.GetRange()
	return ids.Range{First: r.GetFirst(), Count: r.GetCount(), Increment: r.GetIncrement()}
}

// allocation checks a request for IDs. The count is nil if it names none.
func (c call) allocation() (count *int64, key string, err error) {
	count, countErr := optionalCount(c.query, "count")
	key, keyErr := single(c.Header, keyHeader)
	if keyErr == nil && c.Header[keyHeader] != nil {
		keyErr = ids.CheckKey(key)
	}
	return count, key, cmp.Or(ids.CheckName(c.name), countErr, keyErr)
}

type sequencePage struct {
	view.Sequences
	NextPageToken string `json:"next_page_token,omitempty"`
}

func (a v1) show(ctx context.Context, c call) (reply, error) {
	if err := ids.CheckName(c.name); err != nil {
		return reply{}, err
	}
	found, err := a.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: c.name})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(view.NewSequenceInFull(found))
}

func (a v1) list(ctx context.Context, c call) (reply, error) {
	size, sizeErr := optionalCount(c.query, "page_size")
	token, tokenErr := single(c.query, "page_token")
	search, searchErr := single(c.query, "search")
	if err := cmp.Or(sizeErr, tokenErr, searchErr); err != nil {
		return reply{}, err
	}
	if !utf8.ValidString(token) || !utf8.ValidString(search) {
		return reply{}, ids.ErrInvalid.Errorf("search and page_token must be valid UTF-8")
	}
	request := &idraftv1.ListSequencesRequest{PageToken: token, Search: search}
	if size != nil {
		request.PageSize = int32(min(*size, math.MaxInt32))
	}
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

func (v1) describe(context.Context, call) (reply, error) { return reply{typeJSON, openAPI}, nil }

// failure is the body of every error under /v1.
type failure struct {
	Message string `json:"error"`
	Reason  string `json:"reason"`
}

// methodError refuses a method, and holds those that the path allows.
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
	body, _ := jsonLine(failure{Message: err.Error(), Reason: name}) // strings always encode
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
