// Package httpapi is the HTTP front. It serves idraft's JSON API under /v1, and the
// routes of Leaf and Tinyid, so that the clients of those two ID services keep working.
//
// A request is read and checked in full before anything is allocated, so a malformed one
// costs no ID. Neither does HEAD, whose reply could not carry one, nor a request that a web
// page of another origin has made. Admins also get Go's profiles here.
package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/auth"
)

// Routes returns the handlers by their patterns. Leaf's Snowflake route draws on
// the sequence named leafSnowflake, which may be empty.
func Routes(service *backend.Client, leafSnowflake string) map[string]http.Handler {
	api, leaf, tinyid := v1{service}, &leaf{Client: service, snowflakeName: leafSnowflake}, tinyid{service}
	guarded := refuseOtherOrigins(service, headerToken, api)
	routes := map[string]http.Handler{
		"/v1":  api,
		"/v1/": guarded,
		// Under /v1, GET changes nothing.
		"GET /v1/": api,
		// These tell of the application's data, which a page could read by rebinding.
		"GET /v1/ledgers/": guarded,
		"GET /v1/lookup/":  guarded,
		"GET /v1/decode/":  guarded,

		"/api/segment/get/{key...}":   refuseOtherOrigins(service, headerToken, leafRoute(leaf.segment)),
		"/api/snowflake/get/{key...}": refuseOtherOrigins(service, headerToken, leafRoute(leaf.snowflake)),

		"/debug/pprof/": profiles(service),
	}
	for path, handler := range map[string]http.Handler{
		"/decodeSnowflakeId": leafRoute(leaf.decode),

		"/tinyid/id/nextId":              refuseOtherOrigins(service, parameterToken, tinyidRoute{tinyid.list, writeEnvelope}),
		"/tinyid/id/nextIdSimple":        refuseOtherOrigins(service, parameterToken, tinyidRoute{tinyid.list, writeSimple}),
		"/tinyid/id/nextSegmentId":       refuseOtherOrigins(service, parameterToken, tinyidRoute{tinyid.segment, writeEnvelope}),
		"/tinyid/id/nextSegmentIdSimple": refuseOtherOrigins(service, parameterToken, tinyidRoute{tinyid.segment, writeSimple}),
	} {
		// Leaf and Tinyid are built on Spring, which accepts a trailing slash.
		routes[path], routes[path+"/{$}"] = handler, handler
	}
	return routes
}

// RefuseUncleanPaths refuses a path with an empty, "." or ".." segment. A ServeMux would
// redirect a//b to a/b, which names another sequence.
func RefuseUncleanPaths(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if raw := r.URL.EscapedPath(); raw != "/" && path.Clean(raw) != strings.TrimSuffix(raw, "/") {
			writeError(w, ids.ErrInvalid.Errorf("the path has an empty, . or .. segment: percent-encode the slashes and dots of a name"))
			return
		}
		next.ServeHTTP(w, r)
	}
}

// maxBodyBytes is ample for a form with the longest name and token, and for a definition.
const maxBodyBytes = 8 << 10

var errTooLarge = ids.ErrInvalid.Errorf("the request's body is above the limit of %d bytes", maxBodyBytes)

// callContext returns the context for the calls that serve r.
func callContext(r *http.Request, token string) (context.Context, context.CancelFunc) {
	return context.WithTimeout(backend.WithCaller(r.Context(), token, r.RemoteAddr), backend.Timeout)
}

func bearer(r *http.Request) string { return auth.Bearer(r.Header.Get("Authorization")) }

// readRequest returns the query and the body, and refuses a body above maxBodyBytes.
func readRequest(w http.ResponseWriter, r *http.Request) (url.Values, []byte, error) {
	var body []byte
	var err error
	if r.ContentLength != 0 && r.ContentLength <= maxBodyBytes {
		body, err = io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	}
	if r.ContentLength > maxBodyBytes || len(body) > maxBodyBytes {
		// Otherwise net/http would read the rest of the body before it sends the reply.
		w.Header().Set("Connection", "close")
		return nil, nil, errTooLarge
	}
	if err != nil {
		return nil, nil, ids.ErrInvalid.Errorf("cannot read the request's body: %v", err)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, nil, ids.ErrInvalid.Errorf("the query is malformed: %v", err)
	}
	return query, body, nil
}

