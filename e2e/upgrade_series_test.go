package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestUpgradeHalfDoneRefusesFeaturesByName(t *testing.T) {
	t.Parallel()
	c := buildRelease(t, releases(t)[0]).startCluster(t)
	upgraded := c.nodes[1:]
	c.create("plain", ids.Ordered)
	for _, n := range upgraded {
		n.rollTo(binary())
	}
	features := []struct {
		name, flags string
		definition  *idraftv1.Definition
		// option is a parameter of a request for IDs.
		option string
	}{
		{"series", "--reset daily", &idraftv1.Definition{Reset_: idraftv1.Reset_RESET_DAILY}, "date=2027-03-01"},
		{"series", "--scoped", &idraftv1.Definition{Scoped: new(true)}, "scope=acme"},
		{"format", "--format A{n}", &idraftv1.Definition{Format: new("A{n}")}, ""},
		{"ledger", "--mode gapless --ledger", &idraftv1.Definition{Mode: idraftv1.Mode_MODE_GAPLESS, Ledger: new(true)}, "note=paid"},
		{"shards", "--shards 16", &idraftv1.Definition{Shards: new(int64(16))}, "shard_key=3"},
	}
	const behind = " needs command version 2, which has not yet been seen on n1"

	for _, leader := range c.nodes[:2] {
		c.cli("member", "transfer-leader", leader.name).succeeds()
		for _, n := range c.nodes {
			for _, f := range features {
				n.cli(append([]string{"sequence", "create", "new"}, strings.Fields(f.flags)...)...).fails(`"` + f.name + `"` + behind)
				// The first release drops what it does not know. So where it both takes a call and
				// leads, only the caller can check, as the command line has just done.
				if f.definition.Name = "new"; n.program == binary() || leader.program == binary() {
					wantStatus(t, definitionCalls["create"](n, f.definition), codes.FailedPrecondition, `"`+f.name+`"`+behind)
				}
				if f.option != "" && n.program == binary() {
					n.refusesNext("plain", f.option, http.StatusConflict, `\"`+f.name+`\"`+behind)
				}
			}
			n.cli("sequence", "update", "plain", "--max-series", "5").fails(`"series"` + behind)
			n.cli("sequence", "advance", "plain", "--scope", "acme", "--to", "1000").fails(`"series"` + behind)
			n.cli("next", "plain", "--scope", "acme").fails("is not scoped")
			n.cli("next", "plain", "--date", "2027-03-01").fails("does not reset")
			n.cli("next", "plain", "--note", "paid").fails("keeps no ledger")
			n.cli("next", "plain", "--shard-key", "3").fails("has no shards")
			n.cli("ledger", "list", "plain").fails(`"ledger"`, "upgrade")
			n.cli("ledger", "void", "plain", "1", "--reason", "cancelled").fails(`"ledger"`, "upgrade")
		}
	}
	c.wantSequences("plain")
	c.wantCommandVersion(1)
	c.cli("next", "plain").prints("1")

	// A request without options is served under either leader.
	for _, leader := range c.nodes[:2] {
		c.cli("member", "transfer-leader", leader.name).succeeds()
		if status, body := upgraded[1].postNext("plain", ""); status != http.StatusOK {
			t.Errorf("under %s a plain request got %d %s", leader.name, status, body)
		}
	}

	c.nodes[0].rollTo(binary())
	for i, f := range features {
		f.definition.Name = fmt.Sprint(f.name, i)
		must.Eventually(t, f.name+" to be accepted", func() error { return definitionCalls["create"](c.nodes[0], f.definition) })
	}
	c.wantCommandVersion(2)
}

