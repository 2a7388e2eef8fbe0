package fsm

import (
	"encoding/hex"
	"fmt"
	"math"

	"github.com/idraft/idraft/ids"
)

// SharesFeature is the shares of workers and of request keys. They bind from the first entry
// of its version on, whatever that entry holds.
var SharesFeature = Feature{Name: "shares", Since: 2}

// Owner says against whose share a worker or a request key counts. It is empty for callers
// that have no share: those of the admin token file or of an open node, and the leader itself.
//
// A token's Owner comes from its secret and not from its name, so a new token with the name of
// a revoked one inherits nothing.
type Owner string

// Anonymous is the one Owner of all callers without a token.
const Anonymous Owner = "anonymous"

// AnonymousName stands for those callers where a token's name is expected. No token can have it.
const AnonymousName = "(anonymous)"

// ownerBytes is how much of a token's hash names it. Only admins choose secrets, so nobody who
// is held to a share can search for a collision.
const ownerBytes = 8

// OwnerOf returns the Owner of the token with that hash.
func OwnerOf(hash string) Owner {
	return Owner(hex.EncodeToString([]byte(hash[:min(len(hash), ownerBytes)])))
}

func ownerFields(c *codec, o *Owner) { text(c, (*string)(o)) }

// Share is how much of something one owner may hold. The zero value is the default share.
type Share struct {
	// Set is whether an admin has chosen Max.
	Set bool
	Max int64
}

// Unlimited is the Max of a share that lets its owner take all there is.
const Unlimited = math.MaxInt64

func shareFields(c *codec, s *Share) {
	flag(c, &s.Set)
	number(c, &s.Max)
}

// Shares are those of one owner.
type Shares struct {
	// Workers counts in each Snowflake sequence, and Keys in the whole cluster.
	Workers, Keys Share
}

func sharesFields(c *codec, s *Shares) {
	shareFields(c, &s.Workers)
	shareFields(c, &s.Keys)
}

// defaultShare is seven eighths of what the others leave, and at least one. It is large so that
// a token which serves a whole fleet seldom meets it. It shrinks as others take more, so that
// what is left last goes to those who hold little.
func defaultShare(left int64) int64 { return max(1, left*7/8) }

// allowed returns how many the owner of s may hold, if the others leave that many. exempt lifts
// the default share, but not one that an admin has set.
func (s Share) allowed(left int64, exempt bool) int64 {
	switch {
	case s.Set:
		return s.Max
	case exempt:
		return Unlimited
	}
	return defaultShare(left)
}

// tokenOf returns the token of an owner, unless that has been revoked. For the anonymous callers
// it makes one up.
func (t *txn) tokenOf(owner Owner) (token Token, found bool) {
	if owner == Anonymous {
		return Token{Name: AnonymousName, Shares: t.meta.Anonymous}, true
	}
	hash, err := hex.DecodeString(string(owner))
	if err != nil || len(hash) == 0 {
		return Token{}, false
	}
	prefix := tokenKey(string(hash))
	for key, stored := range t.scan(prefix, prefix) {
		found = t.decodeRecord(key, stored, &token)
		break
	}
	return token, found
}

// errRevoked answers a call that a node let through before it heard of the revocation.
var errRevoked = ids.ErrUnauthenticated.Errorf("the token has been revoked")

// errShare refuses a token that has reached a share. what names the things held, wait says what
// the caller can do, and option is the flag that sets the share.
func errShare(token *Token, share Share, allowed int64, what, wait, option string) error {
	who, which := fmt.Sprintf("token %q has reached its", token.Name), "share"
	if token.Name == AnonymousName {
		who = "callers without a token have reached their"
	}
	if !share.Set {
		which = "default share"
	}
	return ids.ErrLimit.Errorf("%s %s of %d %s: %s, or raise the share with `idraft token update %q %s N`",
		who, which, allowed, what, wait, token.Name, option)
}

// BeginShares changes nothing but the cluster's command version, from which on the shares of
// workers bind. The leader proposes it only when a default share is about to matter, because
// an upgrade cannot be taken back after it.
type BeginShares struct{}

func (*BeginShares) opcode() opcode    { return opBeginShares }
func (*BeginShares) fields(*codec)     {}
func (*BeginShares) apply(*txn) Result { return Result{} }

// SharesBind reports whether the cluster has reached the version of [SharesFeature].
func (m Meta) SharesBind() bool { return m.Version >= SharesFeature.Since }
