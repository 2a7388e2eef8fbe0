package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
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

const adminToken = "the-admin-token-of-this-test"

// newYear is the midnight that a simulated cluster reaches within half a minute.
var newYear = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// clock runs at an offset from virtual time.
type clock struct{ offset atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.offset.Load())) }
func (c *clock) step(d time.Duration) { c.offset.Add(int64(d)) }

// simulated is a real node in virtual time.
type simulated struct {
	testcluster.Cluster
	t     *testing.T
	clock clock
	// replyDelay holds up what the clients receive.
	replyDelay atomic.Int64
}

// simulate runs a test against a node with these sequences, and fails it if a client has raised the alarm.
func simulate(t *testing.T, test func(*testing.T, *simulated), sequences ...ids.Definition) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := &simulated{t: t}
		c.clock.step(-30 * time.Second)
		c.Cluster = testcluster.Simulate(t, 1, node.Config{AdminToken: adminToken, Now: c.clock.now}, sequences...)
		test(t, c)
		status, err := c.Admin.Status(t.Context(), new(idraftv1.StatusRequest))
		must.Succeed(t, err)
		if status.GetAlarm() != nil {
			t.Errorf("a false alarm: %v", status.GetAlarm())
		}
	})
}

// connect returns a buffering client on the host "client", whose clock is that much ahead of the cluster's.
func (c *simulated) connect(ahead time.Duration) (*client.Client, *clock) {
	own, host := new(clock), c.Network.Start("client")
	own.step(time.Duration(c.clock.offset.Load()) + ahead)
	made, err := client.New(client.Config{
		Endpoints: []string{c.Nodes[0].Endpoint()}, Token: adminToken, Now: own.now,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := host.Dial(ctx, network, address)
			return slowConn{conn, &c.replyDelay}, err
		},
	})
	must.Succeed(c.t, err)
	c.t.Cleanup(func() { must.Succeed(c.t, made.Close()) })
	return made, own
}

// sleepUntil waits until the cluster's clock reads newYear plus d.
func (c *simulated) sleepUntil(d time.Duration) { time.Sleep(newYear.Add(d).Sub(c.clock.now())) }

type slowConn struct {
	net.Conn
	delay *atomic.Int64
}

func (c slowConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	time.Sleep(time.Duration(c.delay.Swap(0)))
	return n, err
}

func define(name string, edit func(*ids.Definition)) ids.Definition {
	d := ids.DefineCounter(name)
	edit(&d)
	return d
}

func wantText(t *testing.T, s *client.Sequence, want string) {
	t.Helper()
	if got, err := s.NextText(t.Context()); got != want {
		t.Fatalf("got %q, %v, want %q", got, err, want)
	}
}

func wantID(t *testing.T, s *client.Sequence, want int64) {
	t.Helper()
	if got, err := s.Next(t.Context()); got != want {
		t.Fatalf("got %d, %v, want %d", got, err, want)
	}
}

func wantRefusal(t *testing.T, err, reason error, text string) {
	t.Helper()
	if !errors.Is(err, reason) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q with %q", err, reason, text)
	}
}
