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
	if err := l.recordSeparateIdraft(ctx, orderedApart, ids.Ordered); err != nil {
		return err
	}
	if err := l.recordSeparateIdraft(ctx, gaplessApart, ids.Gapless); err != nil {
		return err
	}
	var c etcdCluster
	defer c.close()
	if err := c.start(ctx, l, 0); err != nil {
		return err
	}
	return l.record(ctx, etcdApart, separateCalls(ctx, func() (bench.Call, io.Closer, error) {
		conn, err := dialEtcd(c.endpoints[c.leader])
		return func(ctx context.Context) (ids.Range, error) { return single(etcdRevision(ctx, conn)) }, conn, err
	}))
}

func (l *lab) recordSeparateIdraft(ctx context.Context, r row, mode ids.Mode) error {
	defer l.stopAll()
	c, err := l.startIdraft(ctx, 0)
	if err != nil {
		return err
	}
	creator, _, err := c.sequence(ctx, mode)
	if err != nil {
		return err
	}
	defer creator.Close()
	return l.record(ctx, r, separateCalls(ctx, func() (bench.Call, io.Closer, error) {
		conn, err := client.New(client.Config{Endpoints: []string{c.endpoints[c.leader]}})
		if err != nil {
			return nil, nil, err
		}
		own := conn.Sequence(mode.String())
		return func(ctx context.Context) (ids.Range, error) { return single(own.Next(ctx)) }, conn, nil
	}))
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
