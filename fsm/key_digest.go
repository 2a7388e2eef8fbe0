package fsm

import "crypto/sha256"

// DigestsFeature stores a long request key as its SHA-256, so that a key's length no longer decides
// what it costs in the state, in snapshots and at a restart. It applies to new keys from the first
// entry of its version on, whatever that entry holds. Older keys stay whole until they are dropped.
//
// Invariant: two keys never share a record, or two requests would get one number. So the digest is
// a whole SHA-256, and its stored form is one that no key has.
var DigestsFeature = Feature{Name: "key digests", Since: 2}

// maxWholeKey is the longest key, with its scope, that is always stored whole. A digest would save
// little on it, and would scatter keys that rise, as the clients' own do. Stored bytes depend on it,
// so changing it takes a new command version.
const maxWholeKey = 64

// IsLongKey reports whether [DigestsFeature] applies to a request key of a scope.
func IsLongKey(scope, key string) bool { return len(scopedKey(scope, key)) > maxWholeKey }

// digestOf returns the stored form of a long [scopedKey]. It begins with a zero byte, as no whole
// key does.
func digestOf(key string) string {
	digest := sha256.Sum256([]byte(key))
	return "\x00" + string(digest[:])
}

// findKey reads the record of a request key into kept, and reports whether there is one. stored is
// the form in which the key is stored, or else is to be stored.
func (t *txn) findKey(name, scope, key string, kept *grantedRange) (stored string, found bool) {
	whole := scopedKey(scope, key)
	if found := t.get(rangeKey(name, whole), kept); found || len(whole) <= maxWholeKey || !t.meta.KeepsDigests() {
		return whole, found
	}
	digest := digestOf(whole)
	return digest, t.get(rangeKey(name, digest), kept)
}

// BeginDigests changes nothing but the cluster's command version. An upgrade cannot be taken back
// after it, so the leader proposes it only in a cluster that has never been upgraded to that version.
type BeginDigests struct{}

func (*BeginDigests) opcode() opcode    { return opBeginDigests }
func (*BeginDigests) fields(*codec)     {}
func (*BeginDigests) apply(*txn) Result { return Result{} }

// KeepsDigests reports whether the cluster has reached the version of [DigestsFeature].
func (m Meta) KeepsDigests() bool { return m.Version >= DigestsFeature.Since }
