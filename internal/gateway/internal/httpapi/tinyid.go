package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The codes in Tinyid's envelope.
const (
	tinyidOK       = 200
	tinyidBadToken = 5
	tinyidFailed   = 6
)

// tinyid serves the routes of Tinyid, Didi's ID service.
type tinyid struct{ *backend.Client }

// tinyidRoute is the handler of one of Tinyid's routes. It answers with status 200
// whatever happens, as Tinyid does. What take returns is written either as JSON, by
// writeEnvelope, or through its String method, by writeSimple.
type tinyidRoute struct {
	take  func(ctx context.Context, method, name string, parameters url.Values) (fmt.Stringer, error)
	write func(w http.ResponseWriter, data fmt.Stringer, err error)
}

func (t tinyidRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, err := t.handle(w, r)
	t.write(w, data, err)
}

func (t tinyidRoute) handle(w http.ResponseWriter, r *http.Request) (fmt.Stringer, error) {
	parameters, err := readParameters(w, r)
	if err != nil {
		return nil, err
	}
	name, nameErr := singleValue(parameters, "bizType")
	token, tokenErr := singleValue(parameters, "token")
	if err := cmp.Or(nameErr, tokenErr); err != nil {
		return nil, err
	}
	ctx, cancel := callContext(r, cmp.Or(token, bearer(r)))
	defer cancel()
	return t.take(ctx, r.Method, name, parameters)
}

func (t tinyid) list(ctx context.Context, method, name string, parameters url.Values) (fmt.Stringer, error) {
	text, err := singleValue(parameters, "batchSize")
	if err != nil {
		return nil, err
	}
	count, err := parseCount("batchSize", cmp.Or(text, "1"))
	if err != nil {
		return nil, err
	}
	numbers, err := takeNumbers(ctx, t.Client, method, name, min(count, ids.MaxListed), parameters)
	return idList(numbers), err
}

func (t tinyid) segment(ctx context.Context, method, name string, _ url.Values) (fmt.Stringer, error) {
	if _, allocate, err := shouldAllocate(ctx, t.Client, method, name, checkSegmented); !allocate {
		return idList(nil), err
	}
	granted, err := t.IDs.Range(ctx, &idraftv1.RangeRequest{Sequence: name})
	if err != nil {
		return nil, err
	}
	return newSegment(granted.GetRange().AsRange())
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
		// Tinyid reports a failure here by an empty body, so the cause goes in a header,
		// where an operator can find it.
		w.Header().Set("Idraft-Error", strconv.QuoteToASCII(err.Error()))
		data = idList(nil)
	}
	textReply(data.String()).write(w, http.StatusOK)
}

// maxSegmentID is the highest end of a segment. Tinyid's client adds delta to its
// current ID before it compares that with maxId, and adds it again on each call until it
// has a new segment. Near the top of int64 it would overflow, and hand out negative IDs.
const maxSegmentID = math.MaxInt64 - 1<<40

// segment is Tinyid's form of a range: every x with CurrentID < x <= MaxID and x % Delta
// == Remainder. The client fetches its next segment once it passes LoadingID.
type segment struct {
	CurrentID int64 `json:"currentId"`
	LoadingID int64 `json:"loadingId"`
	MaxID     int64 `json:"maxId"`
	Delta     int64 `json:"delta"`
	Remainder int64 `json:"remainder"`
}

// checkSegmented refuses a sequence whose ranges cannot be written as segments.
func checkSegmented(name string, info backend.SequenceInfo) error {
	switch {
	case info.Kind != ids.Counter:
		return ids.ErrInvalid.Errorf("sequence %q is of the kind %s, and only a plain counter has segments", name, info.Kind)
	case !info.RangesAreIDs():
		return cmp.Or(checkNumeric(name, info),
			ids.ErrInvalid.Errorf("sequence %q has a format or shards, which Tinyid's client cannot apply to a segment: use nextId", name))
	case info.Increment > math.MaxInt32:
		return ids.ErrInvalid.Errorf("the increment of sequence %q does not fit in the 32 bits of Tinyid's delta", name)
	}
	return checkNumeric(name, info)
}

// newSegment returns the segment that holds exactly the IDs of r.
func newSegment(r ids.Range) (segment, error) {
	if r.Last() > maxSegmentID {
		return segment{}, ids.ErrExhausted.Errorf("a segment cannot end above %d, where Tinyid's client could overflow: use nextId", int64(maxSegmentID))
	}
	current := r.First - 1
	return segment{
		CurrentID: current,
		LoadingID: current + (r.Last()-current)/5,
		MaxID:     r.Last(),
		Delta:     r.Increment,
		Remainder: r.First % r.Increment,
	}, nil
}

func (s segment) String() string {
	return idList{s.CurrentID, s.LoadingID, s.MaxID, s.Delta, s.Remainder}.String()
}
