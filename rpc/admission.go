package rpc

import (
	"context"
	"slices"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// admit checks that the caller is among who, gives its connection a place, and covers
// bytes with claim. It returns the caller's rights even with an error, for the audit log.
func (i *interceptor) admit(ctx context.Context, who access, claim *budget.Claim, bytes int64) (auth.Rights, error) {
	rights, err := i.authorizer.authorize(ctx, who)
	if err != nil {
		return rights, err
	}
	rank := rankOf(who, rights)
	if err := claim.Conn.Admit(rank); err != nil {
		return rights, err
	}
	return rights, claim.Cover(ctx, bytes, rank)
}

// costOf is [budget.Cost], except that a refill costs nothing if it will be one range. Otherwise a
// dozen busy clients would fill the budget while they wait for an election.
func costOf(node *cluster.Node, req any) int64 {
	if draw, ok := req.(*idraftv1.DrawRequest); ok && draw.GetAhead() > 0 {
		if s, err := node.State().Sequence(draw.GetSequence()); err == nil && alloc.RefillsAsRange(&s.Definition) {
			return 0
		}
	}
	return budget.Cost(req)
}

// rankOf ranks a caller by what it does and not by its role alone. An application that
// has an admin's token, or that calls an open node, thus takes no admin's place.
func rankOf(who access, rights auth.Rights) budget.Rank {
	switch {
	case who == everyone:
		return budget.Stranger
	case who.administrative() && rights.Role == auth.Admin:
		return budget.Admin
	case rights.Anonymous, rights.Name == auth.Anyone:
		return budget.Guest
	}
	return budget.TokenHolder
}

// coverForwarded claims the memory for a request that another member has forwarded.
//
// That member may be retrying a gapless request that has been granted already. After a
// final refusal its caller would drop the key and leave a gap, so a request with a key
// gets an error that is retried.
func coverForwarded(ctx context.Context, claim *budget.Claim, bytes int64, method string, req any) error {
	rank := budget.TokenHolder
	if policies[method].access.administrative() && limitingToken(ctx) == "" {
		rank = budget.Admin
	}
	err := claim.Cover(ctx, streamBytes+bytes, rank)
	if err != nil && hasKey(req) {
		return ids.ErrUnavailable.Errorf("%v", err)
	}
	return err
}

func hasKey(req any) bool {
	switch req := req.(type) {
	case *idraftv1.BatchRequest:
		return slices.ContainsFunc(req.GetRequests(), func(one *idraftv1.RangeRequest) bool { return one.GetKey() != "" })
	case interface{ GetKey() string }:
		return req.GetKey() != ""
	}
	return false
}
