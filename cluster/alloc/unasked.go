package alloc

import (
	"slices"

	"github.com/idraft/idraft/fsm"
)

// mayUseUnasked reports whether the leader may propose a feature that only saves space or time.
//
// A newer command version ends the way back from an upgrade, and such a saving is no reason to take
// that from an operator. So the cluster must be at that version already, or else no older release
// may have formed it. A restored cluster does not count as new, since its backup may be from one.
func (l *Leader) mayUseUnasked(feature fsm.Feature) bool {
	meta := l.leadership.State().Meta()
	return (meta.Version >= feature.Since || !meta.Restored() && l.leadership.FoundedWith(feature)) && l.leadership.Require(feature) == nil
}

// beginsDigests reports whether the entry with these grants should begin [fsm.DigestsFeature],
// which waits for the cluster's first long key.
func (l *Leader) beginsDigests(grants []fsm.Command) bool {
	isLong := func(cmd fsm.Command) bool {
		grant := cmd.(*fsm.Grant)
		return fsm.IsLongKey(grant.Series.Scope, grant.Key)
	}
	return !l.leadership.State().Meta().KeepsDigests() && slices.ContainsFunc(grants, isLong) && l.mayUseUnasked(fsm.DigestsFeature)
}

// expiryOf returns the command that drops a sequence's expired keys. It begins
// [fsm.ExpiryLimitFeature] only once more have expired than fit an entry of chores.
func (l *Leader) expiryOf(name string) *fsm.ExpireKeys {
	cmd, state := &fsm.ExpireKeys{Name: name}, l.leadership.State()
	begun := state.Meta().Version >= fsm.ExpiryLimitFeature.Since
	if (begun || state.Drops(cmd, l.leadership.Uptime()) > maxChoreCost) && l.mayUseUnasked(fsm.ExpiryLimitFeature) {
		cmd.Limit = maxChoreCost
	}
	return cmd
}
