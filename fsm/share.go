package fsm

import "encoding/hex"

// Owner says against whose share a worker or a request key counts. It is empty for callers
// that have no share: those of the admin token file or of an open node, and the leader itself.
//
// A token's Owner comes from its secret and not from its name, so a new token with the name of
// a revoked one inherits nothing.
type Owner string

// Anonymous is the one Owner of all callers without a token.
const Anonymous Owner = "anonymous"

// ownerBytes is how much of a token's hash names it. Only admins choose secrets, so nobody who
// is held to a share can search for a collision.
const ownerBytes = 8

// OwnerOf returns the Owner of the token with that hash.
func OwnerOf(hash string) Owner {
	return Owner(hex.EncodeToString([]byte(hash[:min(len(hash), ownerBytes)])))
}
