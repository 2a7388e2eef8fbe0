package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// httpFront calls the HTTP front at one address.
type httpFront struct{ client *http.Client }

func (w *Workload) httpRoutes(address string) []route {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, address) }}
	w.cleanups = append(w.cleanups, transport.CloseIdleConnections)
	f := httpFront{&http.Client{Transport: transport}}
	routes := []route{
		{"HTTP range", counter, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
			_ = w.take(ctx, taker{c, f.takeRange}, s, w.request(random, s))
		}},
		{"HTTP next", withoutSeries, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
			req := w.request(random, s)
			if s.Mode == ids.Gapless {
				_ = w.take(ctx, taker{c, f.nextInARow(s.Increment)}, s, req)
				return
			}
			_ = w.recordList(c, s, req.count, func() ([]int64, error) { return f.next(ctx, s.Name, "", req.count) })
		}},
		{"Leaf", keylessCounter, func(ctx context.Context, _ *rand.Rand, c *connection, s *sequence) {
			_ = w.recordList(c, s, 1, func() ([]int64, error) { return f.leaf(ctx, s.Name) })
		}},
		{"Tinyid", keylessCounter, func(ctx context.Context, _ *rand.Rand, c *connection, s *sequence) {
			_ = w.take(ctx, taker{c, f.tinyidSegment}, s, request{count: s.RangeSize})
		}},
	}
	if w.cfg.External {
		return routes
	}
	return append(routes, route{"HTTP next of a series", (*sequence).HasSeries, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
		_ = w.draw(ctx, issuer{c, f.issue}, s, w.seriesRequest(random, s))
	}}, route{"HTTP next of a shard", hasShards, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
		count, key := 1+random.Int64N(maxCount), s.shardKey(random)
		_ = w.recordShardedList(c, s, count, key, func() ([]int64, error) { return f.nextInShard(ctx, s.Name, count, key) })
	}})
}

func (f httpFront) post(ctx context.Context, path, key string) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+path, http.NoBody)
	if err != nil {
		return 0, nil, err
	}
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	reply, err := f.client.Do(req)
	if err != nil {
		return 0, nil, unknown(err)
	}
	defer reply.Body.Close()
	if body, err = io.ReadAll(reply.Body); err != nil {
		return 0, nil, unknown(err)
	}
	return reply.StatusCode, body, nil
}

// v1 calls a route of idraft's own API, whose status says what a failure means.
func (f httpFront) v1(ctx context.Context, name, verb, key string, query url.Values, reply any) error {
	status, body, err := f.post(ctx, fmt.Sprintf("/v1/sequences/%s/%s?%s", url.PathEscape(name), verb, query.Encode()), key)
	switch {
	case err != nil:
		return err
	case status == http.StatusOK:
		return json.Unmarshal(body, reply)
	case status == http.StatusNotFound:
		return ids.ErrNotFound
	case status == http.StatusConflict && reason(body) == "backwards":
		return ids.ErrBackwards
	case status == http.StatusConflict && reason(body) == "conflict":
		return ids.ErrConflict.Errorf("%s", body)
	case status == http.StatusBadRequest:
		return ids.ErrInvalid.Errorf("%s", body)
	case status == http.StatusTooManyRequests:
		return ids.ErrLimit
	case status >= http.StatusInternalServerError:
		return unknown(string(body))
	}
	return fmt.Errorf("status %d: %s", status, body)
}

func counted(count int64) url.Values { return url.Values{"count": {strconv.FormatInt(count, 10)}} }

func reason(body []byte) string {
	var failure struct {
		Reason string `json:"reason"`
	}
	_ = json.Unmarshal(body, &failure) // A body that is not JSON has no reason.
	return failure.Reason
}

func (f httpFront) takeRange(ctx context.Context, name, key string, count int64) (ids.Range, error) {
	var reply struct {
		First     int64 `json:"first,string"`
		Count     int64 `json:"count"`
		Increment int64 `json:"increment"`
	}
	err := f.v1(ctx, name, "range", key, counted(count), &reply)
	return ids.Range{First: reply.First, Count: reply.Count, Increment: reply.Increment}, err
}

func (f httpFront) next(ctx context.Context, name, key string, count int64) ([]int64, error) {
	return f.numbers(ctx, name, key, counted(count))
}

func (f httpFront) nextInShard(ctx context.Context, name string, count int64, shardKey history.ShardKey) ([]int64, error) {
	query := counted(count)
	if key, ok := shardKey.Get(); ok {
		query.Set("shard_key", strconv.FormatInt(key, 10))
	}
	return f.numbers(ctx, name, "", query)
}

type nextReply struct {
	IDs    []string `json:"ids"`
	Period ids.Date `json:"period"`
}

func (f httpFront) numbers(ctx context.Context, name, key string, query url.Values) ([]int64, error) {
	var reply nextReply
	if err := f.v1(ctx, name, "next", key, query, &reply); err != nil {
		return nil, err
	}
	return parseNumbers(reply.IDs...)
}

func (f httpFront) issue(ctx context.Context, s *sequence, req request) (issued client.Issued, err error) {
	query := counted(req.count)
	for name, value := range map[string]string{"scope": req.scope.String(), "date": req.date.String(), "note": s.note(req)} {
		if value != "" {
			query.Set(name, value)
		}
	}
	var reply nextReply
	if err = f.v1(ctx, s.Name, "next", req.keyText(), query, &reply); err == nil && s.TextFormat == "" {
		issued.Numbers, err = parseNumbers(reply.IDs...)
	}
	issued.Texts, issued.Period = reply.IDs, reply.Period
	return issued, err
}

// nextInARow calls the next route and returns its list of gapless IDs as a range, so
// that the checkers can compare it with other answers to the same key.
func (f httpFront) nextInARow(increment int64) func(context.Context, string, string, int64) (ids.Range, error) {
	return func(ctx context.Context, name, key string, count int64) (ids.Range, error) {
		list, err := f.next(ctx, name, key, count)
		if err != nil || len(list) == 0 {
			return ids.Range{}, err
		}
		for i, id := range list {
			if id != list[0]+int64(i)*increment {
				return ids.Range{}, fmt.Errorf("the gapless IDs %v are not in a row", list)
			}
		}
		return ids.Range{First: list[0], Count: int64(len(list)), Increment: increment}, nil
	}
}

func parseNumbers(texts ...string) (numbers []int64, err error) {
	numbers = make([]int64, len(texts))
	for i, text := range texts {
		if numbers[i], err = strconv.ParseInt(text, 10, 64); err != nil {
			return nil, err
		}
	}
	return numbers, nil
}

// leaf calls the route that imitates Leaf's segment API. Its failures all look alike,
// so each is indeterminate.
func (f httpFront) leaf(ctx context.Context, name string) ([]int64, error) {
	status, body, err := f.post(ctx, "/api/segment/get/"+url.PathEscape(name), "")
	if err != nil || status != http.StatusOK {
		return nil, unknown("Leaf's route gave no ID")
	}
	return parseNumbers(string(body))
}

// tinyidSegment calls the route that imitates Tinyid, and reads the segment as Tinyid's
// client does: it holds every x with current < x <= last and x % delta == remainder.
// The route reports a failure as an empty body.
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
