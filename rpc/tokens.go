package rpc

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// tokenPage is small enough that a page fits in one message, even if every token has as
// many patterns as it may.
const tokenPage = 50

// tokenRoles gives the API's name of each stored role.
var tokenRoles = map[fsm.Role]idraftv1.TokenRole{
	fsm.RoleAllocate: auth.Allocate, fsm.RoleRead: auth.Read, fsm.RoleManage: auth.Manage, fsm.RoleAdmin: auth.Admin,
}

func parseRole(m idraftv1.TokenRole) (fsm.Role, error) {
	for stored, role := range tokenRoles {
		if role == m {
			return stored, nil
		}
	}
	return 0, ids.ErrInvalid.Errorf("a token needs the role allocate, read, manage or admin")
}

func (s *adminService) CreateToken(ctx context.Context, req *idraftv1.CreateTokenRequest) (*idraftv1.CreateTokenResponse, error) {
	token, err := parseToken(req.GetToken(), req.GetSecret())
	if err != nil {
		return nil, err
	}
	// A leader of the first release would drop the shares in silence, and refuse a new role without naming the cause.
	if err := s.node.Require(fsm.Needs(&fsm.PutToken{Token: token})); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_CreateToken_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.CreateTokenResponse, error) {
			return new(idraftv1.CreateTokenResponse), leader.Apply(ctx, &fsm.PutToken{Token: token})
		})
}

// parseToken checks a new token. A name may not begin with a bracket, because names such
// as "(anonymous)" stand for callers that have no stored token.
func parseToken(m *idraftv1.Token, secret string) (fsm.Token, error) {
	role, roleErr := parseRole(m.GetRole())
	token := fsm.Token{
		Name: m.GetName(), Hash: auth.Hash(secret), Role: role, Patterns: m.GetSequences(), Rate: m.GetRate(),
		Shares: fsm.Shares{Workers: parseShare(m.GetMaxWorkers()), Keys: parseShare(m.GetMaxKeys())},
	}
	switch {
	case ids.CheckKey(token.Name) != nil || token.Name[0] == '(':
		return token, ids.ErrInvalid.Errorf("a token's name is 1 to %d bytes of printable text, and does not begin with a bracket", ids.MaxKeyBytes)
	case roleErr != nil:
		return token, roleErr
	case role == fsm.RoleAdmin && len(token.Patterns) > 0:
		return token, ids.ErrInvalid.Errorf("an admin token cannot be limited to some sequences")
	}
	return token, errors.Join(auth.CheckSecret(secret, role == fsm.RoleAdmin), checkRights(m))
}

// statedRights is a message with the rights that can be both given and changed.
type statedRights interface {
	GetSequences() []string
	GetRate() int64
	GetMaxWorkers() *idraftv1.Share
	GetMaxKeys() *idraftv1.Share
}

func checkRights(m statedRights) error {
	if m.GetRate() < 0 {
		return ids.ErrInvalid.Errorf("the rate, %d, is negative", m.GetRate())
	}
	if least := min(m.GetMaxWorkers().GetCount(), m.GetMaxKeys().GetCount()); least < 0 {
		return ids.ErrInvalid.Errorf("the share, %d, is negative", least)
	}
	return auth.CheckPatterns(m.GetSequences())
}

func parseShare(m *idraftv1.Share) fsm.Share {
	if m.GetAll() {
		return fsm.Share{Set: true, Max: fsm.Unlimited}
	}
	_, set := m.GetLimit().(*idraftv1.Share_Count)
	return fsm.Share{Set: set, Max: m.GetCount()}
}

func formatShare(share fsm.Share) *idraftv1.Share {
	switch {
	case !share.Set:
		return nil
	case share.Max == fsm.Unlimited:
		return &idraftv1.Share{Limit: &idraftv1.Share_All{All: true}}
	}
	return &idraftv1.Share{Limit: &idraftv1.Share_Count{Count: share.Max}}
}

func formatToken(token fsm.Token) *idraftv1.Token {
	m := &idraftv1.Token{
		Name: token.Name, Role: tokenRoles[token.Role], Sequences: token.Patterns, Rate: token.Rate,
		MaxWorkers: formatShare(token.Shares.Workers), MaxKeys: formatShare(token.Shares.Keys),
	}
	if token.Name != fsm.AnonymousName {
		m.CreateTime = timestamppb.New(token.Created.Time())
	}
	return m
}

