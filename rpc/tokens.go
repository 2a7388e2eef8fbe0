package rpc

import (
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

func (s *adminService) CreateToken(ctx context.Context, req *idraftv1.CreateTokenRequest) (*idraftv1.CreateTokenResponse, error) {
	token, err := parseToken(req.GetToken(), req.GetSecret())
	if err != nil {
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
	token := fsm.Token{
		Name: m.GetName(), Hash: auth.Hash(secret), Patterns: m.GetSequences(), Rate: m.GetRate(),
		Admin: m.GetRole() == idraftv1.TokenRole_TOKEN_ROLE_ADMIN,
	}
	switch {
	case ids.CheckKey(token.Name) != nil || token.Name[0] == '(':
		return token, ids.ErrInvalid.Errorf("a token's name is 1 to %d bytes of printable text, and does not begin with a bracket", ids.MaxKeyBytes)
	case !token.Admin && m.GetRole() != idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE:
		return token, ids.ErrInvalid.Errorf("a token needs the role allocate or admin")
	case token.Admin && len(token.Patterns) > 0:
		return token, ids.ErrInvalid.Errorf("an admin token cannot be limited to some sequences")
	case token.Rate < 0:
		return token, ids.ErrInvalid.Errorf("the rate, %d, is negative", token.Rate)
	}
	return token, errors.Join(auth.CheckSecret(secret, token.Admin), auth.CheckPatterns(token.Patterns))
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
				resp.Tokens = append(resp.Tokens, &idraftv1.Token{
					Name: token.Name, Role: tokenRole(token.Admin), Sequences: token.Patterns, Rate: token.Rate,
					CreateTime: timestamppb.New(token.Created.Time()),
				})
			}
			return resp, err
		})
}

func tokenRole(admin bool) idraftv1.TokenRole {
	if admin {
		return idraftv1.TokenRole_TOKEN_ROLE_ADMIN
	}
	return idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE
}

// RevokeToken succeeds even if there is no such token, so that it is safe to repeat.
func (s *adminService) RevokeToken(ctx context.Context, req *idraftv1.RevokeTokenRequest) (*idraftv1.RevokeTokenResponse, error) {
	if len(req.GetName()) > ids.MaxKeyBytes {
		return new(idraftv1.RevokeTokenResponse), nil
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_RevokeToken_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.RevokeTokenResponse, error) {
			found, err := leader.RevokeToken(ctx, req.GetName())
			return &idraftv1.RevokeTokenResponse{Found: found}, err
		})
}

func (s *idService) Identify(ctx context.Context, _ *idraftv1.IdentifyRequest) (*idraftv1.IdentifyResponse, error) {
	rights, err := s.authorizer.authenticate(ctx, tokenOf(ctx))
	return &idraftv1.IdentifyResponse{
		Token:     &idraftv1.Token{Name: rights.Name, Role: tokenRole(rights.Admin), Sequences: rights.Patterns, Rate: rights.Rate},
		Anonymous: rights.Anonymous,
	}, err
}
