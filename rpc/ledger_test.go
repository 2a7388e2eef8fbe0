package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const adminToken = "the-admin-token-of-this-test"

// books is a secured cluster of three with the ledger "invoices", which is scoped and in Berlin's
// zone. Its stubs call a follower.
type books struct {
	testcluster.Cluster
	t        *testing.T
	skew     *atomic.Int64
	leader   testcluster.Node
	follower *grpc.ClientConn
}

// withBooks runs test in virtual time, which begins on 2030-01-01.
func withBooks(t *testing.T, test func(*testing.T, books)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // lets the last timers end their goroutines
		def := ids.DefineCounter("invoices")
		def.Mode, def.Ledger, def.Scoped, def.Reset, def.Zone, def.TextFormat = ids.Gapless, true, true, ids.Yearly, "Europe/Berlin", "{scope}-{yyyy}-{n:6}"
		def.Max = 999_999
		b := books{t: t, skew: new(atomic.Int64)}
		b.Cluster = testcluster.Simulate(t, 3, node.Config{
			AdminToken: adminToken, Anonymous: []string{"invoices"},
			Now: func() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) },
		}, def.WithDefaults())
		b.CreateToken(t, "shop", 0, "invoices")
		described, err := idraftv1.NewIDServiceClient(b.dial(b.Nodes[1])).Describe(b.as("shop"), &idraftv1.DescribeRequest{Sequence: "invoices"})
		must.Succeed(t, err)
		b.leader, b.follower = b.Nodes[1], b.dial(b.Nodes[2])
		for _, n := range b.Nodes {
			if n.Endpoint() == described.GetRoute().GetLeader() {
				b.leader, b.follower = n, b.dial(b.Nodes[1])
			}
		}
		test(t, b)
	})
}

// dial gives a connection a small window, so that a list waits for its reader.
func (b books) dial(n testcluster.Node) *grpc.ClientConn {
	process := b.Network.Start("caller of " + n.Endpoint())
	conn, err := grpc.NewClient("passthrough:///"+n.Endpoint(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return process.Dial(ctx, "tcp", address) }))
	must.Succeed(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	return conn
}

func (b books) as(token string) context.Context {
	if token == "" {
		return b.t.Context()
	}
	return metadata.AppendToOutgoingContext(b.t.Context(), "authorization", "Bearer "+token)
}

func (b books) stub() idraftv1.IDServiceClient     { return idraftv1.NewIDServiceClient(b.follower) }
func (b books) admin() idraftv1.AdminServiceClient { return idraftv1.NewAdminServiceClient(b.follower) }

// setClock sets the nodes' wall clocks, and waits until cluster time has followed.
func (b books) setClock(text string) {
	const settle = 3 * time.Second
	at, err := time.Parse(time.RFC3339, text)
	must.Succeed(b.t, err)
	b.skew.Store(int64(time.Until(at) - settle))
	time.Sleep(settle)
}

func (b books) take(token, scope, key string, count int64) error {
	_, err := b.stub().Next(b.as(token), &idraftv1.NextRequest{
		Sequence: "invoices", Series: &idraftv1.SeriesChoice{Scope: scope}, Key: key, Count: &count, Note: "for " + key,
	})
	return err
}

func (b books) byID(token, id string) ([]*idraftv1.LedgerRow, error) {
	resp, err := b.stub().LookupLedger(b.as(token), &idraftv1.LookupLedgerRequest{Sequence: "invoices", By: &idraftv1.LookupLedgerRequest_Id{Id: id}})
	return resp.GetRows(), err
}

func (b books) byKey(token, key string) ([]*idraftv1.LedgerRow, error) {
	resp, err := b.stub().LookupLedger(b.as(token), &idraftv1.LookupLedgerRequest{
		Sequence: "invoices", Series: &idraftv1.SeriesChoice{Scope: "x"}, By: &idraftv1.LookupLedgerRequest_Key{Key: key},
	})
	return resp.GetRows(), err
}

func (b books) void(token, id, reason string) (*idraftv1.LedgerRow, error) {
	resp, err := b.stub().Void(b.as(token), &idraftv1.VoidRequest{Sequence: "invoices", Id: id, Reason: reason})
	return resp.GetRow(), err
}

