//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"runtime"

	"github.com/idraft/idraft/ids"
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
	if err := l.record(ctx, redisIncr, func() (bench.Target, error) { return bench.Redis(a[0], "", "id"), nil }); err != nil {
		return err
	}
	return l.record(ctx, redisBatched, func() (bench.Target, error) { return batchedRedis(a[0]) })
}

// batchedRedis does for Redis what idraft's Go client does: the callers that are
// waiting share one INCRBY on one connection.
func batchedRedis(address string) (bench.Target, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return bench.Target{}, err
	}
	type answer struct {
		id  int64
		err error
	}
	waiting := make(chan chan answer, manyCallers)
	go func() {
		defer conn.Close()
		in := bufio.NewReader(conn)
		var batch []chan answer
		for first := range waiting {
			for batch = append(batch[:0], first); len(waiting) > 0; {
				batch = append(batch, <-waiting)
			}
			var last int64
			_, err := fmt.Fprintf(conn, "INCRBY batched %d\r\n", len(batch))
			if err == nil {
				_, err = fmt.Fscanf(in, ":%d\n", &last)
			}
			for i, caller := range batch {
				caller <- answer{last - int64(len(batch)-1-i), err}
			}
			runtime.Gosched() // as in the Go client
		}
	}()
	return bench.Target{Close: func() { close(waiting) }, Open: func(int) (bench.Call, error) {
		answered := make(chan answer, 1)
		return func(context.Context) (ids.Range, error) {
			waiting <- answered
			a := <-answered
			return ids.Range{First: a.id, Count: 1, Increment: 1}, a.err
		}, nil
	}}, nil
}
