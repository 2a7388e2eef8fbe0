package gateway_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/proxy"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// proxied is an agent's proxy before a simulated cluster, on the last day of 2029.
type proxied struct {
	cluster
	ids      idraftv1.IDServiceClient
	admin    idraftv1.AdminServiceClient
	midnight time.Time
}

// simulateProxy runs a test, and fails it if the agent has raised the alarm.
func simulateProxy(t *testing.T, test func(*testing.T, proxied), sequences ...ids.Definition) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const toMidnight = 30 * time.Second
		now := func() time.Time { return time.Now().Add(-toMidnight) }
		c := cluster{testcluster.Simulate(t, 1, node.Config{AdminToken: adminToken, Now: now}, sequences...), t}
		config := c.clientConfig(adminToken)
		config.Dial, config.Now = c.Network.Start("agent").Dial, now
		p, err := proxy.New(config)
		must.Succeed(t, err)
		defer p.Close()
		test(t, proxied{c, idraftv1.NewIDServiceClient(p), idraftv1.NewAdminServiceClient(p), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(toMidnight)})
		if status, err := c.Admin.Status(t.Context(), new(idraftv1.StatusRequest)); err != nil || status.GetAlarm() != nil {
			t.Errorf("alarm %v, error %v", status.GetAlarm(), err)
		}
	})
}

func (p proxied) wantText(want string, req *idraftv1.NextRequest) {
	p.t.Helper()
	if reply, err := p.ids.Next(p.t.Context(), req); strings.Join(reply.GetTexts(), " ") != want {
		p.t.Fatalf("%v: got %v, %v, want %s", req, reply, err, want)
	}
}

func (p proxied) batch(requests ...*idraftv1.RangeRequest) []*idraftv1.RangeResult {
	p.t.Helper()
	reply, err := p.ids.Batch(p.t.Context(), &idraftv1.BatchRequest{Requests: requests})
	must.Succeed(p.t, err)
	return reply.GetResults()
}

func dailyTickets(name string, mode ids.Mode) ids.Definition {
	def := counter(name, mode)
	def.Reset, def.Scoped, def.TextFormat = ids.Daily, true, "{scope}-{yy}{mm}{dd}-{n}"
	return def
}

func nextOf(name, scope string, date ids.Date) *idraftv1.NextRequest {
	return &idraftv1.NextRequest{Sequence: name, Series: idraftv1.NewSeriesChoice(scope, date)}
}

