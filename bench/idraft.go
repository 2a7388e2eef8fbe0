//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// A cluster is three idraft processes with default settings.
type cluster struct {
	nodes            []*process
	endpoints, redis []string
	leader           int
}

func (l *lab) build(ctx context.Context) error {
	if l.binary != "" {
		return nil
	}
	path := filepath.Join(l.dir, "idraft")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/idraft/idraft/cmd/idraft").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	l.binary = path
	return nil
}

func (l *lab) startIdraft(ctx context.Context) (*cluster, error) {
	if err := l.build(ctx); err != nil {
		return nil, err
	}
	h, err := l.newHome("")
	if err != nil {
		return nil, err
	}
	c := &cluster{}
	for _, name := range []string{"n1", "n2", "n3"} {
		a, err := l.addresses(4)
		if err != nil {
			return nil, err
		}
		p, err := l.start(h, nil, l.binary, "serve", "--name", name, "--data", name,
			"--listen", a[0], "--peer-listen", a[1], "--http-listen", a[2], "--redis-listen", a[3])
		if err != nil {
			return nil, err
		}
		if err := l.await(ctx, listening(a[0])); err != nil {
			return nil, err
		}
		c.nodes, c.endpoints, c.redis = append(c.nodes, p), append(c.endpoints, a[0]), append(c.redis, a[3])
	}
	if err := l.finish(ctx, h, l.binary, "cluster", "init", "--endpoints", strings.Join(c.endpoints, ",")); err != nil {
		return nil, err
	}
	return c, l.await(ctx, c.findLeader)
}

func (c *cluster) findLeader(ctx context.Context) error {
	conn, err := client.New(client.Config{Endpoints: c.endpoints})
	if err != nil {
		return err
	}
	defer conn.Close()
	status, err := idraftv1.NewAdminServiceClient(conn.Conn()).Status(ctx, &idraftv1.StatusRequest{})
	if err != nil {
		return err
	}
	c.leader = -1
	for _, m := range status.GetMembers() {
		if !m.GetReady() {
			return errors.New("a node is not ready")
		}
		if m.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_LEADER {
			c.leader = slices.Index(c.endpoints, m.GetMember().GetEndpoint())
		}
	}
	if c.leader < 0 {
		return errors.New("no node leads")
	}
	return nil
}

// sequence makes a sequence with a client of its own, which the caller closes.
func (c *cluster) sequence(ctx context.Context, mode ids.Mode) (*client.Client, *client.Sequence, error) {
	conn, err := client.New(client.Config{Endpoints: c.endpoints})
	if err != nil {
		return nil, nil, err
	}
	definition := ids.DefineCounter(mode.String())
	definition.Mode = mode
	if err := conn.Ensure(ctx, definition); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, conn.Sequence(definition.Name), nil
}

// through opens one sequence on the node at endpoint, by way of a front.
func through(ctx context.Context, endpoint, front, address string, mode ids.Mode) func() (bench.Target, error) {
	return func() (bench.Target, error) {
		return bench.Idraft(ctx, bench.Options{
			Client: client.Config{Endpoints: []string{endpoint}},
			Front:  front, FrontAddress: address, Mode: mode, Sequences: 1, Count: 1,
		})
	}
}

func measureIdraft(ctx context.Context, l *lab) error {
	c, err := l.startIdraft(ctx)
	if err != nil {
		return err
	}
	for _, m := range []struct {
		row       row
		front     string
		addresses []string
		mode      ids.Mode
	}{
		{uniqueClient, "client", make([]string, len(c.nodes)), ids.Unique},
		{uniqueUnary, "grpc", c.endpoints, ids.Unique},
		{orderedClient, "client", make([]string, len(c.nodes)), ids.Ordered},
		{gaplessClient, "client", make([]string, len(c.nodes)), ids.Gapless},
		{redisFront, "redis", c.redis, ids.Ordered},
	} {
		if err := l.await(ctx, c.findLeader); err != nil {
			return err
		}
		if err := l.record(ctx, m.row, through(ctx, c.endpoints[c.leader], m.front, m.addresses[c.leader], m.mode)); err != nil {
			return err
		}
	}
	return nil
}
