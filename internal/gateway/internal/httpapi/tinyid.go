package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/source"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The codes in Tinyid's envelope.
const (
	tinyidOK       = 200
	tinyidBadToken = 5
	tinyidFailed   = 6
)

type tinyid struct{ *source.Source }

// tinyidRoute answers with status 200 whatever happens, as Tinyid does. The data
// has a JSON form for the envelope, and its String is the simple form.
type tinyidRoute struct {
	take  func(ctx context.Context, method, name string, parameters url.Values) (fmt.Stringer, error)
	write func(w http.ResponseWriter, data fmt.Stringer, err error)
}

func (t tinyidRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, err := t.answer(w, r)
	t.write(w, data, err)
}

func (t tinyidRoute) answer(w http.ResponseWriter, r *http.Request) (fmt.Stringer, error) {
	parameters, err := readParameters(w, r)
	if err != nil {
		return nil, err
	}
	name, nameErr := single(parameters, "bizType")
	token, tokenErr := single(parameters, "token")
	if err := cmp.Or(nameErr, tokenErr); err != nil {
		return nil, err
	}
	ctx, cancel := callContext(r, cmp.Or(token, bearer(r)))
	defer cancel()
	return t.take(ctx, r.Method, name, parameters)
}

func (t tinyid) list(ctx context.Context, method, name string, parameters url.Values) (fmt.Stringer, error) {
	text, err := single(parameters, "batchSize")
	if err != nil {
		return nil, err
	}
	count, err := parseCount("batchSize", cmp.Or(text, "1"))
	if err != nil {
		return nil, err
	}
	numbers, err := takeNumbers(ctx, t.Source, method, name, min(count, ids.MaxListed))
	return idList(numbers), err
}

func (t tinyid) segment(ctx context.Context, method, name string, _ url.Values) (fmt.Stringer, error) {
	if allocate, err := admit(ctx, t.Source, method, name, checkSegmented); !allocate {
		return idList(nil), err
	}
	granted, err := t.IDs.Range(ctx, &idraftv1.RangeRequest{Sequence: name})
	if err != nil {
		return nil, err
	}
	return newSegment(rangeOf(granted))
}

func writeEnvelope(w http.ResponseWriter, data fmt.Stringer, err error) {
	envelope := struct {
		Data    any    `json:"data"`
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{Data: data, Code: tinyidOK}
	if err != nil {
		envelope.Data, envelope.Code, envelope.Message = nil, tinyidFailed, err.Error()
	}
	if errors.Is(err, ids.ErrUnauthenticated) || errors.Is(err, ids.ErrDenied) {
		envelope.Code = tinyidBadToken
	}
	body, _ := jsonReply(envelope) // integers and strings always encode
	body.write(w, http.StatusOK)
}

func writeSimple(w http.ResponseWriter, data fmt.Stringer, err error) {
	if err != nil {
		// The body must stay empty, which would leave an operator with no cause.
		w.Header().Set("Idraft-Error", strconv.QuoteToASCII(err.Error()))
		data = idList(nil)
	}
	textReply(data.String()).write(w, http.StatusOK)
}
