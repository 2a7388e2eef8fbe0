package rpc

import (
	"context"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/rpc/auth"
)

// The authorizer checks the sequences that a request names. But a list, a warning or a status can
// name others, and some of those are written on the leader. So a call of AdminService carries the
// hash of its token, unless that is an admin's, and the handler looks the patterns up. They would
// not fit in a header themselves.
//
// A leader of the first release would ignore the hash. It never gets one, since the roles read and
// manage exist only once every member knows them.

// limitsHeader has the hash in a forwarded call. Like ownerHeader, a client cannot set it.
const limitsHeader = "idraft-limits-bin"

// hiddenName stands in a reply for a name that the caller may not see.
const hiddenName = "(hidden)"

type limitsKey struct{}

func withLimits(ctx context.Context, rights auth.Rights) context.Context {
	if rights.Role == auth.Admin {
		return ctx
	}
	return context.WithValue(metadata.AppendToOutgoingContext(ctx, limitsHeader, rights.Hash), limitsKey{}, rights.Hash)
}

// withForwardedLimits takes over what withLimits found on the member that forwarded the call.
func withForwardedLimits(ctx context.Context) context.Context {
	if values := metadata.ValueFromIncomingContext(ctx, limitsHeader); len(values) > 0 {
		return context.WithValue(ctx, limitsKey{}, values[0])
	}
	return ctx
}

// limitingToken returns the hash of the caller's token, or nothing for an admin.
func limitingToken(ctx context.Context) string {
	hash, _ := ctx.Value(limitsKey{}).(string)
	return hash
}

// limitsOf returns the role and the patterns of the caller of a unary method of AdminService.
func (s *adminService) limitsOf(ctx context.Context) (auth.Rights, error) {
	hash := limitingToken(ctx)
	if hash == "" {
		return auth.Rights{Role: auth.Admin}, nil
	}
	stored, found := s.node.State().Token(hash)
	if !found {
		return auth.Rights{}, errUnknownToken
	}
	return rightsOf(stored), nil
}

// shownName returns the name of a sequence as the caller may see it.
func shownName(caller auth.Rights, sequence string) string {
	if sequence == "" || caller.Covers(sequence) {
		return sequence
	}
	return hiddenName
}
