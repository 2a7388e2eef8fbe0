package sim

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// formWithShop starts three nodes that check tokens. It returns a client of the follower n2
// whose token may take 60 IDs at once, and one a second, of all but the sequence "unique".
func (sim *simulation) formWithShop() ([]*node, *client.Client) {
	sim.token = "the-secret-of-the-admin"
	nodes := sim.form(3, func(n *node) { n.config.AdminToken = sim.token })
	cfg := sim.config(application, nodes[1])
	cfg.Token = "the-secret-of-the-shop"
	_, err := nodes[0].admin().CreateToken(sim.Context(), &idraftv1.CreateTokenRequest{
		Token:  &idraftv1.Token{Name: "shop", Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"ordered", "gapless"}, Rate: 1},
		Secret: cfg.Token,
	})
	must.Succeed(sim, err)
	c, err := client.New(cfg)
	must.Succeed(sim, err)
	sim.Cleanup(func() { c.Close() })
	return nodes, c
}

// expected is a request with the first ID that it must get, or else its refusal.
type expected struct {
	sequence, key string
	count, first  int64
	refusal       error
}

func batchOf(want []expected) *idraftv1.BatchRequest {
	batch := &idraftv1.BatchRequest{RefuseIndividually: true}
	for _, w := range want {
		batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: w.sequence, Key: w.key, Count: &w.count})
	}
	return batch
}

func (sim *simulation) wantResults(reply *idraftv1.BatchResponse, want []expected) {
	sim.Helper()
	if len(reply.GetResults()) != len(want) {
		sim.Fatalf("got %v for %d requests", reply, len(want))
	}
	for i, result := range reply.GetResults() {
		if !errors.Is(result.GetError().AsError(), want[i].refusal) || result.GetRange().GetFirst() != want[i].first {
			sim.Errorf("request %d got %v, want %+v", i, result, want[i])
		}
	}
}

func TestRefusedRequestsOfABatchFailAloneAndTakeNothing(t *testing.T) {
	mixed := []expected{
		{sequence: "unique", count: 50, refusal: ids.ErrDenied}, // is not charged
		{sequence: "ordered", count: 30, first: 1},
		{sequence: "gapless", key: "large", count: 40, refusal: ids.ErrLimit},
		{sequence: "gapless", key: "small", count: 25, first: 1},
		{sequence: "ordered", count: 0, refusal: ids.ErrInvalid}, // by the leader
		{sequence: "ordered", count: 20, refusal: ids.ErrLimit},
		{sequence: "ordered", count: 5, first: 31},
	}
	for _, method := range []string{"Batch", "Stream"} {
		t.Run(method, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				_, c := sim.formWithShop()
				stub := idraftv1.NewIDServiceClient(c.Conn())
				stream, err := stub.Stream(sim.Context())
				must.Succeed(sim, err)
				send := func(want []expected) {
					sim.Helper()
					if method == "Batch" {
						reply, err := stub.Batch(sim.Context(), batchOf(want))
						must.Succeed(sim, err)
						sim.wantResults(reply, want)
						return
					}
					must.Succeed(sim, stream.Send(&idraftv1.StreamRequest{Batch: batchOf(want)}))
					reply, err := stream.Recv()
					must.Succeed(sim, err)
					sim.wantResults(reply.GetBatch(), want)
				}

				whole := batchOf(mixed)
				whole.RefuseIndividually = false
				_, err = stub.Batch(sim.Context(), whole)
				sim.wantError(err, ids.ErrDenied)
				whole.Requests = whole.GetRequests()[1:]
				_, err = stub.Batch(sim.Context(), whole)
				sim.wantError(err, ids.ErrLimit)

				send(mixed)
				send([]expected{mixed[0], mixed[2]}) // nothing is left for the leader
				sim.awaitCaughtUp(recoveryBound, sim.running())
				send([]expected{mixed[2], mixed[3]}) // a kept key is free
				sim.wantNext("unique", 1)
				sim.wantNext("ordered", 36)
				sim.wantNext("gapless", 26)
			})
		})
	}
}

// The follower forwards the allowed requests again to the next leader. It must not charge
// them again, nor let a refused one in.
func TestAPartlyRefusedBatchOutlastsItsLeader(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, c := sim.formWithShop()
		sim.awaitCaughtUp(recoveryBound, nodes)
		want := []expected{
			{sequence: "gapless", key: "first", count: 50, first: 1},
			{sequence: "gapless", key: "over", count: 50, refusal: ids.ErrLimit},
			{sequence: "unique", count: 1, refusal: ids.ErrDenied},
			{sequence: "gapless", key: "last", count: 5, first: 51},
		}
		// A stream is not retried by the client, and gives the node its full time.
		stream, err := idraftv1.NewIDServiceClient(c.Conn()).Stream(sim.Context())
		must.Succeed(sim, err)
		sim.isolate(nodes[0])
		must.Succeed(sim, stream.Send(&idraftv1.StreamRequest{Batch: batchOf(want)}))
		reply, err := stream.Recv()
		must.Succeed(sim, err)
		sim.wantResults(reply.GetBatch(), want)
		id, err := sim.client(application, nodes[1:]...).Sequence("gapless").Next(sim.Context())
		if id != 56 {
			sim.Errorf("the next ID is %d, %v", id, err)
		}
	})
}

func TestCallsOverTheRateLeaveNoGap(t *testing.T) {
	simulate(t, func(sim *simulation) {
		_, c := sim.formWithShop()
		ctx, cancel := context.WithTimeout(sim.Context(), 10*time.Second)
		defer cancel()
		var callers sync.WaitGroup
		for i := range 100 {
			count, want := int64(1), error(nil)
			if i%2 == 0 {
				count, want = 100, ids.ErrLimit
			}
			callers.Go(func() {
				if _, err := c.Sequence("gapless").Range(ctx, count); !errors.Is(err, want) {
					sim.Errorf("a call for %d IDs got %v", count, err)
				}
			})
		}
		callers.Wait()
		sim.wantNext("gapless", 51)
	})
}

// Clients take "unknown token" as final, so a leader that has been replaced without knowing it
// must not say so, nor let its follower.
func TestADeposedLeaderCallsNoNewTokenUnknown(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.token = "the-secret-of-the-admin"
		isStale := func(name string) bool { return name == "n1" || name == "n2" }
		nodes := sim.form(5, func(n *node) {
			if n.config.AdminToken = sim.token; isStale(n.name) {
				n.config.ElectionTimeout = 20 * time.Second
			}
		})
		sim.transferTo(nodes[0])
		sim.awaitCaughtUp(recoveryBound, nodes)
		sim.network.Cut(func(from, to string) bool { return isNode(from) && isNode(to) && isStale(from) != isStale(to) })
		const secret = "the-secret-of-the-shop"
		_, err := idraftv1.NewAdminServiceClient(sim.client(observer, nodes[2:]...).Conn()).CreateToken(sim.Context(), &idraftv1.CreateTokenRequest{
			Token: &idraftv1.Token{Name: "shop", Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"*"}}, Secret: secret,
		})
		must.Succeed(sim, err)
		for _, n := range nodes[:2] {
			cfg := sim.config(application, n)
			cfg.Token, cfg.Timeout = secret, time.Second
			c, err := client.New(cfg)
			must.Succeed(sim, err)
			_, err = c.Sequence("ordered").Next(sim.Context())
			sim.wantError(err, ids.ErrUnavailable)
			must.Succeed(sim, c.Close())
		}
	})
}
