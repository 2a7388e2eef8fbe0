//go:build unix

package main

import (
	"context"

	"github.com/idraft/idraft/internal/bench"
)

func measureRedis(ctx context.Context, l *lab) error {
	program, err := find("redis-server")
	if err != nil {
		return err
	}
	a, err := l.addresses(1)
	if err != nil {
		return err
	}
	if _, err := l.start(home{dir: l.dir}, nil, program, "--bind", "127.0.0.1", "--port", port(a[0]), "--save", "", "--appendonly", "no"); err != nil {
		return err
	}
	if err := l.await(ctx, listening(a[0])); err != nil {
		return err
	}
	return l.record(ctx, redisIncr, func() (bench.Target, error) { return bench.Redis(a[0], "", "id"), nil })
}