// Every sequence has a twin. One is asked through the agent and the other on the node, and the
// answers must be the same, refusals included. So the agent gives a caller that names no series,
// or does not finish ranges, no more than a node does.
func TestAgentAnswersSeriesFormatsAndShardsAsANodeDoes(t *testing.T) {
	shapes := map[string]func(*ids.Definition){
		"plain":   func(*ids.Definition) {},
		"scoped":  func(d *ids.Definition) { d.Scoped, d.Prefix = true, "S" },
		"monthly": func(d *ids.Definition) { d.Reset, d.Zone, d.Increment = ids.Monthly, "America/New_York", 3 },
		"numeric": func(d *ids.Definition) { d.Reset, d.TextFormat = ids.Daily, "{yyyy}{mm}{dd}{n:6}" },
		"text": func(d *ids.Definition) {
			d.Reset, d.Scoped, d.TextFormat = ids.Yearly, true, "{scope}/{yy}/{n:base32}{check}"
		},
		"code":    func(d *ids.Definition) { d.TextFormat = "C-{n:4}" },
		"sharded": func(d *ids.Definition) { d.Shards, d.Prefix = 12, "O" },
	}
	var sequences []ids.Definition
	for shape, edit := range shapes {
		for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
			for _, twin := range []string{"agent", "node"} {
				def := counter(fmt.Sprint(twin, ".", shape, ".", mode), mode)
				edit(&def)
				if def.Ledger = mode == ids.Gapless; def.Shards == 0 || mode != ids.Gapless {
					sequences = append(sequences, def)
				}
			}
		}
	}
	simulateProxy(t, func(t *testing.T, p proxied) {
		direct, keys := idraftv1.NewIDServiceClient(p.Client.Conn()), 0
		for i := 0; i < len(sequences); i += 2 {
			def, twin, granted := sequences[i], sequences[i+1].Name, 0
			compare := func(req proto.Message, ask func(idraftv1.IDServiceClient, string) (proto.Message, error)) {
				t.Helper()
				got, gotErr := ask(p.ids, def.Name)
				want, wantErr := ask(direct, twin)
				if strings.ReplaceAll(fmt.Sprint(gotErr), def.Name, twin) != fmt.Sprint(wantErr) || gotErr == nil && !proto.Equal(got, want) {
					t.Fatalf("%s, %v:\nthe agent: %v, %v\nthe node:  %v, %v", def.Name, req, got, gotErr, want, wantErr)
				}
				if gotErr == nil {
					granted++
				}
			}
			key := func() string {
				if keys++; def.Mode == ids.Gapless {
					return fmt.Sprint(keys)
				}
				return ""
			}
			next := func(req *idraftv1.NextRequest) {
				req.Key = key()
				compare(req, func(c idraftv1.IDServiceClient, name string) (proto.Message, error) {
					req.Sequence = name
					reply, err := c.Next(t.Context(), req)
					return &idraftv1.NextResponse{Ids: reply.GetIds(), Texts: reply.GetTexts(), Period: reply.GetPeriod()}, err
				})
			}
			for _, series := range []*idraftv1.SeriesChoice{
				nil, {}, {Scope: "a"}, {Scope: "b"}, {Scope: "a\n"}, {Date: "2029-11-30"}, {Date: "2030-01-01"}, {Scope: "c", Date: "2029-06-15"},
				{Date: "2001-01-01"}, {Date: "soon"},
			} {
				next(&idraftv1.NextRequest{Series: series, Count: new(int64(2))})
				for _, finishes := range []bool{false, true} {
					req := &idraftv1.RangeRequest{Series: series, Count: new(int64(3)), Finishes: finishes, Key: key()}
					compare(req, func(c idraftv1.IDServiceClient, name string) (proto.Message, error) {
						req.Sequence = name
						reply, err := c.Batch(t.Context(), &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{req}})
						must.Succeed(t, err)
						result := reply.GetResults()[0]
						return &idraftv1.RangeResult{Range: result.GetRange(), Period: result.GetPeriod()}, result.GetError().AsError()
					})
				}
			}
			series := new(idraftv1.SeriesChoice)
			if def.Scoped {
				series.Scope = "a"
			}
			next(&idraftv1.NextRequest{Series: series, Note: "a note"})
			for _, shardKey := range []int64{0, 1005, math.MaxInt64, -1} {
				next(&idraftv1.NextRequest{Series: series, ShardKey: &shardKey})
			}
			if granted < 4 {
				t.Errorf("%s granted only %d requests", def.Name, granted)
			}
		}
	}, sequences...)
}

func TestAgentServesSeriesAndShardsThroughAnOutageUntilMidnight(t *testing.T) {
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	must.Succeed(t, err)
	snowflake, orders := ids.DefineSnowflake("snowflake", layout), ids.DefineCounter("orders")
	snowflake.Shards, orders.Shards = 16, 16
	simulateProxy(t, func(t *testing.T, p proxied) {
		time.Sleep(time.Until(p.midnight) - 3*time.Second)
		dated := &idraftv1.RangeRequest{Sequence: "tickets", Series: idraftv1.NewSeriesChoice("c", 2029_12_31), Count: new(int64(1)), Finishes: true}
		takeSome := func(n int64) {
			t.Helper()
			p.wantText(fmt.Sprint("a-291231-", n), nextOf("tickets", "a", 0))
			p.wantText(fmt.Sprint("b-291231-", n), nextOf("tickets", "b", 0))
			if result := p.batch(dated)[0]; result.GetRange().GetFirst() != n {
				t.Fatalf("by date: got %v, want %d", result, n)
			}
			for _, name := range []string{"orders", "snowflake"} {
				if reply, err := p.ids.Next(t.Context(), &idraftv1.NextRequest{Sequence: name, ShardKey: &n}); err != nil || reply.GetIds()[0]%16 != n {
					t.Fatalf("%s with key %d: got %v, %v", name, n, reply, err)
				}
			}
		}
		takeSome(1)
		time.Sleep(time.Second)
		heal := p.Network.Isolate("agent")
		takeSome(2)
		takeSome(3)
		if reply, err := p.ids.Next(t.Context(), &idraftv1.NextRequest{Sequence: "tickets"}); !errors.Is(err, ids.ErrInvalid) {
			t.Errorf("a caller that knows no series got %v, %v", reply, err)
		}
		time.Sleep(time.Until(p.midnight))
		if reply, err := p.ids.Next(t.Context(), nextOf("tickets", "a", 0)); !errors.Is(err, ids.ErrUnavailable) {
			t.Errorf("after midnight: got %v, %v", reply, err)
		}
		heal()
		p.wantText("b-300101-1", nextOf("tickets", "b", 0))
	}, dailyTickets("tickets", ids.Unique), orders, snowflake)
}

