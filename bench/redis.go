//go:build unix

package main

import (
	"context"
	"runtime"
	"slices"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/redisclient"
)

func measureRedis(ctx context.Context, l *lab) error {
	c, err := l.startIdraft(ctx, 0)
	if err != nil {
		return err
	}
	front := source{redisFront, idraftTarget(ctx, c.endpoints[c.leader], "redis", c.redis[c.leader], ids.Ordered)}
	program, err := find("redis-server")
	if l.isMissing(err) {
		return l.recordBeside(ctx, c, front)
	}
	a, err := l.reserve(1)
	if err != nil {
		return err
	}
	if _, err := l.start(home{dir: l.dir}, nil, program, "--bind", "127.0.0.1", "--port", port(a[0]), "--save", "", "--appendonly", "no"); err != nil {
		return err
	}
	if err := l.awaitReady(ctx, listening(a[0])); err != nil {
		return err
	}
	return l.recordBeside(ctx, c, front,
		source{redisIncr, func() (bench.Target, error) { return bench.Redis(a[0], "", "id"), nil }},
		source{redisBatched, func() (bench.Target, error) { return batchedRedis(ctx, a[0], slices.Max(l.callers)), nil }})
}

// batchedRedis does for Redis what idraft's Go client does: the callers that are
// waiting share one INCRBY on one connection.
func batchedRedis(ctx context.Context, address string, callers int) bench.Target {
	conn := &redisclient.Client{Address: address, SharedContext: true}
	type answer struct {
		id  int64
		err error
	}
	waiting := make(chan chan answer, callers)
	go func() {
		defer conn.Close()
		var batch []chan answer
		for first := range waiting {
			for batch = append(batch[:0], first); len(waiting) > 0; {
				batch = append(batch, <-waiting)
			}
			last, err := conn.Do(ctx, redisclient.Command("INCRBY", "batched", strconv.Itoa(len(batch))))
			for i, caller := range batch {
				caller <- answer{last - int64(len(batch)-1-i), err}
			}
			runtime.Gosched() // as the Go client does, let the answered callers join the next batch
		}
	}()
	return bench.Target{Close: func() { close(waiting) }, Open: func(int) (bench.Call, error) {
		answered := make(chan answer, 1)
		return func(context.Context) (ids.Range, error) {
			waiting <- answered
			a := <-answered
			return single(a.id, a.err)
		}, nil
	}}
}
