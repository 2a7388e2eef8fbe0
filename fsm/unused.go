package fsm

import (
	"fmt"
	"math"

	"github.com/idraft/idraft/ids"
)

// A sequence that never issued an ID does not bind its name: once it is deleted, a [Create]
// without IfMissing may replace it with any definition.
//
// The deletion still leaves a record, and it is the creation that discards it. So a deletion
// needs no new command version, its retry is still recognised, and a merge cannot bring the
// sequence back from a member that missed it.

// replaceField marks a Create that may replace an unused sequence. The first release refuses
// to change a deleted definition, and its log entries must replay to the same result.
var replaceField = Feature{Name: "reuse of a name", Since: 2}

// These come only with such a Create.
var (
	formerKindsField = Feature{Name: "former kinds", Since: replaceField.Since}
	undescribedField = Feature{Name: "undescribed", Since: replaceField.Since}
)

// kindSet has a bit for each [ids.Kind].
type kindSet uint64

func (k kindSet) with(kind ids.Kind) kindSet { return k | 1<<kind }
func (k kindSet) has(kind ids.Kind) bool     { return k&(1<<kind) != 0 }

// neverIssued reports whether the state shows that s has issued no ID, and has been told of
// none that another system issued. A leader's window lies below the mark, so it counts as issued.
func (t *txn) neverIssued(s *Sequence) bool {
	switch s.Kind {
	case ids.Counter, ids.Scrambled:
		return s.reach() == 0 && s.series.serial == 0 && !s.imported && !s.Held
	case ids.Snowflake:
		for range t.workers(s.Name, 0) {
			return false
		}
		return s.leaseFloor == 0 // or else a lost history may have granted leases
	default:
		return false // clients make UUIDs without telling the cluster
	}
}

// NeverIssued reports whether s has issued no ID. Until it has, its name may yet be given
// another definition.
func (f *FSM) NeverIssued(s Sequence) (never bool) {
	_ = f.view(func(t *txn) { never = t.neverIssued(&s) }) // a fault stops the node
	return never
}

// whyKept returns why cmd may not replace s, which is deleted and never issued an ID, or else "".
func (t *txn) whyKept(s *Sequence, cmd *Create) string {
	def, described := cmd.Definition, cmd.Undescribed == "" || cmd.Undescribed != s.request
	switch {
	case t.meta.Archive.On():
		// A stored record lets any copy of this cluster issue up to the ceiling, and a merge
		// relies on the archive's definition being the only one that has issued IDs.
		return "the archive holds it, and a history that was lost could have issued IDs by that record"
	case t.meta.Guarded:
		return "the cluster was restored or resumed, and the restore guard is on"
	case t.meta.restored != 0 && s.Kind == ids.Counter && s.Start > 1 && (def.Kind != ids.Counter || def.Start < s.Start):
		return "the cluster was restored or resumed, and that start may be what keeps it above IDs that were forgotten"
	case cmd.IfMissing:
		// The old start may be all that stands for IDs issued elsewhere, as after a Redis SET.
		return "an automatic creation never replaces a sequence (only an admin's `idraft sequence create` without --if-missing may)"
	case described && (def.Kind == ids.Scrambled || def.Kind == ids.Snowflake) && s.formerKinds.with(s.Kind).has(def.Kind):
		// A request says which kind its caller expects, but not by which key or layout it will
		// turn the answer into IDs. Those made by the old one could equal those made by the new.
		return fmt.Sprintf("a client may still hold the name's earlier %v definition, and would make IDs by that", def.Kind)
	}
	return ""
}

// Tombstone is what the state holds of a deleted sequence.
type Tombstone struct{ Sequence }

// Tombstone returns the deleted sequence of that name, if there is one.
func (f *FSM) Tombstone(name string) (old Tombstone, found bool) {
	_ = f.view(func(t *txn) { // a fault stops the node
		found = t.get(sequenceKey(name), &old.Sequence) && old.deleted
	})
	return old, found
}

// Deletion reports whether the state has a record of the name, and returns the request that
// deleted its sequence, if one has.
func (f *FSM) Deletion(name string) (request string, recorded bool) {
	_ = f.view(func(t *txn) { // a fault stops the node
		var s Sequence
		if recorded = t.get(sequenceKey(name), &s); s.deleted {
			request = s.request
		}
	})
	return request, recorded
}

// Revives reports whether def has the fixed attributes of the deleted sequence.
func (old *Tombstone) Revives(def ids.Definition) bool { return old.CheckFixed(def) == nil }

// ShouldReplace reports whether cmd needs Replace, and would succeed with it.
func (f *FSM) ShouldReplace(cmd *Create) (should bool) {
	_ = f.view(func(t *txn) { // a fault stops the node
		var s Sequence
		should = t.get(sequenceKey(cmd.Definition.Name), &s) && t.replaces(&s, cmd)
	})
	return should
}

// FreesName reports whether the deleted sequence s may be replaced by some other definition.
func (f *FSM) FreesName(s Sequence) (frees bool) {
	_ = f.view(func(t *txn) { // a fault stops the node
		frees = t.neverIssued(&s) && t.whyKept(&s, &Create{Definition: ids.Definition{Start: math.MaxInt64}}) == ""
	})
	return frees
}

// replaces reports whether cmd cannot revive s, and may take its place.
func (t *txn) replaces(s *Sequence, cmd *Create) bool {
	return s.deleted && s.CheckFixed(cmd.Definition) != nil && t.neverIssued(s) && t.whyKept(s, cmd) == ""
}

// errNotRevived explains why a Create failed on the deleted sequence s.
func (t *txn) errNotRevived(s *Sequence, cmd *Create, cause error) error {
	if why := t.whyKept(s, cmd); why != "" && t.neverIssued(s) {
		return fmt.Errorf("the deleted sequence issued no ID, but keeps its name because %s: %w", why, cause)
	}
	return fmt.Errorf("a deleted sequence keeps its name, and creating it again revives it: %w", cause)
}