func TestAgentKeepsSeriesApartInWhatItHasSeen(t *testing.T) {
	invoices := dailyTickets("invoices", ids.Gapless)
	invoices.Ledger = true
	simulateProxy(t, func(t *testing.T, p proxied) {
		invoice := func(want, scope, key string) {
			t.Helper()
			req := nextOf("invoices", scope, 0)
			req.Key, req.Note = key, "for "+key
			p.wantText(want, req)
		}
		for i := range 3 {
			p.wantText(fmt.Sprint("a-291231-", i+1), nextOf("tickets", "a", 0))
			invoice(fmt.Sprint("a-291231-", i+1), "a", fmt.Sprint("old", i))
		}
		p.wantText("b-291231-1", nextOf("tickets", "b", 0))
		p.wantText("a-291230-1", nextOf("tickets", "a", 2029_12_30))
		invoice("b-291231-1", "b", "old2")
		time.Sleep(time.Until(p.midnight))
		p.wantText("a-300101-1", nextOf("tickets", "a", 0))
		invoice("a-300101-1", "a", "new1")
		invoice("a-291231-3", "a", "old2")
		invoice("a-300101-2", "a", "new2")

		found, err := p.ids.LookupLedger(t.Context(), &idraftv1.LookupLedgerRequest{
			Sequence: "invoices", Series: idraftv1.NewSeriesChoice("a", 0), By: &idraftv1.LookupLedgerRequest_Key{Key: "new2"},
		})
		if err != nil || found.GetRows()[0].GetNote() != "for new2" {
			t.Errorf("the ledger has %v, %v", found, err)
		}
		if listed, err := p.admin.ListSeries(t.Context(), &idraftv1.ListSeriesRequest{Name: "tickets"}); len(listed.GetSeries()) != 4 {
			t.Errorf("listed %v, %v", listed, err)
		}
	}, dailyTickets("tickets", ids.Ordered), invoices)
}

func TestRaiseThroughTheAgentClearsTheRunwaysOfItsSeries(t *testing.T) {
	simulateProxy(t, func(t *testing.T, p proxied) {
		p.wantText("a-291231-1", nextOf("tickets", "a", 0))
		p.wantText("b-291231-1", nextOf("tickets", "b", 0))
		p.wantText("a-291231-17", nextOf("tickets", "a", 2029_12_31))
		time.Sleep(time.Second)
		_, err := p.admin.AdvanceSequence(t.Context(), &idraftv1.AdvanceSequenceRequest{Name: "tickets", To: 5000, Series: idraftv1.NewSeriesChoice("a", 0)})
		must.Succeed(t, err)
		p.wantText("b-291231-2", nextOf("tickets", "b", 0))
		for _, date := range []ids.Date{0, 2029_12_31} {
			reply, err := p.ids.Next(t.Context(), nextOf("tickets", "a", date))
			must.Succeed(t, err)
			if text := reply.GetTexts()[0]; len(text) != len("a-291231-5000") {
				t.Errorf("with date %q: got %s", date, text)
			}
		}
	}, dailyTickets("tickets", ids.Unique))
}

