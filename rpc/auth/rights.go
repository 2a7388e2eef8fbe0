package auth

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/idraft/idraft/ids"
)

const (
	maxSecretBytes  = 256
	minAdminSecret  = 16
	maxPatterns     = 1000
	maxPatternBytes = 64 << 10
)

// Rights is what a caller may do. The zero value may do nothing.
type Rights struct {
	// Name stands for the caller in the audit log.
	Name  string
	Admin bool
	// Patterns match the sequences from which it may allocate.
	Patterns []string
	// Rate is the most IDs a second that it may take, or 0.
	Rate int64
	// Anonymous is whether it gave no token where one is asked for.
	Anonymous bool
}

// MayAllocate returns why the caller may not allocate from a sequence, or nil.
func (r Rights) MayAllocate(sequence string) error {
	if r.Admin || len(sequence) <= ids.MaxNameBytes && slices.ContainsFunc(r.Patterns, func(pattern string) bool { return Match(pattern, sequence) }) {
		return nil
	}
	return r.refuse(fmt.Sprintf("allocate from sequence %.512q", sequence))
}

// MayAdminister returns why the caller is no admin, or nil.
func (r Rights) MayAdminister() error {
	if r.Admin {
		return nil
	}
	return r.refuse("do this, which takes the role admin")
}

func (r Rights) refuse(action string) error {
	if r.Anonymous {
		return ids.ErrUnauthenticated.Errorf("a caller without a token may not %s", action)
	}
	return ids.ErrDenied.Errorf("token %q may not %s", r.Name, action)
}

// Hash returns the digest under which a secret is stored. A plain hash will do,
// since secrets are random and not chosen by people.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return string(sum[:])
}

// CheckSecret reports why a secret cannot be used. It never repeats the secret.
func CheckSecret(secret string, admin bool) error {
	switch {
	case secret == "" || len(secret) > maxSecretBytes || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return ids.ErrInvalid.Errorf("a token must be 1 to %d ASCII characters with no space", maxSecretBytes)
	case admin && len(secret) < minAdminSecret:
		return ids.ErrInvalid.Errorf("an admin token must be at least %d characters long", minAdminSecret)
	}
	return nil
}

// Bearer returns the token in the value of an Authorization header, or "".
func Bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
