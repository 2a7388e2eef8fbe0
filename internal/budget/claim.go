package budget

import (
	"context"
	"sync/atomic"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// freeBytes is the most that a call may need without claiming it.
	freeBytes = 4 << 10

	// These are upper estimates, which include the copies that forwarding and encoding make.
	bytesPerID      = 192
	bytesPerRequest = 512
	bytesPerListing = 2 << 20
)

// Cost estimates the memory that it takes to answer req. A count that will be refused as
// invalid costs nothing, so that its caller hears that at once.
func Cost(req any) int64 {
	switch req := req.(type) {
	case *idraftv1.NextRequest:
		if count := req.GetCount(); 0 < count && count <= ids.MaxListed {
			return count * bytesPerID
		}
	case *idraftv1.DrawRequest:
		if count := req.GetCount(); 0 <= count && count <= ids.MaxListed {
			return (count + min(max(0, req.GetAhead()), ids.MaxListed-count)) * bytesPerID
		}
	case *idraftv1.BatchRequest:
		if count := int64(len(req.GetRequests())); count <= ids.MaxBatch {
			return count * bytesPerRequest
		}
	case *idraftv1.ListSequencesRequest, *idraftv1.GetSequenceRequest, *idraftv1.ListSeriesRequest:
		return bytesPerListing
	}
	return 0
}

// Claim is one call's part of the budget. The front that receives the call makes it, and
// releases it once the reply is encoded. In between it travels in the call's context, to
// the code that knows the caller and the cost.
type Claim struct {
	budget *Budget
	// Conn is nil for a call that belongs to no single connection.
	Conn  *Conn
	bytes atomic.Int64
}

// NewClaim returns an empty claim for a call on conn, which may be nil.
func (b *Budget) NewClaim(conn *Conn) *Claim { return &Claim{budget: b, Conn: conn} }

// NewClaim returns an empty claim for a call on c.
func (c *Conn) NewClaim() *Claim { return c.budget.NewClaim(c) }

type claimKey struct{}

// WithClaim returns a context that carries claim.
func WithClaim(ctx context.Context, claim *Claim) context.Context {
	return context.WithValue(ctx, claimKey{}, claim)
}

// ClaimOf returns the claim that ctx carries, or nil.
func ClaimOf(ctx context.Context) *Claim {
	claim, _ := ctx.Value(claimKey{}).(*Claim)
	return claim
}

// Cover raises the claim to bytes. If there is no room, it waits briefly, and then returns
// [ErrFull]. Smaller claims are served first, and an admin's before all others. Admins
// may overdraw the budget by a quarter, so other callers cannot keep them out.
//
// A claim counts for at most a quarter of the budget, so that a small budget still serves
// the largest call.
func (c *Claim) Cover(ctx context.Context, bytes int64, rank Rank) error {
	b := c.budget
	missing := min(bytes, b.eighths(2)) - c.bytes.Load()
	if missing <= freeBytes {
		return nil
	}
	need := missing + b.headroom(missing)
	if rank == Admin {
		need = missing - b.eighths(2)
	}
	err := b.reserve(ctx, missing, need)
	if err == nil {
		c.bytes.Add(missing)
	}
	// A refusal waits too, since its caller may have sent the next request already.
	if rank != Admin && (err != nil || missing >= BulkBytes) {
		b.takeTurn(ctx.Done())
	}
	return err
}

// TakeOver moves bytes that the claim's connection holds into the claim, once it is the
// server and no longer the client that they wait for.
func (c *Claim) TakeOver(bytes int64) {
	c.bytes.Add(bytes)
	c.budget.used.Add(bytes)
	c.Conn.Free(bytes)
}

// Release empties the claim, which may then be used again.
func (c *Claim) Release() {
	if bytes := c.bytes.Swap(0); bytes > 0 {
		c.budget.release(bytes)
	}
}
