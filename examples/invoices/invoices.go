package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// books keeps invoices in PostgreSQL, and numbers them from idraft. No transaction spans
// both. Instead the table always says what is left to do, and every step can be repeated.
type books struct {
	db      *pgxpool.Pool
	numbers *client.Sequence
}

// draft adds an invoice without a number, as part of the caller's transaction. If that
// rolls back, idraft has heard nothing of it.
func draft(ctx context.Context, tx pgx.Tx, tenant, customer string) (id string, err error) {
	// An invoice whose text idraft refuses could never be finished.
	scoped := ids.Definition{Name: "invoices", Scoped: true}
	if err := errors.Join(scoped.CheckChoice(tenant, 0), ids.CheckNote(customer)); err != nil {
		return "", err
	}
	err = tx.QueryRow(ctx, `INSERT INTO invoices (tenant, customer) VALUES ($1, $2) RETURNING id`, tenant, customer).Scan(&id)
	return id, err
}

// finish numbers a committed draft, and voids the number if the invoice is abandoned.
// After an error or a crash, call it again.
func (b books) finish(ctx context.Context, id string) (number string, err error) {
	var tenant, customer, voidReason string
	var date time.Time
	err = b.db.QueryRow(ctx, `SELECT tenant, customer, date, coalesce(number, ''), coalesce(void_reason, '')
		FROM invoices WHERE id = $1`, id).Scan(&tenant, &customer, &date, &number, &voidReason)
	if err != nil {
		return "", fmt.Errorf("read invoice %s: %w", id, err)
	}
	series := b.numbers.Scope(tenant).On(ids.DateOf(date))

	if number == "" {
		// The same key gets the same number, however often it is asked for.
		issued, err := series.Issue(ctx, client.Request{Key: id, Note: customer})
		if errors.Is(err, ids.ErrConflict) {
			return b.storeVoid(ctx, series, id, err)
		}
		if err != nil {
			return "", fmt.Errorf("number invoice %s: %w", id, err)
		}
		number = issued.Texts[0]
		if _, err := b.db.Exec(ctx, `UPDATE invoices SET number = $2 WHERE id = $1`, id, number); err != nil {
			return "", fmt.Errorf("store the number of invoice %s: %w", id, err)
		}
	}

	if voidReason != "" {
		if _, err := series.Void(ctx, number, voidReason); err != nil {
			return "", fmt.Errorf("void invoice %s: %w", id, err)
		}
		if _, err := b.db.Exec(ctx, `UPDATE invoices SET voided = true WHERE id = $1`, id); err != nil {
			return "", fmt.Errorf("store that invoice %s is void: %w", id, err)
		}
	}
	return number, nil
}

// storeVoid finishes a draft whose key is refused because someone else, such as an operator,
// has voided its number.
func (b books) storeVoid(ctx context.Context, series *client.Sequence, id string, refusal error) (number string, err error) {
	rows, err := series.LedgerByKey(ctx, id)
	if err != nil || rows[0].Void == nil {
		return "", fmt.Errorf("number invoice %s: %w", id, errors.Join(refusal, err))
	}
	_, err = b.db.Exec(ctx, `UPDATE invoices SET number = $2, void_reason = $3, voided = true WHERE id = $1`, id, rows[0].ID, rows[0].Void.Reason)
	if err != nil {
		return "", fmt.Errorf("store that invoice %s is void: %w", id, err)
	}
	return rows[0].ID, nil
}

// abandon gives an invoice up, and returns its void number. Even a draft is numbered first:
// a request for its number may still be on its way, so deleting it could leave a number
// that nothing explains.
func (b books) abandon(ctx context.Context, id, reason string) (number string, err error) {
	if err := ids.CheckReason(reason); err != nil {
		return "", err
	}
	if _, err := b.db.Exec(ctx, `UPDATE invoices SET void_reason = $2 WHERE id = $1 AND void_reason IS NULL`, id, reason); err != nil {
		return "", fmt.Errorf("abandon invoice %s: %w", id, err)
	}
	return b.finish(ctx, id)
}

// sweep finishes whatever errors and crashes have left. Run it at startup and on a timer.
func (b books) sweep(ctx context.Context) error {
	rows, _ := b.db.Query(ctx, `SELECT id FROM invoices
		WHERE number IS NULL OR void_reason IS NOT NULL AND NOT voided ORDER BY date`)
	unfinished, err := pgx.CollectRows(rows, pgx.RowTo[string]) // reports an error of the query too
	for _, id := range unfinished {
		_, failed := b.finish(ctx, id)
		err = errors.Join(err, failed)
	}
	return err
}
