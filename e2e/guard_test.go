package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// startGuardedCluster returns a cluster that was restored from a backup that has the
// counter "known" and the deleted counter "gone". Each node speaks Redis on its first spare
// address, and lets INCR create a sequence.
func startGuardedCluster(t *testing.T, size int) *cluster {
	t.Helper()
	old := startCluster(t, 1)
	old.create("known", ids.Ordered)
	old.create("gone", ids.Ordered)
	old.cli("sequence", "delete", "gone", "--yes").succeeds()
	backup := old.saveBackup()
	old.nodes[0].wipe()

	c := newCluster(t, size, "--redis-create", "--leaf-snowflake", "orders")
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--redis-listen", n.spare[0])
	}
	each(c.nodes, (*node).start)
	c.cli("snapshot", "restore", backup, "--skip", "100").succeeds()
	return c
}

// wantSequences fails unless the cluster has exactly the named sequences, in that order.
func (c *cluster) wantSequences(names ...string) {
	c.t.Helper()
	reply, err := c.leader().admin().ListSequences(callContext(c.t), new(idraftv1.ListSequencesRequest))
	must.Succeed(c.t, err)
	var got []string
	for _, s := range reply.GetSequences() {
		got = append(got, s.GetDefinition().GetName())
	}
	if strings.Join(got, " ") != strings.Join(names, " ") {
		c.t.Fatalf("the cluster has the sequences %q, want %q", got, names)
	}
}

// sendRedis runs a command whose reply is an integer or an error.
func sendRedis(t *testing.T, address, command string) (int64, error) {
	t.Helper()
	c := redisclient.Client{Address: address}
	defer c.Close()
	return c.Do(callContext(t), redisclient.Command(strings.Fields(command)...))
}

func wantRedisRefusal(t *testing.T, address, command, cause string) {
	t.Helper()
	got, err := sendRedis(t, address, command)
	if reply, refused := errors.AsType[redisclient.ErrorReply](err); !refused || !strings.Contains(string(reply), cause) {
		t.Errorf("%s at %s gave %d, %v; want a refusal with %q", command, address, got, err, cause)
	}
}

// startCreatingAgent returns the Redis address of an agent that lets INCR create a sequence.
func startCreatingAgent(t *testing.T, c *cluster, program string) string {
	t.Helper()
	addresses := reserveAddresses(t, 2)
	cmd := idraft(context.Background(), "agent", "--endpoints", strings.Join(c.endpoints(), ","),
		"--redis-create", "--redis-listen", addresses[0], "--http-listen", addresses[1])
	cmd.Path = program
	startInBackground(t, cmd)
	must.Eventually(t, "the agent", func() error {
		_, err := sendRedis(t, addresses[0], "EXISTS known")
		return err
	})
	return addresses[0]
}

// everyKind returns a definition of "orders" for each kind and mode.
func everyKind(t *testing.T) []ids.Definition {
	t.Helper()
	twitter, err := ids.NewLayout("twitter", 0, time.Time{})
	must.Succeed(t, err)
	all := []ids.Definition{ids.DefineScrambledBits("orders", 32), ids.DefineSnowflake("orders", twitter), ids.DefineUUID("orders", 7)}
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		counter := ids.DefineCounter("orders")
		counter.Mode, counter.Start = mode, 1000
		all = append(all, counter)
	}
	return all
}

func TestNoApplicationCreatesASequenceUnderTheGuard(t *testing.T) {
	t.Parallel()
	c := startGuardedCluster(t, 3)
	follower := c.followers()[0]

	for _, address := range []string{c.leader().spare[0], follower.spare[0], startCreatingAgent(t, c, binary())} {
		for command, cause := range map[string]string{
			"SETNX orders 1000": "lift-guard", "SET orders 1000": "lift-guard", "SET orders 1000 NX": "lift-guard",
			"SET orders 0 KEEPTTL": "lift-guard", "INCR orders": "lift-guard", "INCRBY orders 5": "lift-guard",
			"GETSET orders 1000": "GETSET", "MSET orders 1000": "MSET", "MSETNX orders 1000": "MSETNX", "SETEX orders 9 1000": "SETEX",
		} {
			wantRedisRefusal(t, address, command, cause)
		}
		// The guard does not concern what the backup knew.
		if got, err := sendRedis(t, address, "SETNX known 1000"); got != 0 || err != nil {
			t.Errorf("SETNX of a known counter gave %d, %v", got, err)
		}
	}
	for _, path := range []string{"/api/segment/get/orders", "/api/snowflake/get/orders", "/v1/sequences/orders"} {
		if code, body := follower.get(path); code == http.StatusOK {
			t.Errorf("%s gave %s", path, body)
		}
	}
	for _, path := range []string{"/tinyid/id/nextId", "/tinyid/id/nextSegmentId"} {
		_, body := follower.get(path + "?bizType=orders")
		wantText(t, body, `"data":null`)
	}
	app := c.client(client.Config{})
	for _, definition := range everyKind(t) {
		if err := app.Ensure(t.Context(), definition); !errors.Is(err, ids.ErrConflict) {
			t.Errorf("Ensure of a %v %v sequence gave %v", definition.Mode, definition.Kind, err)
		}
	}
	c.wantSequences("known")

	// A deleted counter has its mark, and so may be revived.
	if got, err := sendRedis(t, follower.spare[0], "INCR gone"); got != 101 || err != nil {
		t.Errorf("INCR of a deleted counter gave %d, %v", got, err)
	}
	c.cli("snapshot", "lift-guard").succeeds()
	if got, err := sendRedis(t, follower.spare[0], "SETNX orders 1000"); got != 1 || err != nil {
		t.Errorf("without the guard, SETNX gave %d, %v", got, err)
	}
	c.cli("next", "orders").prints("1001")
}

func TestAnAdminCreatesUnderTheGuardOnlyWhatCanAvoidItsOldIDs(t *testing.T) {
	t.Parallel()
	c := startGuardedCluster(t, 1)
	dump := filepath.Join(c.dir, "leaf.csv")
	must.Succeed(t, os.WriteFile(dump, []byte("biz_tag,max_id,step\nimported,1000,10\n"), 0o600))

	for _, mode := range []string{"unique", "ordered", "gapless"} {
		c.cli("sequence", "create", "orders", "--mode", mode).fails("--start", "lift-guard")
	}
	c.cli("sequence", "create", "orders", "--scramble-bits", "32").fails("cannot avoid", "lift-guard")
	c.cli("sequence", "create", "orders", "--start", "5000", "--if-missing").fails("automatically", "lift-guard")
	c.cli("sequence", "create", "orders", "--uuid", "v7", "--if-missing").fails("automatically", "lift-guard")
	c.cli("sequence", "advance", "orders", "--to", "5000").fails("does not exist")
	c.cli("sequence", "update", "orders", "--max", "5000").fails("does not exist")
	c.cli("import", dump, "--skip", "500").fails("restored or resumed", "--force")
	c.cli("bench", "--duration", "1s").fails("restored or resumed")
	c.wantSequences("known")

	c.cli("sequence", "create", "orders", "--start", "5000").succeeds()
	c.cli("sequence", "create", "events", "--snowflake", "twitter").succeeds()
	c.cli("sequence", "create", "sessions", "--uuid", "v7").succeeds()
	c.cli("import", dump, "--from", "leaf", "--skip", "500", "--force").succeeds()
	c.cli("next", "orders").prints("5000")
	c.cli("next", "imported").prints("1500")
}
