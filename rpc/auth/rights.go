// Package auth says who a caller is and what it may do, and holds the TLS settings
// of every listener. It is part of the idraft server and not for import.
//
// rights.go has tokens: their roles, the patterns of their sequences, and their
// rate limits. tls.go loads a node's certificates, reloads them when their files
// change, and builds the TLS configurations. ca.go makes a CA and certificates, and
// keeps them in a directory.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	maxSecretBytes  = 256
	minAdminSecret  = 16
	maxPatterns     = 1000
	maxPatternBytes = 64 << 10
)

// Anyone is the name of every caller of a node that checks no tokens. No stored token can
// have it.
const Anyone = "(anyone)"

// The roles, by shorter names. A role of a later release may do nothing.
const (
	Allocate = idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE
	Read     = idraftv1.TokenRole_TOKEN_ROLE_READ
	Manage   = idraftv1.TokenRole_TOKEN_ROLE_MANAGE
	Admin    = idraftv1.TokenRole_TOKEN_ROLE_ADMIN
)

// RoleName returns the word by which users know a role.
func RoleName(role idraftv1.TokenRole) string {
	return strings.ToLower(strings.TrimPrefix(role.String(), "TOKEN_ROLE_"))
}

// Rights is what a caller may do. The zero value may do nothing.
type Rights struct {
	// Name identifies the caller in the audit log.
	Name string
	// Hash is that of a stored token, and empty for every other caller.
	Hash string
	Role idraftv1.TokenRole
	// Patterns match the names of the sequences to which the role applies. An admin has none.
	Patterns []string
	// Rate is the most IDs a second that the caller may take, or 0 for no limit.
	Rate int64
	// Anonymous is true if the caller gave no token to a node that checks tokens.
	Anonymous bool
}

// Covers reports whether the caller's role applies to the sequence.
func (r Rights) Covers(sequence string) bool {
	return r.Role == Admin ||
		len(sequence) <= ids.MaxNameBytes && slices.ContainsFunc(r.Patterns, func(pattern string) bool { return Match(pattern, sequence) })
}

// MayAllocate returns an error unless the caller may take IDs from the sequence.
func (r Rights) MayAllocate(sequence string) error {
	return r.may("allocate from", sequence, Allocate, Manage)
}

// MayLookUp returns an error unless the caller may ask what the sequence has issued.
func (r Rights) MayLookUp(sequence string) error {
	return r.may("use", sequence, Allocate, Read, Manage)
}

// MayRead returns an error unless the caller may see the sequence, its series and all its ledger.
func (r Rights) MayRead(sequence string) error { return r.may("read", sequence, Read, Manage) }

// MayManage returns an error unless the caller may create, change and delete the sequence.
func (r Rights) MayManage(sequence string) error { return r.may("manage", sequence, Manage) }

func (r Rights) may(verb, sequence string, roles ...idraftv1.TokenRole) error {
	switch {
	case r.Role != Admin && !slices.Contains(roles, r.Role):
		return r.refuse(fmt.Sprintf("%s sequence %.512q, which takes the role %s", verb, sequence, orAdmin(roles)))
	case !r.Covers(sequence):
		return r.refuse(fmt.Sprintf("%s sequence %.512q", verb, sequence))
	}
	return nil
}

// MayAdminister returns an error unless the caller is an admin.
func (r Rights) MayAdminister() error { return r.HasRole() }

// HasRole returns an error unless the caller has one of the roles, or is an admin.
func (r Rights) HasRole(roles ...idraftv1.TokenRole) error {
	if r.Role == Admin || slices.Contains(roles, r.Role) {
		return nil
	}
	return r.refuse("do this, which takes the role " + orAdmin(roles))
}

// orAdmin lists roles for a message, as in "read, manage or admin".
func orAdmin(roles []idraftv1.TokenRole) string {
	if len(roles) == 0 {
		return RoleName(Admin)
	}
	var names []string
	for _, role := range roles {
		names = append(names, RoleName(role))
	}
	return strings.Join(names, ", ") + " or " + RoleName(Admin)
}

