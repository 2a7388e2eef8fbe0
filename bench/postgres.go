//go:build unix

package main

import (
	"context"
	"encoding/binary"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

// startPostgres returns the URL of a new server.
func (l *lab) startPostgres(ctx context.Context) (string, error) {
	program, err := find("postgres", "/usr/lib/postgresql/*/bin")
	if err != nil {
		return "", err
	}
	h, err := l.newHome("postgres")
	if err != nil {
		return "", err
	}
	if err := l.finish(ctx, h, filepath.Join(filepath.Dir(program), "initdb"), "-D", "data", "-U", "bench", "-A", "trust", "--no-sync"); err != nil {
		return "", err
	}
	a, err := l.addresses(1)
	if err != nil {
		return "", err
	}
	p, err := l.start(h, nil, program, "-D", "data", "-h", "127.0.0.1", "-p", port(a[0]), "-k", "", "-N", "200")
	if err != nil {
		return "", err
	}
	p.quit = syscall.SIGQUIT // a kill would leave its children and its shared memory
	return "postgres://bench@" + a[0] + "/postgres?sslmode=disable", nil
}

func measurePostgres(ctx context.Context, l *lab) error {
	url, err := l.startPostgres(ctx)
	if err != nil {
		return err
	}
	if err := l.await(ctx, func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		return conn.Exec(ctx, "CREATE SEQUENCE IF NOT EXISTS id").Close()
	}); err != nil {
		return err
	}
	return l.record(ctx, postgresNext, func() (bench.Target, error) {
		conns := make(chan *pgconn.PgConn, manyCallers)
		return bench.Target{
			Open: func(int) (bench.Call, error) {
				conn, err := pgconn.Connect(ctx, url)
				if err != nil {
					return nil, err
				}
				conns <- conn
				_, err = conn.Prepare(ctx, "next", "SELECT nextval('id')", nil)
				return nextval(conn), err
			},
			Close: func() {
				for len(conns) > 0 {
					(<-conns).Close(ctx)
				}
			},
		}, nil
	})
}

func nextval(conn *pgconn.PgConn) bench.Call {
	inBinary := []int16{1}
	return func(context.Context) (ids.Range, error) {
		// Watching a context would cost the driver time on every call.
		result := conn.ExecPrepared(context.Background(), "next", nil, nil, inBinary)
		var id int64
		for result.NextRow() {
			id = int64(binary.BigEndian.Uint64(result.Values()[0]))
		}
		_, err := result.Close()
		return one(id, err)
	}
}
