package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestEnsureNeedsNoAdminForASequenceThatExists(t *testing.T) {
	t.Parallel()
	orders, bills := ids.DefineCounter("shop.orders"), ids.DefineCounter("shop.bills")
	bills.TextFormat = "B-{n:6}"
	cluster := testcluster.Start(t, 1, node.Config{AdminToken: "the-admin-token-of-this-test", Anonymous: []string{"shop.*"}}, orders, bills)
	cluster.CreateToken(t, "shop", 0, "shop.*")
	cluster.CreateTokenWithRole(t, "ci", idraftv1.TokenRole_TOKEN_ROLE_MANAGE, "shop.*")
	ensure := func(token string, d ids.Definition) error {
		c, err := client.New(client.Config{Endpoints: []string{cluster.Nodes[0].Endpoint()}, Token: token})
		must.Succeed(t, err)
		defer c.Close()
		return c.Ensure(t.Context(), d)
	}

	changeable, fixed, missing := orders, orders, ids.DefineCounter("shop.new")
	changeable.Max, fixed.Start = 5000, 7
	adminsAnswer := cluster.Client.Ensure(t.Context(), fixed)
	for token, refusal := range map[string]error{"shop": ids.ErrDenied, "": ids.ErrUnauthenticated} {
		must.Succeed(t, errors.Join(ensure(token, orders), ensure(token, bills), ensure(token, changeable)))
		if err := ensure(token, fixed); !errors.Is(err, ids.ErrConflict) || err.Error() != adminsAnswer.Error() {
			t.Errorf("token %q: got %v, want %v", token, err, adminsAnswer)
		}
		err := ensure(token, missing)
		if !errors.Is(err, ids.ErrNotFound) || !errors.Is(err, refusal) || !strings.Contains(err.Error(), "manage or admin") {
			t.Errorf("token %q and a missing sequence: got %v", token, err)
		}
		if err := ensure(token, ids.DefineCounter("theirs")); !errors.Is(err, refusal) || errors.Is(err, ids.ErrNotFound) {
			t.Errorf("token %q and another's sequence: got %v", token, err)
		}
	}
	missing.Shards = 4
	must.Succeed(t, errors.Join(ensure("ci", missing), ensure("shop", missing)))
}