func (b books) open(token, scope, from, to string) idraftv1.AdminService_ListLedgerClient {
	stream, err := b.admin().ListLedger(b.as(token), &idraftv1.ListLedgerRequest{Name: "invoices", Scope: scope, From: from, To: to})
	must.Succeed(b.t, err)
	return stream
}

// keysIn reads a list to its end, and returns the key of each row.
func keysIn(stream idraftv1.AdminService_ListLedgerClient) (keys []string, err error) {
	for {
		resp, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return keys, nil
		} else if err != nil {
			return keys, err
		}
		for _, row := range resp.GetRows() {
			keys = append(keys, row.GetKey())
		}
	}
}

func (b books) trim(token, before string, dryRun bool) (int64, error) {
	resp, err := b.admin().TrimLedger(b.as(token), &idraftv1.TrimLedgerRequest{Name: "invoices", Before: before, DryRun: dryRun})
	return resp.GetRows(), err
}

func TestATrimSaysWhetherItsDaysAreOverInTheZone(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		for now, want := range map[string]bool{"2030-06-30T23:59:00+02:00": true, "2030-07-01T00:01:00+02:00": false} {
			b.setClock(now)
			plan, err := b.admin().TrimLedger(b.as(adminToken), &idraftv1.TrimLedgerRequest{Name: "invoices", Before: "2030-07-01", DryRun: true})
			if err != nil || plan.GetIncludesToday() != want {
				t.Errorf("at %s: got %v, %v", now, plan, err)
			}
		}
	})
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, reason ids.Reason, text string) {
	t.Helper()
	if err = idraftv1.FromStatus(err); !errors.Is(err, reason) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, reason, text)
	}
}

func TestATokenSeesAndVoidsOnlyItsOwnNumbers(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		b.CreateToken(t, "rival", 0, "*")
		b.CreateToken(t, "elsewhere", 0, "orders")
		must.Succeed(t, errors.Join(b.take("shop", "x", "k", 1), b.take("rival", "x", "r", 1), b.take("", "x", "nameless", 1)))
		const id = "x-2030-000001"

		for token, reason := range map[string]ids.Reason{"rival": ids.ErrNotFound, "elsewhere": ids.ErrDenied} {
			wantError(t, errOf(b.byID(token, id)), reason, "token")
			wantError(t, errOf(b.byKey(token, "k")), reason, "token")
			wantError(t, errOf(b.void(token, id, "typo")), reason, "token")
		}
		// The headers with which members name a caller to each other mean nothing from a client.
		claimed := metadata.AppendToOutgoingContext(b.as("rival"), "idraft-caller-bin", "shop", "idraft-caller-admin", "1")
		wantError(t, errOf(b.stub().Void(claimed, &idraftv1.VoidRequest{Sequence: "invoices", Id: id, Reason: "typo"})), ids.ErrNotFound, "another token")

		must.Succeed(t, errOf(b.byKey("", "nameless")))
		wantError(t, errOf(b.byKey("", "k")), ids.ErrNotFound, "another token")
		wantError(t, errOf(b.byID("", "x-2030-000003")), ids.ErrDenied, "without a token")
		wantError(t, errOf(b.void("", "x-2030-000003", "typo")), ids.ErrDenied, "without a token")
		wantError(t, errOf(keysIn(b.open("shop", "", "", ""))), ids.ErrDenied, "role read, manage or admin")
		wantError(t, errOf(b.trim("shop", "2031-01-01", true)), ids.ErrDenied, "role admin")

		rows, err := b.byID("shop", id)
		if must.Succeed(t, err); len(rows) != 1 || rows[0].GetToken() != "shop" || rows[0].GetKey() != "k" || rows[0].GetNote() != "for k" || rows[0].GetVoid() != nil {
			t.Errorf("the number has %v", rows)
		}
		for _, token := range []string{"shop", adminToken} {
			if row, err := b.void(token, id, "said "+token); row.GetVoid().GetReason() != "said shop" || row.GetVoid().GetToken() != "shop" {
				t.Errorf("the void of %s gave %v, %v", token, row, err)
			}
		}
		wantError(t, b.take("shop", "x", "k", 1), ids.ErrConflict, "now void")
		if row, err := b.void(adminToken, "x-2030-000002", "typo"); row.GetToken() != "rival" || row.GetVoid().GetToken() != "(admin token file)" {
			t.Errorf("an admin's void gave %v, %v", row, err)
		}
	})
}