func (r Rights) refuse(action string) error {
	if r.Anonymous {
		return ids.ErrUnauthenticated.Errorf("a caller without a token may not %s", action)
	}
	return ids.ErrDenied.Errorf("token %q may not %s", r.Name, action)
}

// Hash returns the digest under which a secret is stored. A fast hash without salt is
// enough, because secrets are random and not chosen by people.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return string(sum[:])
}

// CheckSecret reports why a secret cannot be used. The error never contains the
// secret.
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

// NewSecret returns a secret for a new token. It has 256 random bits, and a fixed
// prefix by which secret scanners can recognise a leaked one.
func NewSecret() string {
	var raw [32]byte
	_, _ = rand.Read(raw[:]) // never fails
	return "idraft_" + hex.EncodeToString(raw[:])
}

// Match reports whether name matches pattern. In a pattern, * stands for any text,
// including /, and a backslash escapes the next character.
func Match(pattern, name string) bool {
	// After a mismatch, the latest * takes one more byte of name. star is the place in
	// pattern after that *, and resume is the place in name where its text ends.
	p, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			star, resume = p, n
			continue
		}
		if p+1 < len(pattern) && pattern[p] == '\\' {
			p++
		}
		switch {
		case p < len(pattern) && pattern[p] == name[n]:
			p, n = p+1, n+1
		case star >= 0:
			resume++
			p, n = star, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// Literal returns the pattern that matches only name.
func Literal(name string) string { return strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace(name) }

// CheckPatterns reports why a list of patterns cannot be used.
func CheckPatterns(patterns []string) error {
	size := 0
	for _, pattern := range patterns {
		if ids.CheckName(pattern) != nil {
			return ids.ErrInvalid.Errorf("%.600q is no pattern: that is a sequence's name, in which * stands for any text", pattern)
		}
		size += len(pattern)
	}
	if len(patterns) > maxPatterns || size > maxPatternBytes {
		return ids.ErrInvalid.Errorf("there may be %d patterns of %d bytes in all", maxPatterns, maxPatternBytes)
	}
	return nil
}

const (
	// burstSeconds is how many seconds' worth of its rate a token may take at once.
	burstSeconds = 60
	// maxBuckets bounds the table, which is emptied when it is full. It is more than
	// the tokens that a cluster can hold, so only the buckets of revoked tokens and
	// of former rates can fill it.
	maxBuckets = 20_000
)

// Limiter enforces the rate of each token on one node. The zero value is ready for
// use.
type Limiter struct {
	mu      sync.Mutex
	buckets map[bucketKey]*rate.Limiter
}

type bucketKey struct {
	name string
	rate int64
}

// Available returns how many IDs the caller may take now.
func (l *Limiter) Available(r Rights) int64 {
	if r.Rate == 0 {
		return math.MaxInt64
	}
	return int64(l.bucket(r).Tokens())
}

// Spend charges count IDs to the caller's rate. If they do not all fit, it charges
// none and returns an error.
func (l *Limiter) Spend(r Rights, count int64) error {
	if r.Rate == 0 || count <= math.MaxInt && l.bucket(r).AllowN(time.Now(), int(count)) {
		return nil
	}
	return ids.ErrLimit.Errorf("token %q may take %d IDs a second, and %d at once: ask for fewer, or later", r.Name, r.Rate, l.bucket(r).Burst())
}

func (l *Limiter) bucket(r Rights) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := bucketKey{r.Name, r.Rate}
	if l.buckets[key] == nil {
		if l.buckets == nil || len(l.buckets) >= maxBuckets {
			l.buckets = make(map[bucketKey]*rate.Limiter)
		}
		l.buckets[key] = rate.NewLimiter(rate.Limit(r.Rate), int(min(r.Rate, math.MaxInt/2/burstSeconds))*burstSeconds)
	}
	return l.buckets[key]
}
