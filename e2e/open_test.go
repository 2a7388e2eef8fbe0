package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/idraft/idraft/internal/must"
)

func TestAMemberWithoutTheAdminTokenRefusesUntilTheClusterIsOpened(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	adminFile, opsFile := filepath.Join(c.dir, "admin.token"), filepath.Join(c.dir, "ops.token")
	must.Succeed(t, os.WriteFile(adminFile, []byte(firstAdminToken), 0o600))
	for _, n := range c.nodes {
		n.spawn("--admin-token-file", adminFile)
	}
	admin := func(args ...string) outcome { return c.cli(append(args, "--token-file", adminFile)...) }
	admin("cluster", "init").succeeds()
	admin("sequence", "create", "orders", "--mode", "ordered").succeeds()
	must.Succeed(t, os.WriteFile(opsFile, []byte(admin("token", "create", "ops", "--role", "admin").succeeds()), 0o600))
	n := c.nodes[2]
	must.Eventually(t, "tokens to be required", must.Hold(func() bool {
		return strings.Contains(n.cli("status", "--token-file", adminFile).stdout, "Tokens are required")
	}))

	n.stop()
	n.spawn("--redis-listen", n.spare[0])
	cures := []string{"restart it with --admin-token-file", "idraft cluster open"}
	n.cli("token", "create", "stranger", "--role", "admin").fails(cures...)
	n.cli("next", "orders").fails(cures...)
	n.cli("cluster", "open", "--yes").fails(cures...)
	n.cli("next", "orders", "--token-file", adminFile).fails(cures...)
	n.cli("next", "orders", "--token-file", opsFile).succeeds()
	for _, path := range []string{"/", "/v1/sequences/orders"} {
		if code, body := n.get(path); code != http.StatusUnauthorized || !strings.Contains(body, cures[0]) {
			t.Errorf("%s says %d %s", path, code, body)
		}
	}
	redis, err := net.Dial("tcp", n.spare[0])
	must.Succeed(t, err)
	defer redis.Close()
	must.Succeed(t, redis.SetDeadline(time.Now().Add(must.Timeout)))
	fmt.Fprint(redis, "INCR orders\r\nAUTH "+firstAdminToken+"\r\nQUIT\r\n")
	replies, err := io.ReadAll(redis)
	must.Succeed(t, err)
	wantText(t, string(replies), "-NOAUTH", cures[0], "-WRONGPASS this node was started without --admin-token-file")

	must.Eventually(t, "the node to say why it is not ready", must.Hold(func() bool {
		code, body := n.get("/readyz")
		return code == http.StatusServiceUnavailable && strings.Contains(body, cures[0]) && strings.Contains(n.log(), "refusing callers")
	}))
	health, err := healthpb.NewHealthClient(dial(t, n.endpoint)).Check(callContext(t), new(healthpb.HealthCheckRequest))
	if m := n.metrics(); m["idraft_admin_token_missing"] != 1 || m["idraft_sequences"] != 0 || health.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Errorf("health is %v, %v, with the metrics %v", health, err, m)
	}
	for _, file := range []string{adminFile, opsFile} {
		wantText(t, c.cli("status", "--token-file", file).succeeds(), n.name+": this node was started without --admin-token-file", "Voters ready: 2 of 3")
	}

	spare := newNode(t, "n4", filepath.Join(c.dir, "n4"), nil)
	spare.start()
	admin("member", "add", spare.endpoint).fails("the cluster requires tokens", "--admin-token-file")
	if cluster := spare.status().GetCluster(); cluster != "" {
		t.Errorf("the refused node has joined cluster %s", cluster)
	}

	if unasked := admin("cluster", "open"); unasked.code != 2 || !strings.Contains(unasked.stderr, "--yes") {
		t.Errorf("without --yes: %+v", unasked)
	}
	wantText(t, admin("cluster", "open", "--yes", "-o", "json").succeeds(), `"opened": true`)
	n.awaitReadyz(http.StatusOK)
	n.cli("token", "create", "stranger", "--role", "admin").succeeds()
	c.nodes[0].cli("next", "orders").fails("a token is needed")
	wantText(t, admin("cluster", "open", "--yes", "-o", "json").succeeds(), `"opened": false`)
}