func (s *adminService) UpdateToken(ctx context.Context, req *idraftv1.UpdateTokenRequest) (*idraftv1.UpdateTokenResponse, error) {
	cmd := &fsm.UpdateToken{Name: req.GetName(), Patterns: req.GetSequences(), Rate: req.Rate}
	if req.GetRole() != idraftv1.TokenRole_TOKEN_ROLE_UNSPECIFIED {
		role, err := parseRole(req.GetRole())
		if err != nil {
			return nil, err
		}
		cmd.Role = &role
	}
	if req.GetMaxWorkers() != nil {
		cmd.Workers = new(parseShare(req.GetMaxWorkers()))
	}
	if req.GetMaxKeys() != nil {
		cmd.Keys = new(parseShare(req.GetMaxKeys()))
	}
	if ids.CheckKey(cmd.Name) != nil {
		return nil, ids.ErrInvalid.Errorf("a token's name is 1 to %d bytes of printable text", ids.MaxKeyBytes)
	}
	if err := cmp.Or(checkRights(req), s.node.Require(fsm.Needs(cmd))); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_UpdateToken_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.UpdateTokenResponse, error) {
			token, err := leader.UpdateToken(ctx, cmd)
			return &idraftv1.UpdateTokenResponse{Token: formatToken(token)}, err
		})
}

func (s *adminService) ListTokens(ctx context.Context, req *idraftv1.ListTokensRequest) (*idraftv1.ListTokensResponse, error) {
	return onLeader(ctx, s.router, idraftv1.AdminService_ListTokens_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ListTokensResponse, error) {
			state, err := leader.Read(ctx)
			if err != nil {
				return nil, err
			}
			page, err := state.Tokens(req.GetPageToken(), tokenPage+1)
			resp := new(idraftv1.ListTokensResponse)
			if len(page) > tokenPage {
				page, resp.NextPageToken = page[:tokenPage], page[tokenPage-1].Name
			}
			for _, token := range page {
				resp.Tokens = append(resp.Tokens, formatToken(token))
			}
			if shares := state.Meta().Anonymous; shares != (fsm.Shares{}) {
				resp.Anonymous = formatToken(fsm.Token{Name: fsm.AnonymousName, Shares: shares})
			}
			return resp, err
		})
}

// RevokeToken succeeds even if there is no such token, so that it is safe to repeat.
func (s *adminService) RevokeToken(ctx context.Context, req *idraftv1.RevokeTokenRequest) (*idraftv1.RevokeTokenResponse, error) {
	if len(req.GetName()) > ids.MaxKeyBytes {
		return new(idraftv1.RevokeTokenResponse), nil
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_RevokeToken_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.RevokeTokenResponse, error) {
			token, known := leader.Leadership().State().TokenNamed(req.GetName())
			found, err := leader.RevokeToken(ctx, req.GetName())
			resp := &idraftv1.RevokeTokenResponse{Found: found}
			if err == nil && found && known {
				// The leader's own clock is good enough for a report, and cannot hold up a revocation.
				workers, until, _ := leader.Leadership().State().Holding(fsm.OwnerOf(token.Hash), s.now()) // a fault stops the node
				if resp.Workers = workers; workers > 0 {
					resp.FreeTime = timestamppb.New(until)
				}
			}
			return resp, err
		})
}

func (s *idService) Identify(ctx context.Context, _ *idraftv1.IdentifyRequest) (*idraftv1.IdentifyResponse, error) {
	rights, err := s.authorizer.authenticate(ctx, tokenOf(ctx))
	// Invariant: the reply has only patterns from which the caller may allocate. An agent of the
	// first release serves IDs to every token whose patterns match, whatever its role.
	if rights.HasRole(auth.Allocate, auth.Manage) != nil {
		rights.Patterns = nil
	}
	return &idraftv1.IdentifyResponse{
		Token:     &idraftv1.Token{Name: rights.Name, Role: rights.Role, Sequences: rights.Patterns, Rate: rights.Rate},
		Anonymous: rights.Anonymous,
	}, err
}