// readParameters returns the parameters of the query and of a form in the body together,
// whatever the method.
func readParameters(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	parameters, body, err := readRequest(w, r)
	if err != nil || len(body) == 0 {
		return parameters, err
	}
	form, err := parseForm(r.Header.Get("Content-Type"), body)
	if err != nil {
		return nil, ids.ErrInvalid.Errorf("the form is malformed: %v", err)
	}
	for name, values := range form {
		parameters[name] = append(parameters[name], values...)
	}
	return parameters, nil
}

func parseForm(contentType string, body []byte) (url.Values, error) {
	switch media, options, _ := mime.ParseMediaType(contentType); media {
	case "application/x-www-form-urlencoded":
		return url.ParseQuery(string(body))
	case "multipart/form-data":
		// The whole body fits in memory, so no part is written to a file.
		form, err := multipart.NewReader(bytes.NewReader(body), options["boundary"]).ReadForm(maxBodyBytes)
		if err != nil {
			return nil, err
		}
		return form.Value, nil
	}
	return nil, nil
}

// singleValue returns the value of a parameter or header, or "" if it is absent. It
// refuses one that is repeated.
func singleValue(values map[string][]string, name string) (string, error) {
	switch given := values[name]; len(given) {
	case 0:
		return "", nil
	case 1:
		return given[0], nil
	}
	return "", ids.ErrInvalid.Errorf("%s is given more than once", name)
}

// singleText is singleValue for text that goes into a protobuf message, which cannot carry
// invalid UTF-8.
func singleText(query url.Values, name string) (string, error) {
	text, err := singleValue(query, name)
	if !utf8.ValidString(text) {
		return "", ids.ErrInvalid.Errorf("%s must be valid UTF-8", name)
	}
	return text, err
}

// optionalCount parses a parameter as a count, and returns nil if it is absent.
func optionalCount(query url.Values, name string) (*int64, error) {
	text, err := singleValue(query, name)
	if err != nil || !query.Has(name) {
		return nil, err
	}
	count, err := parseCount(name, text)
	return &count, err
}

// parseCount parses a positive number of decimal digits only. One that is too large for
// an int64 becomes math.MaxInt64, which the caller's own limit then refuses or lowers.
func parseCount(name, text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if strings.Trim(text, "0123456789") != "" || count < 1 || err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, ids.ErrInvalid.Errorf("%s must be a decimal number from 1 up, not %.40q", name, text)
	}
	return count, nil
}

// prefers reports whether the Accept header ranks a type of text above JSON. If they
// rank the same, the first wins, since HTTP libraries send "application/json,
// text/plain" by default.
func prefers(r *http.Request, textType string) bool {
	text, best := false, 0.0
	for entry := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		media, options, _ := mime.ParseMediaType(entry)
		quality, err := strconv.ParseFloat(options["q"], 64)
		if err != nil {
			quality = 1
		}
		if (media == textType || media == "application/json") && quality > best {
			text, best = media == textType, quality
		}
	}
	return text
}

const (
	typeJSON = "application/json"
	typeText = "text/plain; charset=utf-8"
)

// reply is the body of a response.
type reply struct {
	contentType string
	body        []byte
	// status is that of a success under /v1, if it is not 200.
	status int
	// stream, if set, writes a response that is too long to hold. It returns an error only
	// if it has written nothing.
	stream func(http.ResponseWriter) error
}

func textReply(text string) reply { return reply{contentType: typeText, body: []byte(text)} }

func jsonReply(value any) (reply, error) {
	body, err := json.Marshal(value)
	return reply{contentType: typeJSON, body: body}, err
}

// write sends the response. It forbids caching, since a cache would hand out the same
// IDs again.
func (p reply) write(w http.ResponseWriter, status int) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Type", p.contentType)
	if len(p.body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(p.body)))
	}
	w.WriteHeader(status)
	_, _ = w.Write(p.body) // a caller that has gone leaves a gap, as with any lost reply
}

// jsonLine is jsonReply with a final newline, for people who use curl.
func jsonLine(value any) (reply, error) {
	result, err := jsonReply(value)
	result.body = append(result.body, '\n')
	return result, err
}
