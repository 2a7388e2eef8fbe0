//go:build unix

package main

import (
	"context"
	"io"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

// measureSeparate gives each caller a client and a connection of its own, as separate
// processes would have. No client can then batch its calls.
func measureSeparate(ctx context.Context, l *lab) error {
	ours := func(c *cluster) []source {
		return []source{{orderedApart, c.separateClients(ctx, ids.Ordered)}, {gaplessApart, c.separateClients(ctx, ids.Gapless)}}
	}
	return l.recordBesideEtcd(ctx, 0, ours, func(etcd *etcdCluster) source { return source{etcdApart, etcd.separateConns(ctx)} })
}

func (c *cluster) separateClients(ctx context.Context, mode ids.Mode) func() (bench.Target, error) {
	open := separateCalls(ctx, func() (bench.Call, io.Closer, error) {
		conn, err := client.New(client.Config{Endpoints: []string{c.endpoints[c.leader]}})
		if err != nil {
			return nil, nil, err
		}
		sequence := conn.Sequence(mode.String())
		return func(ctx context.Context) (ids.Range, error) { return single(sequence.Next(ctx)) }, conn, nil
	})
	return func() (bench.Target, error) {
		creator, _, err := c.sequence(ctx, mode)
		if err != nil {
			return bench.Target{}, err
		}
		defer creator.Close()
		return open()
	}
}

func (c *etcdCluster) separateConns(ctx context.Context) func() (bench.Target, error) {
	return separateCalls(ctx, func() (bench.Call, io.Closer, error) {
		conn, err := dialEtcd(c.endpoints[c.leader])
		return func(ctx context.Context) (ids.Range, error) { return single(etcdRevision(ctx, conn)) }, conn, err
	})
}

// separateCalls returns the opener of a target that connects once for each caller. The
// first call on a connection sets it up, and is not measured.
func separateCalls(ctx context.Context, connect func() (bench.Call, io.Closer, error)) func() (bench.Target, error) {
	return func() (bench.Target, error) {
		var conns []io.Closer
		return bench.Target{
			Open: func(int) (bench.Call, error) {
				call, conn, err := connect()
				if err != nil {
					return nil, err
				}
				conns = append(conns, conn)
				_, err = call(ctx)
				return call, err
			},
			Close: func() {
				for _, conn := range conns {
					conn.Close()
				}
			},
		}, nil
	}
}
