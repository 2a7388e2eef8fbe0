package gateway_test

import (
	"net/http"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
)

func TestRolesThroughAnAgent(t *testing.T) {
	t.Parallel()
	c := startCluster(t, ids.DefineCounter("shop.orders"))
	c.CreateToken(t, "agent", 0, "*")
	c.CreateTokenWithRole(t, "board", auth.Read, "shop.*")
	c.CreateTokenWithRole(t, "ci", auth.Manage, "shop.*")
	a := c.startAgent("agent")

	a.want(http.StatusOK, "ci", "shop.orders/next")
	a.want(http.StatusForbidden, "board", "shop.orders/next") // although the runway is now full

	redis := a.dialRedis()
	redis("+OK", "AUTH", "ci")
	redis("+OK", "SET", "shop.new", "10")
	redis("+OK", "SET", "shop.new", "20")
	redis(":21", "INCR", "shop.new")
	redis("-NOPERM", "SET", "theirs", "10")
	redis("+OK", "AUTH", "board")
	redis("-NOPERM", "INCR", "shop.orders")
	redis("-NOPERM", "SET", "shop.new", "30")
	redis("$2", "GET", "shop.new")
}
