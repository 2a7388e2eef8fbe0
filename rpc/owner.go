package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ownerHeader tells the leader against whose share a forwarded call counts. Only the peer port
// reads it, and a client's metadata is never forwarded, so a client cannot choose it.
const ownerHeader = "idraft-owner"

// withOwner names the caller to the allocator, on this node or on the leader, if req can take a
// worker or a request key. Other requests keep their context, and so allocate nothing here.
func withOwner(ctx context.Context, rights auth.Rights, req any) context.Context {
	if rights.Hash == "" && !rights.Anonymous || !usesShare(req) {
		return ctx
	}
	owner := fsm.Anonymous
	if !rights.Anonymous {
		owner = fsm.OwnerOf(rights.Hash)
	}
	return alloc.WithOwner(metadata.AppendToOutgoingContext(ctx, ownerHeader, string(owner)), owner)
}

func usesShare(req any) bool {
	switch req := req.(type) {
	case *idraftv1.AcquireLeaseRequest:
		return true
	case *idraftv1.BatchRequest:
		return slices.ContainsFunc(req.GetRequests(), func(r *idraftv1.RangeRequest) bool { return r.GetKey() != "" })
	case interface{ GetKey() string }:
		return req.GetKey() != ""
	}
	return false
}

// withForwardedOwner takes over what withOwner found on the member that forwarded the call.
func withForwardedOwner(ctx context.Context) context.Context {
	if values := metadata.ValueFromIncomingContext(ctx, ownerHeader); len(values) > 0 {
		return alloc.WithOwner(ctx, fsm.Owner(values[0]))
	}
	return ctx
}
