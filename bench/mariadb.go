//go:build unix

package main

import (
	"context"
	"database/sql"

	_ "github.com/go-sql-driver/mysql" // registers the driver

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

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
	a, err := l.addresses(1)
	if err != nil {
		return "", err
	}
	// Without grant tables an empty folder will do, which saves installing them.
	if _, err := l.start(h, nil, program, "--no-defaults", "--datadir="+h.dir, "--socket=socket", "--pid-file=pid",
		"--bind-address=127.0.0.1", "--port="+port(a[0]), "--skip-grant-tables"); err != nil {
		return "", err
	}
	return a[0], l.await(ctx, listening(a[0]))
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
	// LAST_INSERT_ID returns the value with the update, so the lock spans no round trip.
	update, err := db.PrepareContext(ctx, "UPDATE bench.segment SET max_id = LAST_INSERT_ID(max_id + 1) WHERE tag = 'id'")
	if err != nil {
		return err
	}
	defer update.Close()
	return l.record(ctx, mariaSegment, func() (bench.Target, error) {
		return shared(func(context.Context) (ids.Range, error) {
			result, err := update.Exec()
			if err != nil {
				return ids.Range{}, err
			}
			return one(result.LastInsertId())
		}), nil
	})
}