func TestUpgradeGivesOldClientsNoBareNumbers(t *testing.T) {
	t.Parallel()
	old := buildRelease(t, releases(t)[0])
	c := startCluster(t, 1)
	c.cli("sequence", "create", "events", "--snowflake", "twitter").succeeds()
	c.create("plain", ids.Unique)
	agent := old.startAgent(c)

	// The same calls succeed on a plain sequence, so a refusal below is that of the feature.
	old.cli(c, "next", "plain").prints("1")
	if out, err := old.takeOne(c, "plain"); err != nil {
		t.Fatalf("the released client failed: %v\n%s", err, out)
	}
	_, err := sendRedis(t, agent.redis, "INCR plain")
	must.Succeed(t, err)

	const series, finishing = "use a client that knows series", "use a client that knows"
	for _, s := range []struct{ name, create, cause, next, first string }{
		{"daily", "--reset daily", series, "", "1"},
		{"scoped", "--scoped --mode ordered", series, "--scope a", "1"},
		{"invoices", "--scoped --mode gapless --ledger", series, "--scope a", "1"},
		{"text", "--format A-{n}", finishing, "", "A-1"},
		{"digits", "--format 7{n:3}", finishing, "", "7001"},
		{"keyed", "--format A-{n} --mode gapless", finishing, "", "A-1"},
		{"codes", "--format {n:base32} --scramble-bits 30", finishing, "", ""},
		{"sharded", "--shards 16", finishing, "--shard-key 0", "16"},
	} {
		c.cli(strings.Fields("sequence create " + s.name + " " + s.create)...).succeeds()
		old.cli(c, "next", s.name).fails(s.cause)
		if out, err := old.takeOne(c, s.name); err == nil || !strings.Contains(out, s.cause) {
			t.Errorf("%s: the released client gave %q, %v", s.name, out, err)
		}
		if s.name != "codes" {
			old.cli(c, "range", s.name, "5").fails(s.cause)
		}
		if strings.Contains(s.create, "gapless") {
			c.cli(strings.Fields("next " + s.name + " --key k " + s.next)...).prints(s.first)
			old.cli(c, "lookup", s.name, "k").fails(s.cause)
			old.cli(c, "next", s.name, "--key", "k").fails(s.cause)
			continue
		}
		wantRedisRefusal(t, agent.redis, "INCR "+s.name, s.cause)
		for _, path := range []string{"/v1/sequences/%s/next", "/api/segment/get/%s", "/tinyid/id/nextId?bizType=%s"} {
			_, body := sendHTTP(t, http.MethodPost, agent.http, fmt.Sprintf(path, s.name))
			wantText(t, s.name+" "+path+": "+body, s.cause)
		}
		if s.first != "" {
			c.cli(strings.Fields("next " + s.name + " " + s.next)...).prints(s.first)
		}
	}
	old.cli(c, "sequence", "advance", "daily", "--to", "100").fails("series")

	// For an ordered sequence the old agent calls Next, whose IDs the leader has finished.
	c.create("ordered", ids.Ordered, "--format", "7{n:3}")
	if _, body := sendHTTP(t, http.MethodGet, agent.http, "/api/segment/get/ordered"); body != "7001" {
		t.Errorf("Leaf's route of the old agent gave %q, want 7001", body)
	}
	wantRedisRefusal(t, agent.redis, "INCR ordered", finishing)
}

// takeOne has the release's Go client take one ID, and returns all that it printed.
func (r release) takeOne(c *cluster, sequence string) (string, error) {
	var out strings.Builder
	cmd := exec.CommandContext(callContext(c.t), r.client, append([]string{sequence}, c.endpoints()...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("\n"), &out, &out
	err := process.Run(cmd)
	return out.String(), err
}

// agentAddresses are where an agent listens.
type agentAddresses struct{ redis, http string }

func (r release) startAgent(c *cluster) agentAddresses {
	c.t.Helper()
	reserved := reserveAddresses(c.t, 2)
	a := agentAddresses{reserved[0], reserved[1]}
	cmd := idraft(context.Background(), "agent", "--endpoints", strings.Join(c.endpoints(), ","), "--redis-listen", a.redis, "--http-listen", a.http)
	cmd.Path = r.idraft
	startInBackground(c.t, cmd)
	must.Eventually(c.t, "the agent", func() error {
		conn, err := net.Dial("tcp", a.redis)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return a
}
