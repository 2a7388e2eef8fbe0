// Command invoices numbers invoices that PostgreSQL keeps, so that every number is
// accounted for. The recipe is in invoices.go, and docs/invoices.md explains it.
//
//	idraft sequence create invoices --mode gapless --ledger --scoped --reset yearly --format 'INV-{yyyy}-{n:6}'
//	export DATABASE_URL=postgres://localhost/shop IDRAFT_ENDPOINTS=127.0.0.1:7400
//	psql "$DATABASE_URL" -f schema.sql
//	go run . issue acme 'Jane Doe'
//
// IDRAFT_TOKEN holds the application's token, if the cluster requires one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idraft/idraft/client"
)

const usage = "usage: invoices issue TENANT CUSTOMER | abandon ID REASON | sweep"

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	database, endpoints := os.Getenv("DATABASE_URL"), os.Getenv("IDRAFT_ENDPOINTS")
	if database == "" || endpoints == "" {
		return errors.New("set DATABASE_URL and IDRAFT_ENDPOINTS\n" + usage)
	}
	db, err := pgxpool.New(ctx, database)
	if err != nil {
		return err
	}
	defer db.Close()
	idraft, err := client.New(client.Config{Endpoints: strings.Split(endpoints, ","), Token: os.Getenv("IDRAFT_TOKEN")})
	if err != nil {
		return err
	}
	defer idraft.Close()
	b := books{db: db, numbers: idraft.Sequence("invoices")}

	switch {
	case len(args) == 3 && args[0] == "issue":
		return issue(ctx, b, args[1], args[2])
	case len(args) == 3 && args[0] == "abandon":
		number, err := b.abandon(ctx, args[1], args[2])
		if err == nil {
			fmt.Println(number, "is void")
		}
		return err
	case len(args) == 1 && args[0] == "sweep":
		return b.sweep(ctx)
	}
	return errors.New(usage)
}

// issue prints the ID and the number of a new invoice.
func issue(ctx context.Context, b books, tenant, customer string) error {
	var id string
	err := pgx.BeginFunc(ctx, b.db, func(tx pgx.Tx) (err error) {
		// The rest of the sale belongs in this transaction too.
		id, err = draft(ctx, tx, tenant, customer)
		return err
	})
	if err != nil {
		return err
	}
	number, err := b.finish(ctx, id)
	if err == nil {
		fmt.Println(id, number)
	}
	return err
}
