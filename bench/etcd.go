//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

// An etcdCluster is three etcd processes with default timers.
type etcdCluster struct {
	nodes  []*process
	conns  []*grpc.ClientConn
	leader int
}

// start leaves the cluster to be closed, even if it fails.
func (c *etcdCluster) start(ctx context.Context, l *lab) error {
	program, err := find("etcd")
	if err != nil {
		return err
	}
	h, err := l.newHome("")
	if err != nil {
		return err
	}
	a, err := l.addresses(6)
	if err != nil {
		return err
	}
	var members []string
	for i, peer := range a[3:] {
		members = append(members, fmt.Sprintf("n%d=http://%s", i, peer))
	}
	for i, address := range a[:3] {
		name, peer, _ := strings.Cut(members[i], "=")
		p, err := l.start(h, nil, program, "--name", name, "--data-dir", name,
			"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--initial-cluster", strings.Join(members, ","), "--logger", "zap", "--log-level", "error")
		if err != nil {
			return err
		}
		if err := l.await(ctx, listening(address)); err != nil {
			return err
		}
		// The windows are those of idraft's client.
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithNoProxy(), grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(4<<20))
		if err != nil {
			return err
		}
		c.nodes, c.conns = append(c.nodes, p), append(c.conns, conn)
	}
	return l.await(ctx, c.findLeader)
}

func (c *etcdCluster) findLeader(ctx context.Context) error {
	c.leader = -1
	for i, conn := range c.conns {
		leads, err := etcdLeads(ctx, conn)
		if err != nil {
			return err
		}
		if leads {
			c.leader = i
		}
	}
	if c.leader < 0 {
		return errors.New("no node leads")
	}
	return nil
}

func (c *etcdCluster) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}

func measureEtcd(ctx context.Context, l *lab) error {
	var c etcdCluster
	defer c.close()
	if err := c.start(ctx, l); err != nil {
		return err
	}
	return l.record(ctx, etcdPut, func() (bench.Target, error) {
		return shared(func(ctx context.Context) (ids.Range, error) {
			return one(etcdRevision(ctx, c.conns[c.leader]))
		}), l.await(ctx, c.findLeader)
	})
}
