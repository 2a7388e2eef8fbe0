package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// leaf serves the routes of Leaf, Meituan's ID service.
type leaf struct {
	*backend.Client
	snowflakeName string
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

func (l leaf) segment(ctx context.Context, r *http.Request, _ url.Values) (reply, error) {
	return l.nextID(ctx, r.Method, r.PathValue("key"))
}

func (l leaf) snowflake(ctx context.Context, r *http.Request, _ url.Values) (reply, error) {
	if l.snowflakeName == "" {
		return reply{}, ids.ErrNotFound.Errorf("no sequence is behind this route: name one with --leaf-snowflake")
	}
	return l.nextID(ctx, r.Method, l.snowflakeName)
}

func (l leaf) nextID(ctx context.Context, method, name string) (reply, error) {
	numbers, err := takeNumbers(ctx, l.Client, method, name, 1)
	return textReply(idList(numbers).String()), err
}

func (l leaf) decode(ctx context.Context, _ *http.Request, parameters url.Values) (reply, error) {
	text, err := singleValue(parameters, "snowflakeId")
	if err != nil {
		return reply{}, err
	}
	id, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return reply{}, ids.ErrInvalid.Errorf("snowflakeId must be a number from 0 to 2^63-1, not %.40q", text)
	}
	layout, err := l.layout(ctx)
	if err != nil {
		return reply{}, err
	}
	parts, err := layout.Decode(int64(id))
	if err != nil {
		return reply{}, err
	}
	// Leaf writes this time in the server's time zone, and does not name the zone.
	minted := layout.Time(parts.Tick).Local()
	return jsonReply(struct {
		Timestamp string     `json:"timestamp"`
		Worker    ids.Worker `json:"workerId,string"`
		Sequence  int64      `json:"sequenceId,string"`
	}{fmt.Sprintf("%d(%s)", minted.UnixMilli(), minted.Format("2006-01-02 15:04:05.000")), parts.Worker, parts.Sequence})
}

// layout returns the layout by which decode reads an ID: that of the sequence behind the
// Snowflake route or, if there is none, Twitter's.
func (l leaf) layout(ctx context.Context) (ids.Layout, error) {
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
