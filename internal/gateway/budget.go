package gateway

import (
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/internal/budget"
)

type connKey struct{}

// withConn is the HTTP server's ConnContext.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, budget.ConnOf(conn))
}

// claiming gives each request a claim on the budget, which lasts until its reply is encoded.
func claiming(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		claim := r.Context().Value(connKey{}).(*budget.Conn).NewClaim()
		defer claim.Release()
		next.ServeHTTP(holdingWriter{w, claim}, r.WithContext(budget.WithClaim(r.Context(), claim)))
	}
}

// holdingWriter holds a reply in the budget, in place of the claim, while it is written.
type holdingWriter struct {
	http.ResponseWriter
	claim *budget.Claim
}

func (w holdingWriter) Write(body []byte) (int, error) {
	w.claim.Conn.Hold(int64(len(body)))
	defer w.claim.Conn.Free(int64(len(body)))
	w.claim.Release()
	return w.ResponseWriter.Write(body)
}

// Unwrap lets an [http.ResponseController] reach the connection.
func (w holdingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// asProbe serves a route whatever the number of connections, and keeps its connection from
// being timed out as a stranger's.
func asProbe(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = budget.ClaimOf(r.Context()).Conn.Admit(budget.Stranger) // a probe is never refused
		next.ServeHTTP(w, r)
	}
}

// budgeted is an agent's connection to its proxy. It does for the budget what a node's
// interceptor does. Every caller of an agent is a guest, since none needs a token.
type budgeted struct {
	grpc.ClientConnInterface
	budget *budget.Budget
}

func (b budgeted) Invoke(ctx context.Context, method string, req, reply any, options ...grpc.CallOption) error {
	claim := budget.ClaimOf(ctx)
	if claim == nil { // a call that Redis connections share
		claim = b.budget.NewClaim(nil)
		defer claim.Release()
	}
	if err := claim.Conn.Admit(budget.Guest); err != nil {
		return err
	}
	if err := claim.Cover(ctx, budget.Cost(req), budget.Guest); err != nil {
		return err
	}
	return b.ClientConnInterface.Invoke(ctx, method, req, reply, options...)
}

// NewStream claims nothing: the node bounds its listings, and a batch is held while it is written.
func (b budgeted) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if err := budget.ClaimOf(ctx).Conn.Admit(budget.Guest); err != nil {
		return nil, err
	}
	return b.ClientConnInterface.NewStream(ctx, desc, method, options...)
}
