package rpc

import (
	"context"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// These headers tell the leader whose a forwarded call is. Only the peer port reads them, and a
// client's metadata is never forwarded, so a client cannot choose them.
const (
	// ownerHeader says against whose share the call counts.
	ownerHeader = "idraft-owner"
	// callerHeader has the name of the token for a ledger. It is binary, since a name need not be ASCII.
	callerHeader = "idraft-caller-bin"
	// adminHeader is present if that token may use the rows of other tokens.
	adminHeader = "idraft-caller-admin"
)

// withOwner names the caller to the allocator, on this node or on the leader, if req can take a
// worker or a request key, or use a ledger. Other requests keep their context, and so allocate
// nothing here.
func withOwner(ctx context.Context, rights auth.Rights, req any) context.Context {
	if mayUseLedger(req) {
		ctx = withCaller(ctx, fsm.Viewer{Token: rights.Name, Admin: usesEveryRow(rights, req)})
	}
	if rights.Hash == "" && !rights.Anonymous || !usesShare(req) {
		return ctx
	}
	owner := fsm.Anonymous
	if !rights.Anonymous {
		owner = fsm.OwnerOf(rights.Hash)
	}
	return alloc.WithOwner(metadata.AppendToOutgoingContext(ctx, ownerHeader, string(owner)), owner)
}

func withCaller(ctx context.Context, caller fsm.Viewer) context.Context {
	headers := []string{callerHeader, caller.Token}
	if caller.Admin {
		headers = append(headers, adminHeader, "1")
	}
	return alloc.WithCaller(metadata.AppendToOutgoingContext(ctx, headers...), caller)
}

// usesEveryRow reports whether req may reach the ledger's rows of other tokens. Whoever may list
// them may look them up, but only an admin may void them.
func usesEveryRow(rights auth.Rights, req any) bool {
	lookup, looksUp := req.(*idraftv1.LookupLedgerRequest)
	return rights.Role == auth.Admin || looksUp && rights.MayRead(lookup.GetSequence()) == nil
}

func usesShare(req any) bool {
	_, leases := req.(*idraftv1.AcquireLeaseRequest)
	return leases || hasKey(req)
}

// mayUseLedger goes by the request alone, since this node may not yet know its sequence.
func mayUseLedger(req any) bool {
	switch req.(type) {
	case *idraftv1.LookupLedgerRequest, *idraftv1.VoidRequest, *idraftv1.AdvanceSequenceRequest:
		return true
	}
	return hasKey(req)
}

// withForwardedOwner takes over what withOwner found on the member that forwarded the call.
func withForwardedOwner(ctx context.Context) context.Context {
	if values := metadata.ValueFromIncomingContext(ctx, callerHeader); len(values) > 0 {
		ctx = alloc.WithCaller(ctx, fsm.Viewer{Token: values[0], Admin: metadata.ValueFromIncomingContext(ctx, adminHeader) != nil})
	}
	if values := metadata.ValueFromIncomingContext(ctx, ownerHeader); len(values) > 0 {
		return alloc.WithOwner(ctx, fsm.Owner(values[0]))
	}
	return ctx
}
