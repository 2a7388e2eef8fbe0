package rpc_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestResolveDatedKey(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Simulate(t, 3, node.Config{AdminToken: "the-admin-token-of-this-test"})
		c.CreateToken(t, "app", 0, "order")
		c.CreateToken(t, "other", 0, "other", "order:*")
		dial := c.Network.Start("caller").Dial
		resolve := func(n testcluster.Node, token, key string) (string, error) {
			caller, err := client.New(client.Config{Endpoints: []string{n.Endpoint()}, Token: token, Dial: dial})
			must.Succeed(t, err)
			defer caller.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			reply, err := idraftv1.NewIDServiceClient(caller.Conn()).ResolveDatedKey(ctx, &idraftv1.ResolveDatedKeyRequest{Name: key})
			return reply.GetSequence() + reply.GetSeries().GetScope() + reply.GetSeries().GetDate(), err
		}
		def := ids.DefineCounter("order")
		def.Reset, def.Scoped = ids.Monthly, true
		must.Succeed(t, c.Client.Ensure(t.Context(), def.WithDefaults()))

		// A follower may not have applied the creation yet.
		for _, n := range c.Nodes {
			for _, test := range []struct {
				token, key, want string
				err              error
			}{
				{"app", "order:EU:203001", "orderEU2030-01-01", nil},
				{"app", "order:EU:203013", "", ids.ErrInvalid},
				{"app", "order", "", nil},
				{"other", "order:EU:203001", "", nil},
				{"other", "order:EU:203013", "", nil},
				{"unknown", "order:EU:203001", "", ids.ErrUnauthenticated},
			} {
				if got, err := resolve(n, test.token, test.key); got != test.want || !errors.Is(err, test.err) {
					t.Errorf("%+v: got %q, %v", test, got, err)
				}
			}
		}

		// A node that is cut off cannot know that a key is only a name.
		c.Nodes[1].Stop()
		c.Nodes[2].Stop()
		time.Sleep(time.Minute)
		if got, err := resolve(c.Nodes[0], "app", "other:2030"); !errors.Is(err, ids.ErrUnavailable) {
			t.Errorf("without a majority: got %q, %v", got, err)
		}
	})
}
