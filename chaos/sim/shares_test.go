package sim

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const adminSecret = "the-secret-of-the-admin"

// formWithTokens forms a cluster that checks tokens, with a Snowflake sequence of 8 workers.
func (sim *simulation) formWithTokens() []*node {
	sim.token = adminSecret
	nodes := sim.form(3, func(n *node) { n.config.Anonymous = []string{"*"} })
	sim.createSnowflake(nodes, func(def *ids.Definition) { def.Snowflake.LastWorker, def.Snowflake.Horizon = 7, time.Minute })
	return nodes
}

func (n *node) createToken(name, secret string) {
	_, err := n.admin().CreateToken(n.sim.Context(), &idraftv1.CreateTokenRequest{Secret: secret, Token: &idraftv1.Token{
		Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"*"},
	}})
	must.Succeed(n.sim, err)
}

// clientWith returns a client of this node alone, which sends that secret or none.
func (n *node) clientWith(secret string) *client.Client {
	cfg := n.sim.config(application, n)
	cfg.Token = secret
	c, err := client.New(cfg)
	must.Succeed(n.sim, err)
	n.sim.Cleanup(func() { c.Close() })
	return c
}

func (n *node) acquireWith(secret, request string) (*idraftv1.Lease, error) {
	// No client can choose its owner, on the leader or through a follower.
	ctx := metadata.AppendToOutgoingContext(n.sim.Context(), "idraft-owner", "")
	reply, err := idraftv1.NewIDServiceClient(n.clientWith(secret).Conn()).AcquireLease(ctx, &idraftv1.AcquireLeaseRequest{Sequence: "snowflake", RequestId: request})
	return reply.GetLease(), err
}

func TestSharesHoldThroughFollowersAndAFailover(t *testing.T) {
	t.Parallel()
	for name, secret := range map[string]string{"shop": "secret", fsm.AnonymousName: ""} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes := sim.formWithTokens()
				nodes[0].createToken("shop", "secret")
				for i := range 7 {
					_, err := nodes[i%3].acquireWith(secret, fmt.Sprint(i))
					must.Succeed(sim, err)
				}
				_, err := nodes[1].admin().UpdateToken(sim.Context(), &idraftv1.UpdateTokenRequest{
					Name: name, MaxKeys: &idraftv1.Share{Limit: &idraftv1.Share_Count{Count: 1}},
					MaxWorkers: &idraftv1.Share{Limit: &idraftv1.Share_Count{Count: 7}},
				})
				must.Succeed(sim, err)
				kept, err := nodes[1].clientWith(secret).Sequence("gapless").RangeWithKey(sim.Context(), "kept", 1)
				must.Succeed(sim, err)

				nodes[0].kill()
				for _, n := range nodes[1:] {
					_, err := n.acquireWith(secret, "one more")
					sim.wantError(err, ids.ErrLimit)
					_, err = n.acquireWith(secret, "0")
					must.Succeed(sim, err)
					c := n.clientWith(secret)
					_, err = c.Sequence("gapless").RangeWithKey(sim.Context(), "one more", 1)
					sim.wantError(err, ids.ErrLimit)
					_, err = idraftv1.NewIDServiceClient(c.Conn()).Next(sim.Context(), &idraftv1.NextRequest{Sequence: "gapless", Key: "one more"})
					sim.wantError(err, ids.ErrLimit)
					if again, err := c.Sequence("gapless").RangeWithKey(sim.Context(), "kept", 1); again != kept || err != nil {
						sim.Errorf("the retry got %+v, %v", again, err)
					}
				}
				_, err = nodes[1].acquireWith(adminSecret, "")
				must.Succeed(sim, err)
			})
		})
	}
}

func TestNoTokenExtendsTheLeaseOfARevokedOne(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.formWithTokens()
		nodes[0].createToken("shop", "old")
		lease, err := nodes[1].acquireWith("old", "request")
		must.Succeed(sim, err)
		revoked, err := nodes[1].admin().RevokeToken(sim.Context(), &idraftv1.RevokeTokenRequest{Name: "shop"})
		if err != nil || revoked.GetWorkers() != 1 {
			sim.Errorf("the revocation gives %v, %v", revoked, err)
		}
		nodes[0].createToken("shop", "new")
		for _, secret := range []string{"new", adminSecret, ""} {
			_, err := idraftv1.NewIDServiceClient(nodes[2].clientWith(secret).Conn()).RenewLease(sim.Context(),
				&idraftv1.RenewLeaseRequest{Sequence: "snowflake", Worker: lease.GetWorker(), LeaseId: lease.AsLease().ID})
			sim.wantError(err, ids.ErrConflict)
			if other, err := nodes[2].acquireWith(secret, "request"); err != nil || other.GetWorker() == lease.GetWorker() {
				sim.Errorf("its request ID gives %v, %v", other, err)
			}
		}
		time.Sleep(time.Until(revoked.GetFreeTime().AsTime()) + 10*time.Millisecond)
		next, err := nodes[1].acquireWith("new", "")
		if err != nil || next.GetWorker() != lease.GetWorker() || next.AsLease().From < lease.AsLease().Until {
			sim.Errorf("after %v comes %v, %v", lease, next, err)
		}
	})
}
