package workload

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/idraft/idraft/ids"
)

// leaf calls Leaf's segment route, whose failures all look alike.
func (f httpFront) leaf(ctx context.Context, name string) ([]int64, error) {
	status, body, err := f.post(ctx, "/api/segment/get/"+url.PathEscape(name), "")
	if err != nil || status != http.StatusOK {
		return nil, unknown("Leaf's route gave no ID")
	}
	return parseNumbers(string(body))
}

// tinyidSegment reads a segment as Tinyid's client does: every x with
// current < x <= last that leaves the remainder. A failure is an empty body.
func (f httpFront) tinyidSegment(ctx context.Context, name, _ string, _ int64) (ids.Range, error) {
	status, body, err := f.post(ctx, "/tinyid/id/nextSegmentIdSimple?bizType="+url.QueryEscape(name), "")
	if err != nil || status != http.StatusOK || len(body) == 0 {
		return ids.Range{}, unknown("Tinyid's route gave no segment")
	}
	fields, err := parseNumbers(strings.Split(string(body), ",")...)
	if err != nil || len(fields) != 5 || fields[3] < 1 {
		return ids.Range{}, fmt.Errorf("%q is no segment", body)
	}
	current, last, delta, remainder := fields[0], fields[2], fields[3], fields[4]
	first := current + 1 + ((remainder-current-1)%delta+delta)%delta
	return ids.Range{First: first, Count: (last - first + delta) / delta, Increment: delta}, nil
}