func TestListsAndTrimsGoByTheDaysOfTheZone(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		// March 31 has 23 hours in Berlin, and the clock steps back before the last number.
		for _, sale := range [][3]string{
			{"2030-03-30T22:59:58Z", "x", "a"}, {"2030-03-30T23:00:02Z", "y", "b"}, {"2030-03-31T22:00:02Z", "x", "c"}, {"2030-03-31T21:59:58Z", "x", "d"},
		} {
			b.setClock(sale[0])
			must.Succeed(t, b.take("shop", sale[1], sale[2], 1))
		}
		wantKeys := func(scope, from, to, want string) {
			t.Helper()
			if keys, err := keysIn(b.open(adminToken, scope, from, to)); err != nil || strings.Join(keys, "") != want {
				t.Errorf("scope %q from %q to %q has %v, %v; want %s", scope, from, to, keys, err, want)
			}
		}
		wantKeys("", "", "", "abcd")
		wantKeys("", "2030-03-31", "2030-03-31", "bd")
		wantKeys("x", "2030-03-31", "9999-12-31", "cd")
		wantKeys("", "", "2030-03-30", "a")
		wantKeys("unborn", "", "", "")

		for _, dryRun := range []bool{true, false} {
			wantKeys("", "", "", "abcd")
			if rows, err := b.trim(adminToken, "2030-04-01", dryRun); rows != 3 {
				t.Errorf("the trim (dry run: %v) counts %d rows, %v", dryRun, rows, err)
			}
		}
		wantKeys("", "", "", "c")

		wantError(t, errOf(keysIn(b.open(adminToken, "", "2030-04-02", "2030-04-01"))), ids.ErrInvalid, "after the last")
		wantError(t, errOf(keysIn(b.open(adminToken, "", "2030-02-30", ""))), ids.ErrInvalid, "2030-02-30")
		wantError(t, errOf(b.trim(adminToken, "", false)), ids.ErrInvalid, "first day to keep")
		wantError(t, errOf(b.void("shop", "x-2030-000002", "")), ids.ErrInvalid, "reason is blank")
		wantError(t, errOf(b.void("shop", "x-2030-000002", "a\nb")), ids.ErrInvalid, "reason")
		wantError(t, errOf(b.byID("shop", strings.Repeat("9", 2000))), ids.ErrInvalid, "not 2000")
		wantError(t, errOf(b.stub().LookupLedger(b.as("shop"), &idraftv1.LookupLedgerRequest{Sequence: "invoices"})), ids.ErrInvalid, "give the ID")
	})
}

func TestAListWaitsForItsReaderAndHoldsUpNobody(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		const rows = 10_000
		for i := range rows / 1000 {
			must.Succeed(t, b.take("shop", "x", fmt.Sprint(i), 1000))
		}
		_, err := b.Admin.CreateToken(t.Context(), &idraftv1.CreateTokenRequest{
			Token: &idraftv1.Token{Name: "auditor", Role: idraftv1.TokenRole_TOKEN_ROLE_ADMIN}, Secret: "the-token-of-the-auditor",
		})
		must.Succeed(t, err)
		whole, revoked := b.open("the-token-of-the-auditor", "", "", ""), b.open("the-token-of-the-auditor", "", "", "")
		time.Sleep(time.Second)

		must.Succeed(t, b.take("shop", "x", "too late", 1))
		b.leader.Stop()
		if keys, err := keysIn(whole); err != nil || len(keys) != rows {
			t.Errorf("across a change of leader the list gave %d rows, %v", len(keys), err)
		}

		must.Succeed(t, errOf(b.admin().RevokeToken(b.as(adminToken), &idraftv1.RevokeTokenRequest{Name: "auditor"})))
		time.Sleep(time.Second)
		wantError(t, errOf(keysIn(revoked)), ids.ErrUnauthenticated, "revoked")

		trimmed := b.open(adminToken, "", "", "")
		for range 15 {
			b.open(adminToken, "", "", "")
		}
		time.Sleep(time.Second)
		wantError(t, errOf(keysIn(b.open(adminToken, "", "", ""))), ids.ErrLimit, "reading 16 ledgers already")
		must.Succeed(t, errOf(b.trim(adminToken, "2031-01-01", false)))
		time.Sleep(time.Second)
		wantError(t, errOf(keysIn(trimmed)), ids.ErrConflict, "was trimmed")
	})
}
