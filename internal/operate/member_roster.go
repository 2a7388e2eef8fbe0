package operate

import (
	"slices"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// roster is the members of a cluster. While one replaces another, two may share a name.
type roster []*idraftv1.MemberStatus

func (r roster) where(keep func(*idraftv1.MemberStatus) bool) roster {
	return slices.DeleteFunc(slices.Clone(r), func(m *idraftv1.MemberStatus) bool { return !keep(m) })
}

func (r roster) without(id string) roster {
	return r.where(func(m *idraftv1.MemberStatus) bool { return m.GetMember().GetId() != id })
}

// called returns the members with the given name or id.
func (r roster) called(name string) roster {
	return r.where(func(m *idraftv1.MemberStatus) bool {
		return m.GetMember().GetName() == name || m.GetMember().GetId() == name
	})
}

// find returns the one member with the given name or id.
func (r roster) find(name string) (*idraftv1.MemberStatus, error) {
	switch found := r.called(name); len(found) {
	case 0:
		return nil, ids.ErrNotFound.Errorf("%q is not a member, or is one no longer: the members are %s",
			name, r.list((*idraftv1.Member).GetName))
	case 1:
		return found[0], nil
	default:
		return nil, ids.ErrConflict.Errorf("%d members are named %q: run the unfinished idraft member replace again, or give one of the ids %s",
			len(found), name, found.list((*idraftv1.Member).GetId))
	}
}

// heir returns the named member, or without a name the ready follower that is furthest ahead.
func (r roster) heir(name string) (best *idraftv1.MemberStatus, err error) {
	if name != "" {
		return r.find(name)
	}
	for _, m := range r {
		if m.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER && m.GetReady() && (best == nil || m.GetAppliedIndex() > best.GetAppliedIndex()) {
			best = m
		}
	}
	if best == nil {
		return nil, ids.ErrConflict.Errorf("no follower is ready to take the lead: see idraft status")
	}
	return best, nil
}

func (r roster) list(field func(*idraftv1.Member) string) string {
	var texts []string
	for _, m := range r {
		texts = append(texts, field(m.GetMember()))
	}
	return strings.Join(texts, ", ")
}
