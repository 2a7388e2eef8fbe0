//go:build unix

package main

import (
	"context"
	"database/sql"
	"encoding/binary"
	"path/filepath"
	"syscall"

	_ "github.com/go-sql-driver/mysql" // registers the driver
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
	if err := l.runToEnd(ctx, h, filepath.Join(filepath.Dir(program), "initdb"), "-D", "data", "-U", "bench", "-A", "trust", "--no-sync"); err != nil {
		return "", err
	}
	a, err := l.reserve(1)
	if err != nil {
		return "", err
	}
	p, err := l.start(h, nil, program, "-D", "data", "-h", "127.0.0.1", "-p", port(a[0]), "-k", "", "-N", "200")
	if err != nil {
		return "", err
	}
	p.stopSignal = syscall.SIGQUIT // a kill would leave its children and its shared memory
	return "postgres://bench@" + a[0] + "/postgres?sslmode=disable", nil
}

func measurePostgres(ctx context.Context, l *lab) error {
	url, err := l.startPostgres(ctx)
	if err != nil {
		return err
	}
	if err := l.awaitReady(ctx, func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		return conn.Exec(ctx, "CREATE SEQUENCE IF NOT EXISTS id").Close()
	}); err != nil {
		return err
	}
	return l.recordUpTo(ctx, manyCallers, source{postgresNext, func() (bench.Target, error) {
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
	}})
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
		return single(id, err)
	}
}

// startMariaDB returns the address of a new server, which syncs every commit.
func (l *lab) startMariaDB(ctx context.Context) (string, error) {
	program, err := find("mariadbd", "/usr/sbin")
	if err != nil {
		return "", err
	}
	h, err := l.newHome("mysql")
	if err != nil {
		return "", err
	}
	a, err := l.reserve(1)
	if err != nil {
		return "", err
	}
	// Without grant tables an empty folder will do, which saves installing them.
	if _, err := l.start(h, nil, program, "--no-defaults", "--datadir="+h.dir, "--socket=socket", "--pid-file=pid",
		"--bind-address=127.0.0.1", "--port="+port(a[0]), "--skip-grant-tables"); err != nil {
		return "", err
	}
	return a[0], l.awaitReady(ctx, listening(a[0]))
}

func measureMariaDB(ctx context.Context, l *lab) error {
	address, err := l.startMariaDB(ctx)
	if err != nil {
		return err
	}
	db, err := sql.Open("mysql", "root@tcp("+address+")/")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxIdleConns(manyCallers)
	for _, statement := range []string{
		"CREATE DATABASE bench",
		"CREATE TABLE bench.segment (tag VARCHAR(128) PRIMARY KEY, max_id BIGINT NOT NULL) ENGINE=InnoDB",
		"INSERT INTO bench.segment VALUES ('id', 0)",
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	// LAST_INSERT_ID returns the value with the update, so the row lock is not held across a round trip.
	update, err := db.PrepareContext(ctx, "UPDATE bench.segment SET max_id = LAST_INSERT_ID(max_id + 1) WHERE tag = 'id'")
	if err != nil {
		return err
	}
	defer update.Close()
	return l.recordUpTo(ctx, manyCallers, source{mariaSegment, func() (bench.Target, error) {
		return sharedCall(func(context.Context) (ids.Range, error) {
			result, err := update.Exec()
			if err != nil {
				return ids.Range{}, err
			}
			return single(result.LastInsertId())
		}), nil
	}})
}
