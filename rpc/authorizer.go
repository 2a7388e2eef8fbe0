package rpc

import (
	"context"
	"crypto/subtle"
	"errors"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
)

var (
	errNoToken        = ids.ErrUnauthenticated.Errorf("a token is needed: pass one as \"authorization: Bearer TOKEN\", or by --token-file, Config.Token in Go or AUTH in Redis")
	errUnknownToken   = ids.ErrUnauthenticated.Errorf("the token is unknown, or has been revoked")
	errEmptyNodeToken = ids.ErrUnauthenticated.Errorf("the token is unknown: this node is empty, and knows only that of --admin-token-file")
	errNoPolicy       = ids.ErrDenied.Errorf("nobody may call this method: the node has no access policy for it")
)

// authorizer decides whether a call may go ahead. It runs on the node that the client
// called, before any forwarding, so forwarding cannot widen anyone's rights.
type authorizer struct {
	node *cluster.Node
	// adminHash is the hash of the admin token from the node's file. If it is empty,
	// every caller is an admin, unless the cluster requires tokens.
	adminHash string
	// anonymous holds patterns for the sequences that need no token.
	anonymous []string

	limiter auth.Limiter
}

// authorize authenticates the caller, and returns an error unless it is among who. It
// returns the caller's rights even with an error, for the audit log. The rights to the
// sequences that a request names are left to authorizeRequest.
func (a *authorizer) authorize(ctx context.Context, who access) (auth.Rights, error) {
	if who == everyone {
		return auth.Rights{}, nil
	}
	if who == nobody {
		return auth.Rights{}, errNoPolicy
	}
	var token string
	if !a.isOpen() {
		token = tokenOf(ctx)
	}
	rights, err := a.authenticate(ctx, token)
	if errors.Is(err, errEmptyNodeToken) && !who.administrative() {
		err = cluster.ErrEmpty // another node may know the token, so the client should try one
	}
	if err != nil {
		return rights, err
	}
	switch who {
	case anyCaller, sequenceUsers, sequenceViewers:
	case anyToken:
		if rights.Anonymous {
			err = rights.MayAdminister()
		}
	case readers:
		err = rights.HasRole(auth.Read, auth.Manage)
	case managers:
		err = rights.HasRole(auth.Manage)
	case admins:
		err = rights.MayAdminister()
	default:
		err = errNoPolicy
	}
	return rights, err
}

// isOpen reports whether the node takes every caller for an admin.
func (a *authorizer) isOpen() bool { return a.adminHash == "" && !a.node.TokensRequired() }

func tokenOf(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		return auth.Bearer(values[0])
	}
	return ""
}

// authenticate returns the rights of a token.
//
// Stored tokens are looked up in this node's copy of the state, which may lag. If the
// copy is more than a few seconds old, the node first catches up with the leader, so a
// revoked token soon stops working even on a node that is cut off. It also catches up
// before it rejects an unknown token, which may just have been created.
func (a *authorizer) authenticate(ctx context.Context, token string) (auth.Rights, error) {
	switch {
	case a.isOpen():
		return auth.Rights{Name: auth.Anyone, Role: auth.Admin}, nil
	case token == "" && a.adminHash == "":
		return auth.Rights{}, errAdminTokenMissing
	case token == "" && len(a.anonymous) == 0:
		return auth.Rights{}, errNoToken
	case token == "":
		return auth.Rights{Name: "(anonymous)", Role: auth.Allocate, Patterns: a.anonymous, Anonymous: true}, nil
	}
	hash := auth.Hash(token)
	if subtle.ConstantTimeCompare([]byte(hash), []byte(a.adminHash)) == 1 {
		return auth.Rights{Name: "(admin token file)", Role: auth.Admin}, nil
	}
	stored, found := a.node.State().Token(hash)
	if !found && a.adminHash != "" && a.node.ClusterID() == "" {
		return auth.Rights{}, errEmptyNodeToken
	}
	if (!found || !a.node.Current()) && a.node.ClusterID() != "" {
		if err := a.catchUp(ctx); err != nil {
			return auth.Rights{}, err
		}
		stored, found = a.node.State().Token(hash)
	}
	switch {
	case !found && a.adminHash == "": // it may well be the token of the other members' file
		return auth.Rights{}, errAdminTokenMissing
	case !found:
		return auth.Rights{}, errUnknownToken
	case stored.Role == fsm.RoleAdmin && auth.CheckSecret(token, true) != nil: // UpdateToken sees only the hash
		return auth.Rights{}, ids.ErrUnauthenticated.Errorf("token %q was given the role admin, for which its secret is too short: "+
			"give it another role, or create a new token", stored.Name)
	}
	return rightsOf(stored), nil
}

func rightsOf(stored fsm.Token) auth.Rights {
	return auth.Rights{Name: stored.Name, Hash: stored.Hash, Role: tokenRoles[stored.Role], Patterns: stored.Patterns, Rate: stored.Rate}
}

// catchUp brings the node's copy of the stored tokens up to date.
func (a *authorizer) catchUp(ctx context.Context) (err error) {
	if a.node.Halted() != nil {
		err = a.node.Ready() // no leader will come, and this names the cause
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, waitLimit(ctx))
		defer cancel()
		err = a.node.Sync(ctx)
	}
	switch {
	case err == nil:
		return nil
	case a.adminHash == "":
		return ids.ErrUnavailable.Errorf("%v; meanwhile this node can check no token, since it was started without --admin-token-file", err)
	}
	return ids.ErrUnavailable.Errorf("%v; meanwhile only the token of --admin-token-file can be checked", err)
}
