package node_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// `member add` refuses such a node, so the test makes the calls itself. The stranger's calls
// are accepted while the node knows nothing of its cluster, and wait there for a leader.
func TestANewMemberWithoutTheAdminTokenIsNeverOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Simulate(t, 1, node.Config{AdminToken: "the-admin-token-of-this-test"})
		var status *idraftv1.StatusResponse
		must.Succeed(t, poll.Until(t.Context(), 20*time.Second, "tokens to be required", must.Hold(func() bool {
			status, _ = c.Admin.Status(t.Context(), new(idraftv1.StatusRequest))
			return status.GetTokensRequired()
		})))
		n, err := node.Start(node.Config{Name: "n2", DataDir: t.TempDir(), Listen: "n2:1", PeerListen: "n2:2", Network: c.Network.Start("n2"), Insecure: true})
		must.Succeed(t, err)
		testcluster.Run(t, n.Run)
		host := c.Network.Start("stranger")
		conn, err := grpc.NewClient("passthrough:///n2", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return host.Dial(ctx, "tcp", n.Endpoint()) }))
		must.Succeed(t, err)
		defer conn.Close()
		stranger := idraftv1.NewAdminServiceClient(conn)
		empty, err := stranger.Status(t.Context(), new(idraftv1.StatusRequest))
		must.Succeed(t, err)
		_, err = stranger.Join(t.Context(), &idraftv1.JoinRequest{Cluster: status.GetCluster()})
		must.Succeed(t, err)

		created := make(chan error, 1)
		go func() {
			_, err := stranger.CreateToken(t.Context(), &idraftv1.CreateTokenRequest{
				Token: &idraftv1.Token{Name: "stranger", Role: idraftv1.TokenRole_TOKEN_ROLE_ADMIN}, Secret: "the-secret-of-the-stranger",
			})
			created <- idraftv1.FromStatus(err)
		}()
		backup, err := stranger.Backup(t.Context(), new(idraftv1.BackupRequest))
		must.Succeed(t, err)
		time.Sleep(time.Second) // virtual time, in which the calls arrive
		_, err = c.Admin.AddMember(t.Context(), &idraftv1.AddMemberRequest{Member: empty.GetSelf()})
		must.Succeed(t, err)
		if _, err := backup.Recv(); err == nil {
			t.Error("a stranger got a backup")
		}
		if err := <-created; !errors.Is(err, ids.ErrUnauthenticated) || !strings.Contains(err.Error(), "--admin-token-file") {
			t.Errorf("a stranger's CreateToken gave %v", err)
		}
	})
}

// A node whose disk was replaced knows no stored token until it has joined again.
func TestAClientPassesOverAnEmptyNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const adminToken = "the-admin-token-of-this-test"
		c := testcluster.Simulate(t, 1, node.Config{AdminToken: adminToken}, ids.DefineCounter("orders"))
		c.CreateToken(t, "app", 0, "*")
		empty, err := node.Start(node.Config{
			Name: "n2", DataDir: t.TempDir(), Listen: "n2:1", PeerListen: "n2:2", Network: c.Network.Start("n2"), Insecure: true, AdminToken: adminToken,
		})
		must.Succeed(t, err)
		testcluster.Run(t, empty.Run)
		app, err := client.New(client.Config{Endpoints: []string{empty.Endpoint(), c.Nodes[0].Endpoint()}, Token: "app", Dial: c.Network.Start("app").Dial})
		must.Succeed(t, err)
		defer app.Close()
		_, err = app.Sequence("orders").Next(t.Context())
		must.Succeed(t, err)
	})
}
