package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// leaf serves the routes of Leaf, Meituan's ID service.
type leaf struct {
	*backend.Client
	snowflakeName string
	// slashless holds each key with a trailing slash that was found to name no sequence, while
	// the key without the slash names one. So it is no larger than the table of sequences.
	slashless sync.Map
}

// leafRoute is the handler of one of Leaf's routes. It answers every failure with status
// 500, as Leaf does.
type leafRoute func(context.Context, *http.Request, url.Values) (reply, error)

func (serve leafRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body reply
	parameters, err := readParameters(w, r)
	if err == nil {
		ctx, cancel := callContext(r, bearer(r))
		defer cancel()
		body, err = serve(ctx, r, parameters)
	}
	if err != nil {
		textReply(err.Error()+"\n").write(w, http.StatusInternalServerError)
		return
	}
	body.write(w, http.StatusOK)
}

func (l *leaf) segment(ctx context.Context, r *http.Request, parameters url.Values) (reply, error) {
	name := r.PathValue("key")
	if strings.HasSuffix(r.URL.EscapedPath(), "/") { // %2F is always part of the name
		name = l.resolveSlash(ctx, name)
	}
	return l.nextID(ctx, r.Method, name, parameters)
}

// resolveSlash returns the sequence for a key with a trailing slash. Leaf ignores the slash.
// But a name may end with one here, and the callers of such a sequence must not be moved to
// another, whose IDs they may already have.
func (l *leaf) resolveSlash(ctx context.Context, key string) string {
	name := strings.TrimSuffix(key, "/")
	if _, known := l.slashless.Load(key); known {
		return name
	}
	switch _, err := l.CachedInfo(ctx, key); {
	case errors.Is(err, ids.ErrNotFound):
		// Remembering this saves a call to the leader, which an agent cannot make in an outage.
		if _, err := l.CachedInfo(ctx, name); err == nil {
			l.slashless.Store(strings.Clone(key), nil)
		}
		return name
	case errors.Is(err, ids.ErrDenied), errors.Is(err, ids.ErrUnauthenticated), errors.Is(err, ids.ErrInvalid):
		return name
	}
	return key
}

func (l *leaf) snowflake(ctx context.Context, r *http.Request, parameters url.Values) (reply, error) {
	if l.snowflakeName == "" {
		return reply{}, ids.ErrNotFound.Errorf("no sequence is behind this route: name one with --leaf-snowflake")
	}
	return l.nextID(ctx, r.Method, l.snowflakeName, parameters)
}

func (l *leaf) nextID(ctx context.Context, method, name string, parameters url.Values) (reply, error) {
	numbers, err := takeNumbers(ctx, l.Client, method, name, 1, parameters)
	return textReply(idList(numbers).String()), err
}

func (l *leaf) decode(ctx context.Context, _ *http.Request, parameters url.Values) (reply, error) {
	given, found := parameters["snowflakeId"]
	if !found {
		return reply{}, ids.ErrInvalid.Errorf("the parameter snowflakeId is missing")
	}
	text := strings.Join(given, ",")
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 0 {
		return undecodable(fmt.Sprintf("snowflakeId must be a number from 0 to 2^63-1, not %.40q", text))
	}
	layout, err := l.layout(ctx)
	if err != nil {
		return reply{}, err
	}
	parts, err := layout.Decode(id)
	if err != nil {
		return undecodable(err.Error())
	}
	// Leaf writes this time in the server's time zone, and does not name the zone.
	minted := layout.Time(parts.Tick).Local()
	return jsonReply(struct {
		Timestamp string     `json:"timestamp"`
		Worker    ids.Worker `json:"workerId,string"`
		Sequence  int64      `json:"sequenceId,string"`
	}{fmt.Sprintf("%d(%s)", minted.UnixMilli(), minted.Format("2006-01-02 15:04:05.000")), parts.Worker, parts.Sequence})
}

// undecodable is the reply to a bad ID, which Leaf sends with status 200.
func undecodable(cause string) (reply, error) {
	return jsonReply(map[string]string{"errorMsg": cause})
}

// layout returns the layout by which decode reads an ID: that of the sequence behind the
// Snowflake route or, if there is none, Twitter's.
func (l *leaf) layout(ctx context.Context) (ids.Layout, error) {
	if l.snowflakeName == "" {
		return ids.NewLayout("twitter", 0, time.Time{})
	}
	described, err := l.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: l.snowflakeName})
	if err != nil {
		return ids.Layout{}, err
	}
	def, err := described.GetDefinition().AsDefinition()
	if err == nil && def.Kind != ids.Snowflake {
		err = ids.ErrConflict.Errorf("--leaf-snowflake names %q, which is no Snowflake sequence", def.Name)
	}
	return def.Snowflake.Layout, err
}
