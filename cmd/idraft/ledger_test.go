package main

import (
	"context"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ledgerNode answers a listing with a function.
type ledgerNode struct {
	idraftv1.UnimplementedAdminServiceServer
	list func(idraftv1.AdminService_ListLedgerServer) error
}

func (n ledgerNode) ListLedger(_ *idraftv1.ListLedgerRequest, stream idraftv1.AdminService_ListLedgerServer) error {
	return n.list(stream)
}

// listFrom runs ledger list against a ledgerNode.
func listFrom(t *testing.T, list func(idraftv1.AdminService_ListLedgerServer) error, flags ...string) (code int, stdout, stderr string) {
	t.Helper()
	return runLedger(t, ledgerNode{list: list}, "list", flags...)
}

func runLedger(t *testing.T, node idraftv1.AdminServiceServer, command string, flags ...string) (code int, stdout, stderr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	server := grpc.NewServer()
	idraftv1.RegisterAdminServiceServer(server, node)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	var out, notes strings.Builder
	p := quietProcess()
	p.args = append([]string{"idraft", "ledger", command, "invoices", "--endpoints", listener.Addr().String()}, flags...)
	p.stdout, p.stderr = &out, &notes
	code = run(t.Context(), p)
	return code, out.String(), notes.String()
}

var (
	oneRow       = &idraftv1.ListLedgerResponse{Rows: []*idraftv1.LedgerRow{{Id: "INV-1", Note: "\x1b[2J"}}}
	nodeStopping = idraftv1.NewError(ids.ErrUnavailable.Errorf("the node is stopping")).AsStatus().Err()
)

func TestALedgerListThatBreaksOffSaysSo(t *testing.T) {
	for _, format := range []string{"table", "json", "csv"} {
		code, stdout, stderr := listFrom(t, func(stream idraftv1.AdminService_ListLedgerServer) error {
			_ = stream.Send(oneRow)
			return nodeStopping
		}, "-o", format)
		if code != exitFailure || !strings.Contains(stderr, "incomplete, so discard its 1 row: the node is stopping") {
			t.Errorf("%s: exit code %d with %q", format, code, stderr)
		}
		if strings.Count(stdout, "INV-1") != 1 || !strings.HasSuffix(stdout, "\n"+view.Incomplete+"\n") {
			t.Errorf("%s: printed %q", format, stdout)
		}
	}
}

func TestALedgerListIsRetriedUntilItsFirstRow(t *testing.T) {
	results := make(chan error, 1)
	results <- nodeStopping
	close(results)
	code, stdout, stderr := listFrom(t, func(stream idraftv1.AdminService_ListLedgerServer) error {
		_ = stream.Send(new(idraftv1.ListLedgerResponse))
		if err := <-results; err != nil {
			return err
		}
		return stream.Send(oneRow)
	})
	if code != exitSuccess || strings.Count(stdout, "INV-1") != 1 || strings.Contains(stdout, "\x1b") {
		t.Errorf("exit code %d with %q and %q", code, stdout, stderr)
	}
}

func TestALedgerListGivesUpOnASilentNode(t *testing.T) {
	t.Parallel()
	code, _, stderr := listFrom(t, func(stream idraftv1.AdminService_ListLedgerServer) error {
		_ = stream.Send(oneRow)
		<-stream.Context().Done()
		return stream.Context().Err()
	}, "--timeout", "200ms")
	if code != exitFailure || !strings.Contains(stderr, "200ms") {
		t.Errorf("exit code %d with %q", code, stderr)
	}
}

func TestALedgerListNamesWhatAnOldNodeLacks(t *testing.T) {
	code, stdout, stderr := listFrom(t, func(idraftv1.AdminService_ListLedgerServer) error {
		return status.Error(codes.Unimplemented, "unknown method")
	}, "-o", "csv")
	if code != exitFailure || stdout != "" || !strings.Contains(stderr, `"ledger": upgrade`) {
		t.Errorf("exit code %d with %q and %q", code, stdout, stderr)
	}
}

// largeLedger drops one row with each call.
type largeLedger struct {
	idraftv1.UnimplementedAdminServiceServer
	rows chan struct{}
}

func (l largeLedger) TrimLedger(_ context.Context, req *idraftv1.TrimLedgerRequest) (*idraftv1.TrimLedgerResponse, error) {
	if req.GetDryRun() {
		return &idraftv1.TrimLedgerResponse{Rows: int64(len(l.rows))}, nil
	}
	<-l.rows
	return &idraftv1.TrimLedgerResponse{Rows: 1, More: len(l.rows) > 0}, nil
}

func TestATrimGoesOnWhileThereIsMore(t *testing.T) {
	node := largeLedger{rows: make(chan struct{}, 3)}
	for range cap(node.rows) {
		node.rows <- struct{}{}
	}
	code, _, stderr := runLedger(t, node, "trim", "--before", "2027-01-01", "--yes")
	if code != exitSuccess || len(node.rows) != 0 || !strings.Contains(stderr, "Dropped 3 rows") {
		t.Errorf("exit code %d with %q, and %d rows are left", code, stderr, len(node.rows))
	}
}
