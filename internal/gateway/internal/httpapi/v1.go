package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/source"
)

// v1 serves all under /v1. It does its own routing, since ServeMux has no pattern
// for a name with slashes before a fixed suffix, and refuses in plain text.
type v1 struct{ *source.Source }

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
