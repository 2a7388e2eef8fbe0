package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/internal/migrate"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

type plannedToken struct {
	Line      int      `json:"line"`
	Name      string   `json:"name"`
	Action    string   `json:"action"`
	Sequences []string `json:"sequences"`

	secret string
	rate   int64
}

// planToken only adds to the rights of a token that is there, so that a repeated
// import keeps what an operator has set since.
func planToken(k migrate.Token, stored map[string]*idraftv1.Token) plannedToken {
	sum := sha256.Sum256([]byte(k.Secret))
	name := fmt.Sprintf("tinyid-%x", sum[:6])
	old := stored[name]
	patterns := slices.Clone(old.GetSequences())
	for _, sequence := range k.Sequences {
		if pattern := auth.Literal(sequence); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	action := actionKeep
	switch {
	case old == nil:
		action = actionCreate
	case len(patterns) > len(old.GetSequences()):
		action = actionExtend
	}
	return plannedToken{Line: k.Line, Name: name, Action: action, Sequences: patterns, secret: k.Secret, rate: old.GetRate()}
}

func (j *importJob) planTokens(ctx context.Context, refused *refusals) ([]plannedToken, error) {
	planned := []plannedToken{}
	if len(j.dump.Tokens) == 0 {
		return planned, nil
	}
	stored, err := j.storedTokens(ctx)
	if err != nil {
		return nil, err
	}
	for _, k := range j.dump.Tokens {
		token := planToken(k, stored)
		if err := cmp.Or(auth.CheckSecret(k.Secret, false), auth.CheckPatterns(token.Sequences)); err != nil {
			refused.add(k.Line, "a token", err)
		}
		planned = append(planned, token)
	}
	return planned, nil
}

func (j *importJob) storedTokens(ctx context.Context) (map[string]*idraftv1.Token, error) {
	stored := map[string]*idraftv1.Token{}
	for after := ""; ; {
		page, err := j.service.ListTokens(ctx, &idraftv1.ListTokensRequest{PageToken: after})
		if err != nil {
			return nil, err
		}
		for _, token := range page.GetTokens() {
			stored[token.GetName()] = token
		}
		if after = page.GetNextPageToken(); after == "" {
			return stored, nil
		}
	}
}

func (j *importJob) storeTokens(ctx context.Context, tokens []plannedToken) error {
	progress := progressLine{p: j.p, shown: time.Now()}
	defer progress.clear()
	for i, k := range tokens {
		if k.Action == actionKeep {
			continue
		}
		progress.show("Importing: %d of %d tokens", i, len(tokens))
		token := &idraftv1.Token{Name: k.Name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: k.Sequences, Rate: k.rate}
		if _, err := j.service.CreateToken(ctx, &idraftv1.CreateTokenRequest{Token: token, Secret: k.secret}); err != nil {
			return fmt.Errorf("line %d, a token: %w", k.Line, err)
		}
	}
	return nil
}
