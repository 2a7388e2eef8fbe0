package alloc

import (
	"slices"

	"github.com/idraft/idraft/fsm"
)

// beginsDigests reports whether the entry with these grants should begin [fsm.DigestsFeature].
//
// Digests take a newer command version, after which an upgrade cannot be taken back. They only save
// space, which is no reason to take that from an operator. So they begin unasked only in a cluster
// that no older release has formed, and only with its first long key. A restored cluster does not
// count as such, since its backup may be from an older release.
func (l *Leader) beginsDigests(grants []fsm.Command) bool {
	isLong := func(cmd fsm.Command) bool {
		grant := cmd.(*fsm.Grant)
		return fsm.IsLongKey(grant.Series.Scope, grant.Key)
	}
	meta := l.leadership.State().Meta()
	return !meta.KeepsDigests() && !meta.Restored() && slices.ContainsFunc(grants, isLong) &&
		l.leadership.FoundedWith(fsm.DigestsFeature) && l.leadership.Require(fsm.DigestsFeature) == nil
}