func TestExhaustedScopeFailsAloneInABatch(t *testing.T) {
	small := ids.DefineCounter("small")
	small.Scoped, small.Max = true, 1
	simulateProxy(t, func(t *testing.T, p proxied) {
		one := func(scope string) *idraftv1.RangeRequest {
			return &idraftv1.RangeRequest{Sequence: "small", Count: new(int64(1)), Series: idraftv1.NewSeriesChoice(scope, 0)}
		}
		results := p.batch(one("a"), one("a"), one("b"))
		if !errors.Is(results[1].GetError().AsError(), ids.ErrExhausted) || results[2].GetRange().GetFirst() != 1 {
			t.Errorf("got %v", results)
		}
	}, small)
}

func TestPipelineOnAPastPeriodIsNotSentOneByOne(t *testing.T) {
	simulateProxy(t, func(t *testing.T, p proxied) {
		one := &idraftv1.RangeRequest{Sequence: "tickets", Series: idraftv1.NewSeriesChoice("a", 2029_12_30), Count: new(int64(1)), Finishes: true}
		began := time.Now()
		p.batch(one)
		single := time.Since(began)
		for i, result := range p.batch(slices.Repeat([]*idraftv1.RangeRequest{one}, 500)...) {
			if result.GetRange().GetFirst() != int64(i+2) {
				t.Fatalf("request %d got %v", i, result)
			}
		}
		if took := time.Since(began); took > 10*single {
			t.Errorf("500 requests took %v of virtual time, and one %v", took, single)
		}
	}, dailyTickets("tickets", ids.Unique))
}

func TestAgentListsNoMoreTextThanANode(t *testing.T) {
	simulateProxy(t, func(t *testing.T, p proxied) {
		req := nextOf("tickets", strings.Repeat("x", ids.MaxScopeBytes), 0)
		req.Count = new(int64(ids.MaxListed))
		if _, err := p.ids.Next(t.Context(), req); !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), "one reply can list") {
			t.Errorf("got %v", err)
		}
	}, dailyTickets("tickets", ids.Unique))
}

// The fronts cache a definition that is not provisional, and would go on applying its format.
func TestAgentCallsADefinitionProvisionalUntilItHasServedAnID(t *testing.T) {
	simulateProxy(t, func(t *testing.T, p proxied) {
		for name, take := range map[string]func(){
			"next": func() { p.wantText("a-291231-1", nextOf("next", "a", 0)) },
			"incr": func() { p.batch(&idraftv1.RangeRequest{Sequence: "incr", Count: new(int64(1))}) },
		} {
			for _, want := range []bool{true, false} {
				if reply, err := p.ids.Describe(t.Context(), &idraftv1.DescribeRequest{Sequence: name}); err != nil || reply.GetProvisional() != want {
					t.Fatalf("%s: provisional is %v, error %v", name, reply.GetProvisional(), err)
				}
				if want {
					take()
				}
			}
		}
	}, dailyTickets("next", ids.Unique), ids.DefineCounter("incr"))
}

func TestSeriesAndShardKeysOverAnAgentsHTTP(t *testing.T) {
	t.Parallel()
	tickets, orders := ids.DefineCounter("tickets"), ids.DefineCounter("orders")
	tickets.Scoped, tickets.TextFormat, orders.Shards = true, "{scope}-{n:3}", 16
	synctest.Test(t, func(t *testing.T) {
		c := simulateCluster(t, tickets, orders, dailyTickets("daily", ids.Ordered))
		c.CreateToken(t, "agent", 0, "tickets", "orders")
		a := c.simulateAgent("agent")
		for _, step := range [][3]string{
			{"", "tickets/next?scope=a&count=2", "a-001\na-002"},
			{"", "tickets/next?scope=b", "b-001"},
			{"", "orders/next?shard_key=1005", "29"},
			{adminToken, "daily/next?scope=a&date=2029-12-31", "a-291231-1"}, // beyond the agent's own token
			{adminToken, "daily/next?scope=a", "a-300101-1"},
		} {
			if got := a.want(http.StatusOK, step[0], step[1]); got != step[2] {
				t.Errorf("%s: got %q, want %q", step[1], got, step[2])
			}
		}
		for _, path := range []string{"tickets/next", "tickets/range?scope=a", "orders/range", "orders/next?scope=a", "orders/next?note=n"} {
			a.want(http.StatusBadRequest, "", path)
		}
	})
}
