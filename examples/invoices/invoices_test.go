package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
)

// TestMain lets the test binary stand in for the program, when started by its name.
func TestMain(m *testing.M) {
	if os.Args[0] == "invoices" {
		main()
		return
	}
	m.Run()
}

// Each scenario has tenants of its own, and the audit at the end covers them all.
func TestEveryNumberIsAccountedFor(t *testing.T) {
	s := openShop(t)
	t.Run("a sale that rolls back takes no number", s.saleRollsBack)
	t.Run("a number whose storing rolls back comes again", s.storingRollsBack)
	t.Run("a crash between numbering and storing", s.crashBeforeStoring)
	t.Run("abandoned invoices are void", s.abandoned)
	t.Run("an operator voids a number that was not stored", s.voidedByOperator)
	t.Run("tenants at once", s.concurrentTenants)
	t.Run("the table and the ledger agree", s.audit)
}

func (s shop) saleRollsBack(t *testing.T) {
	s.rollBackSale(t, "rollback")
	_, number, _ := strings.Cut(output(t, s.program(t, "issue", "rollback", "Jane Doe")), " ")
	wantNumber(t, number, 1)
}

func (s shop) storingRollsBack(t *testing.T) {
	first := s.commitDraft(t, "retry")
	s.failing(t, "number IS NULL", func() error {
		_, err := s.finish(t.Context(), first)
		return err
	})
	wantNumber(t, s.mustFinish(t, s.commitDraft(t, "retry")), 2)
	wantNumber(t, s.mustFinish(t, first), 1)
}

func (s shop) crashBeforeStoring(t *testing.T) {
	ctx, id := t.Context(), s.commitDraft(t, "crash")
	// A lock on the draft stops the program once it has the number.
	lock, err := s.db.Begin(ctx)
	must.Succeed(t, err)
	defer func() { _ = lock.Rollback(ctx) }() // for a failure before the rollback below
	_, err = lock.Exec(ctx, `SELECT FROM invoices WHERE id = $1 FOR UPDATE`, id)
	must.Succeed(t, err)
	running, err := process.Start(s.program(t, "sweep"), process.Options{})
	must.Succeed(t, err)
	defer running.Kill()
	var backend int
	must.Eventually(t, "the program to wait for the lock", func() error {
		return s.db.QueryRow(ctx, `SELECT pid FROM pg_locks WHERE NOT granted`).Scan(&backend)
	})
	running.Kill()
	// The server would carry the statement out although its client has gone.
	_, err = s.db.Exec(ctx, `SELECT pg_terminate_backend($1)`, backend)
	must.Succeed(t, err)
	must.Eventually(t, "its statement to end", must.Hold(func() bool { return s.count(t, `pg_locks WHERE pid = $1`, backend) == 0 }))
	must.Succeed(t, lock.Rollback(ctx))

	taken, err := s.numbers.Scope("crash").LedgerByKey(ctx, id)
	must.Succeed(t, err)
	if s.count(t, `invoices WHERE id = $1 AND number IS NULL`, id) != 1 {
		t.Fatal("the number was stored before the crash")
	}
	wantNumber(t, s.mustFinish(t, s.commitDraft(t, "crash")), 2)
	output(t, s.program(t, "sweep"))
	if s.count(t, `invoices WHERE id = $1 AND number = $2`, id, taken[0].ID) != 1 {
		t.Errorf("the sweep did not store %s", taken[0].ID)
	}
}

func (s shop) abandoned(t *testing.T) {
	ctx := t.Context()
	numbered, unnumbered, interrupted := s.commitDraft(t, "void"), s.commitDraft(t, "void"), s.commitDraft(t, "void")
	s.mustFinish(t, numbered)
	for i, id := range []string{numbered, unnumbered} {
		wantNumber(t, strings.TrimSuffix(output(t, s.program(t, "abandon", id, "order cancelled")), " is void"), i+1)
	}
	s.failing(t, "NOT voided", func() error {
		_, err := s.abandon(ctx, interrupted, "entered twice")
		return err
	})
	must.Succeed(t, s.sweep(ctx))
	if n := s.count(t, `invoices WHERE tenant = 'void' AND voided`); n != 3 {
		t.Errorf("%d invoices are void, want 3", n)
	}
	wantNumber(t, s.mustFinish(t, s.commitDraft(t, "void")), 4)
}

func (s shop) voidedByOperator(t *testing.T) {
	id := s.commitDraft(t, "operator")
	s.failing(t, "number IS NULL", func() error { return s.sweep(t.Context()) })
	taken, err := s.numbers.Scope("operator").LedgerByKey(t.Context(), id)
	must.Succeed(t, err)
	s.admin("ledger", "void", "invoices", taken[0].ID, "--scope", "operator", "--reason", "no such invoice")
	wantNumber(t, s.mustFinish(t, id), 1)
}

