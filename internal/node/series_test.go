package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// withTickets runs test in virtual time, on 1 January 2030, with an ordered sequence "tickets" that
// is scoped and resets daily.
func withTickets(t *testing.T, test func(*testing.T, testcluster.Cluster, idraftv1.IDServiceClient)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // lets the last timers end their goroutines
		def := ids.DefineCounter("tickets")
		def.Mode, def.Reset, def.Scoped = ids.Ordered, ids.Daily, true
		c := testcluster.Simulate(t, 3, node.Config{}, def.WithDefaults())
		test(t, c, idraftv1.NewIDServiceClient(c.Client.Conn()))
	})
}

func TestAnAdvanceRaisesOneSeries(t *testing.T) {
	withTickets(t, func(t *testing.T, c testcluster.Cluster, stub idraftv1.IDServiceClient) {
		next := func(scope, date string) int64 {
			reply, err := stub.Next(t.Context(), &idraftv1.NextRequest{Sequence: "tickets", Series: &idraftv1.SeriesChoice{Scope: scope, Date: date}})
			must.Succeed(t, err)
			return reply.GetIds()[0]
		}
		advance := func(choice *idraftv1.SeriesChoice, to int64) error {
			_, err := c.Admin.AdvanceSequence(t.Context(), &idraftv1.AdvanceSequenceRequest{Name: "tickets", Series: choice, To: to})
			return idraftv1.FromStatus(err)
		}
		for range 10 { // so that the leader reserves ahead
			next("north", "")
		}
		must.Succeed(t, advance(&idraftv1.SeriesChoice{Scope: "north"}, 20))
		must.Succeed(t, advance(&idraftv1.SeriesChoice{Scope: "north"}, 5))
		must.Succeed(t, advance(&idraftv1.SeriesChoice{Scope: "unborn", Date: "2029-12-31"}, 700))
		got := []int64{next("north", ""), next("north", "2029-12-31"), next("unborn", "2029-12-31"), next("unborn", "")}
		if want := []int64{20, 1, 700, 1}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		peeked, err := stub.Peek(t.Context(), &idraftv1.PeekRequest{Sequence: "tickets", Series: &idraftv1.SeriesChoice{Scope: "north"}})
		if err != nil || peeked.GetValue() != 20 {
			t.Errorf("Peek gives %v, %v", peeked, err)
		}

		if err := advance(nil, 900); !errors.Is(err, ids.ErrInvalid) {
			t.Errorf("an advance that names no series gives %v", err)
		}
		if err := advance(&idraftv1.SeriesChoice{Scope: "north", Date: "2029-01-01"}, 900); !errors.Is(err, ids.ErrConflict) {
			t.Errorf("an advance in a closed period gives %v", err)
		}
	})
}

func TestListSeriesPagesAndFilters(t *testing.T) {
	withTickets(t, func(t *testing.T, c testcluster.Cluster, stub idraftv1.IDServiceClient) {
		all := []string{"2029-12-31 a/b", "2029-12-31 z", "2030-01-01 a", "2030-01-01 a/b", "2030-01-01 é"}
		for _, series := range all {
			date, scope, _ := strings.Cut(series, " ")
			_, err := stub.Next(t.Context(), &idraftv1.NextRequest{Sequence: "tickets", Series: &idraftv1.SeriesChoice{Scope: scope, Date: date}})
			must.Succeed(t, err)
		}
		for _, test := range []struct {
			scope, date string
			want        []string
		}{
			{want: all},
			{scope: "a/b", want: []string{all[0], all[3]}},
			{date: "2030-01-01", want: all[2:]},
			{scope: "a", date: "2029-12-31"},
		} {
			var got []string
			req := &idraftv1.ListSeriesRequest{Name: "tickets", Scope: test.scope, Date: test.date, PageSize: 1}
			for more := true; more; more = req.GetPageToken() != "" {
				page, err := c.Admin.ListSeries(t.Context(), req)
				must.Succeed(t, err)
				for _, s := range page.GetSeries() {
					got = append(got, fmt.Sprint(s.GetPeriod(), " ", s.GetScope()))
				}
				req.PageToken = page.GetNextPageToken()
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("scope %q and date %q list %q, want %q", test.scope, test.date, got, test.want)
			}
		}
		for _, req := range []*idraftv1.ListSeriesRequest{
			{Name: "tickets", PageToken: "nonsense"}, {Name: "tickets", Date: "2030-02-30"}, {Name: "tickets", PageSize: -1},
		} {
			if _, err := c.Admin.ListSeries(t.Context(), req); !errors.Is(idraftv1.FromStatus(err), ids.ErrInvalid) {
				t.Errorf("%v gives %v", req, err)
			}
		}
	})
}
