package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// postNext returns the status and the body of a request for an ID over HTTP.
func (n *node) postNext(name, query string) (int, string) {
	n.t.Helper()
	return sendHTTP(n.t, http.MethodPost, n.http, "/v1/sequences/"+name+"/next?"+query)
}

// refusesNext wants a status, and each part in the body.
func (n *node) refusesNext(name, query string, want int, parts ...string) {
	n.t.Helper()
	status, body := n.postNext(name, query)
	if status != want {
		n.t.Errorf("%s at %s with %q got %d %s, want %d", name, n.name, query, status, body, want)
	}
	wantText(n.t, body, parts...)
}

// Each call goes to a follower, so that the options and the refusals pass through forwarding.
func TestSeriesThroughAFollower(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t)
	n, today := c.nodes[1], time.Now().UTC()
	date := today.Format(time.DateOnly)

	n.cli("sequence", "create", "tickets", "--mode", "ordered", "--reset", "daily", "--scoped", "--max-series", "1",
		"--format", "{yyyy}{mm}{dd}{n:1}", "--start", "8").succeeds()
	n.cli("next", "tickets", "--scope", "north", "--date", date).prints(today.Format("20060102") + "8")
	_, body := n.postNext("tickets", "scope=north&date="+date)
	wantText(t, body, `["`+today.Format("20060102")+`9"]`)

	for _, refused := range []struct {
		scope, date string
		status      int
		cause       string
	}{
		{"north", date, http.StatusConflict, "is exhausted: it has reached its max, 9"},
		{"north", "2001-01-01", http.StatusConflict, "is closed for good: the oldest open one is"},
		{"south", date, http.StatusTooManyRequests, "--max-series"},
	} {
		n.cli("next", "tickets", "--scope", refused.scope, "--date", refused.date).fails(refused.cause)
		n.refusesNext("tickets", "scope="+refused.scope+"&date="+refused.date, refused.status, refused.cause)
	}

	// The command line refuses this format by itself; the cluster must too.
	_, err := n.admin().CreateSequence(callContext(t), &idraftv1.CreateSequenceRequest{
		Definition: &idraftv1.Definition{Name: "ambiguous", Scoped: new(true), Format: new("{scope}{n}")},
	})
	wantStatus(t, err, codes.InvalidArgument, "is ambiguous")
}

func TestShowListsSeriesWithinABound(t *testing.T) {
	t.Parallel()
	const scopes = 1001 // one more than a page of the RPC
	c := startCluster(t, 1)
	c.create("bills", ids.Ordered, "--scoped")
	batch := new(idraftv1.BatchRequest)
	for i := range scopes {
		batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{
			Sequence: "bills", Count: new(int64(1)), Series: idraftv1.NewSeriesChoice(fmt.Sprintf("t%04d", i), 0),
		})
		if len(batch.Requests) == scopes/7 {
			_, err := c.leader().stub().Batch(callContext(t), batch)
			must.Succeed(t, err)
			batch.Reset()
		}
	}

	first := c.cli("sequence", "show", "bills")
	if listed := strings.Count(first.succeeds(), "\nt0"); listed != 100 {
		t.Errorf("show lists %d series, want 100", listed)
	}
	wantText(t, first.stderr, "Only the first 100", "--all")

	var all struct {
		Series []view.Series
		More   bool `json:"more_series"`
	}
	must.Succeed(t, json.Unmarshal([]byte(c.cli("sequence", "show", "bills", "--all", "-o", "json").succeeds()), &all))
	if len(all.Series) != scopes || all.More || all.Series[scopes-1].Scope != "t1000" {
		t.Errorf("--all lists %d series of %d, and more_series is %v", len(all.Series), scopes, all.More)
	}
}