func (s shop) concurrentTenants(t *testing.T) {
	const tenants, clerks, sales = 4, 3, 10
	ctx := t.Context()
	var working sync.WaitGroup
	for clerk := range tenants * clerks {
		tenant := fmt.Sprint("tenant-", clerk%tenants)
		s.rollBackSale(t, tenant)
		var drafts []string
		for range sales {
			drafts = append(drafts, s.commitDraft(t, tenant))
		}
		working.Go(func() {
			for i, id := range drafts {
				var err error
				if i%4 == 0 {
					_, err = s.abandon(ctx, id, "order cancelled")
				} else {
					_, err = s.finish(ctx, id)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	if err := s.sweep(ctx); err != nil {
		t.Error(err)
	}
	working.Wait()
	if n := s.count(t, `invoices WHERE tenant LIKE 'tenant-%' AND number IS NOT NULL`); n != tenants*clerks*sales {
		t.Errorf("%d invoices have a number, want %d", n, tenants*clerks*sales)
	}
}

// audit compares the table with the ledger as an auditor gets it, row for row.
func (s shop) audit(t *testing.T) {
	type row struct{ Scope, ID, Key, Note, State, Reason string }
	rows, _ := s.db.Query(t.Context(), `SELECT tenant, number, id::text, customer,
		CASE WHEN voided THEN 'void' ELSE 'issued' END, coalesce(void_reason, '') FROM invoices`)
	table, err := pgx.CollectRows(rows, pgx.RowToStructByPos[row])
	must.Succeed(t, err)
	var ledger struct{ Rows []row }
	must.Succeed(t, json.Unmarshal([]byte(s.admin("ledger", "list", "invoices", "-o", "json")), &ledger))

	if len(table) == 0 || len(table) != len(ledger.Rows) {
		t.Errorf("the table has %d invoices, and the ledger %d numbers", len(table), len(ledger.Rows))
	}
	issued := map[string]int{}
	for _, r := range ledger.Rows {
		issued[r.Scope]++
		wantNumber(t, r.ID, issued[r.Scope])
		if !slices.Contains(table, r) {
			t.Errorf("the table lacks %+v", r)
		}
	}
}

// shop is the example with its servers. The application's token may only allocate.
type shop struct {
	books
	environment []string
	admin       func(args ...string) string
}

func openShop(t *testing.T) shop {
	database := startPostgres(t)
	db, err := pgxpool.New(t.Context(), database)
	must.Succeed(t, err)
	t.Cleanup(db.Close)
	schema, err := os.ReadFile("schema.sql")
	must.Succeed(t, err)
	// All invoices get one date, so that a run across the new year stays in one series.
	_, err = db.Exec(t.Context(), string(schema)+`ALTER TABLE invoices ALTER date SET DEFAULT 'today'`)
	must.Succeed(t, err)

	endpoint, admin := startIdraft(t)
	admin("sequence", "create", "invoices", "--mode", "gapless", "--ledger", "--scoped", "--reset", "yearly", "--format", "INV-{yyyy}-{n:6}")
	token := admin("token", "create", "billing", "--role", "allocate", "--sequences", "invoices")
	idraft, err := client.New(client.Config{Endpoints: []string{endpoint}, Token: token, Timeout: must.Timeout})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, idraft.Close()) })
	return shop{
		books:       books{db: db, numbers: idraft.Sequence("invoices")},
		environment: []string{"DATABASE_URL=" + database, "IDRAFT_ENDPOINTS=" + endpoint, "IDRAFT_TOKEN=" + token},
		admin:       admin,
	}
}

// program returns a command that runs the example as a process.
func (s shop) program(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must.Succeed(t, err)
	cmd := exec.Command(self, args...)
	cmd.Args[0], cmd.Env = "invoices", s.environment
	return cmd
}

func (s shop) commitDraft(t *testing.T, tenant string) (id string) {
	t.Helper()
	must.Succeed(t, pgx.BeginFunc(t.Context(), s.db, func(tx pgx.Tx) (err error) {
		id, err = draft(t.Context(), tx, tenant, "Müller & Söhne")
		return err
	}))
	return id
}

func (s shop) rollBackSale(t *testing.T, tenant string) {
	t.Helper()
	tx, err := s.db.Begin(t.Context())
	must.Succeed(t, err)
	_, err = draft(t.Context(), tx, tenant, "a customer whose card is declined")
	must.Succeed(t, errors.Join(err, tx.Rollback(t.Context())))
}

func (s shop) mustFinish(t *testing.T, id string) string {
	t.Helper()
	number, err := s.finish(t.Context(), id)
	must.Succeed(t, err)
	return number
}

// failing runs a step while the database rolls back every write that breaks a condition,
// and wants the step to fail for that reason.
func (s shop) failing(t *testing.T, condition string, step func() error) {
	t.Helper()
	_, err := s.db.Exec(t.Context(), `ALTER TABLE invoices ADD CONSTRAINT fault CHECK (`+condition+`) NOT VALID`)
	must.Succeed(t, err)
	if err := step(); err == nil || !strings.Contains(err.Error(), `constraint "fault"`) {
		t.Errorf("got %v, want the database's refusal", err)
	}
	_, err = s.db.Exec(t.Context(), `ALTER TABLE invoices DROP CONSTRAINT fault`)
	must.Succeed(t, err)
}

func (s shop) count(t *testing.T, from string, args ...any) (n int) {
	t.Helper()
	must.Succeed(t, s.db.QueryRow(t.Context(), `SELECT count(*) FROM `+from, args...).Scan(&n))
	return n
}

func wantNumber(t *testing.T, id string, want int) {
	t.Helper()
	var year, n int
	if _, err := fmt.Sscanf(id, "INV-%4d-%6d", &year, &n); err != nil || n != want {
		t.Errorf("got %q, want number %d", id, want)
	}
}
