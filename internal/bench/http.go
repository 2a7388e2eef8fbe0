package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"

	"github.com/idraft/idraft/ids"
)

// maxReplyBytes is far above any reply that holds one ID or one range.
const maxReplyBytes = 64 << 10

func httpFront(o Options, names []string) front {
	// The default of two idle connections would have most calls open a new one.
	transport := &http.Transport{TLSClientConfig: o.Client.TLS, MaxIdleConnsPerHost: math.MaxInt32, DisableCompression: true}
	base, route := "http://", "/next"
	if o.Client.TLS != nil {
		base = "https://"
	}
	base += o.FrontAddress + "/v1/sequences/"
	if o.Count > 0 {
		route = "/range?count=" + strconv.FormatInt(o.Count, 10)
	}
	open := func() draw {
		key := requestKeys(o.Mode)
		var body bytes.Buffer
		return func(ctx context.Context, sequence int) (ids.Range, error) {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+names[sequence]+route, nil)
			if err != nil {
				return ids.Range{}, err
			}
			if o.Client.Token != "" {
				request.Header.Set("Authorization", "Bearer "+o.Client.Token)
			}
			if key := key(); key != "" {
				request.Header.Set("Idempotency-Key", key)
			}
			response, err := transport.RoundTrip(request)
			if err != nil {
				return ids.Range{}, err
			}
			defer response.Body.Close()
			body.Reset()
			if _, err := body.ReadFrom(io.LimitReader(response.Body, maxReplyBytes)); err != nil {
				return ids.Range{}, err
			}
			if response.StatusCode != http.StatusOK {
				return ids.Range{}, fmt.Errorf("%s: %.200s", response.Status, bytes.TrimSpace(body.Bytes()))
			}
			return parseReply(body.Bytes())
		}
	}
	return front{open: open, close: transport.CloseIdleConnections}
}

// parseReply reads the reply of next or of range.
func parseReply(body []byte) (ids.Range, error) {
	var reply struct {
		IDs              []string
		First            string
		Count, Increment int64
	}
	err := json.Unmarshal(body, &reply)
	if err != nil {
		return ids.Range{}, err
	}
	if len(reply.IDs) == 1 {
		reply.First, reply.Count, reply.Increment = reply.IDs[0], 1, 1
	}
	first, err := strconv.ParseInt(reply.First, 10, 64)
	return ids.Range{First: first, Count: reply.Count, Increment: reply.Increment}, err
}
