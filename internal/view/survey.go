package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// Answer is what one endpoint said when it was asked for its status.
type Answer struct {
	Endpoint string
	// Status is nil if the endpoint gave none, and Err then says why.
	Status *idraftv1.StatusResponse
	Err    error
}

// Endpoint is one of the endpoints that were asked.
type Endpoint struct {
	Endpoint string `json:"endpoint"`
	// Node is "" if it gave no status. Cluster is "" then too, and if the node is empty.
	Node    string `json:"node"`
	Cluster string `json:"cluster"`
	// Problem says why it gave no status, or why it cannot serve.
	Problem string `json:"problem,omitempty"`
}

// NewSurvey returns the JSON form of shown, with what only the other answers tell: a halt,
// an alarm, and the conflicts between them. shown is the status of one of the answers.
func NewSurvey(shown *idraftv1.StatusResponse, answers []Answer) Status {
	v := NewStatus(shown)
	statuses := []*idraftv1.StatusResponse{shown}
	for _, a := range answers {
		e := Endpoint{Endpoint: a.Endpoint, Node: a.Status.GetSelf().GetName(), Cluster: a.Status.GetCluster(), Problem: a.Status.GetProblem()}
		if a.Status == nil {
			e.Problem = a.Err.Error()
		}
		v.Endpoints, statuses = append(v.Endpoints, e), append(statuses, a.Status)
		if v.Halt == nil {
			v.Halt = newHalt(a.Status.GetHalt(), a.Endpoint)
		}
		if v.Alarm == nil {
			v.Alarm = newAlarm(a.Status.GetAlarm(), a.Endpoint)
		}
	}
	v.Conflicts = slices.Concat(severalClusters(v.Endpoints), conflicts(statuses...))
	return v
}

func severalClusters(endpoints []Endpoint) []string {
	var clusters []string
	members := make(map[string][]string)
	for _, e := range endpoints {
		if e.Cluster != "" && members[e.Cluster] == nil {
			clusters = append(clusters, e.Cluster)
		}
		members[e.Cluster] = append(members[e.Cluster], e.Endpoint)
	}
	if len(clusters) < 2 {
		return nil
	}
	for i, cluster := range clusters {
		clusters[i] = fmt.Sprintf("%s at %s", cluster, strings.Join(members[cluster], ", "))
	}
	return []string{fmt.Sprintf("The endpoints belong to %d clusters: %s. A client that is given them all can get an ID twice: list those of one cluster only.",
		len(clusters), strings.Join(clusters, "; "))}
}

// sighting is a running member that some node has heard from.
type sighting struct {
	cluster, id, name, peerAddress string
	// leadsTerm is the term in which it leads, or 0.
	leadsTerm uint64
}

// sightings lists the running members in statuses. It leaves out unreachable ones, whose
// addresses come from a configuration that may be out of date.
func sightings(statuses []*idraftv1.StatusResponse) (all []sighting) {
	for _, s := range statuses {
		if s.GetCluster() == "" {
			continue
		}
		add := func(m *idraftv1.Member, leadsTerm uint64) {
			if m.GetId() != "" {
				all = append(all, sighting{s.GetCluster(), m.GetId(), m.GetName(), m.GetPeerAddress(), leadsTerm})
			}
		}
		add(s.GetSelf(), 0)
		for _, m := range s.GetMembers() {
			if role := m.GetRole(); role == idraftv1.MemberRole_MEMBER_ROLE_LEADER {
				add(m.GetMember(), m.GetTerm())
			} else if role != idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE {
				add(m.GetMember(), 0)
			}
		}
	}
	return all
}

// conflicts describes what cannot be true of one cluster whose disks have kept their
// contents: a member that runs at two addresses, and two leaders in one term. It gives the
// first example of each. Leaders in different terms are no conflict, since the earlier one
// may not have heard of its successor yet.
func conflicts(statuses ...*idraftv1.StatusResponse) []string {
	var copied, twoLeaders string
	all := sightings(statuses)
	for i, a := range all {
		for _, b := range all[i+1:] {
			if a.cluster != b.cluster || a.id == b.id && a.peerAddress == b.peerAddress {
				continue
			}
			if a.id == b.id && copied == "" {
				copied = fmt.Sprintf("The endpoints belong to two clusters, one a copy of the other: member %s runs at both %s and %s. "+
					"They issue the same IDs. Stop the copy, and look for duplicates.", a.name, a.peerAddress, b.peerAddress)
			}
			if a.leadsTerm != 0 && a.leadsTerm == b.leadsTerm && twoLeaders == "" {
				twoLeaders = fmt.Sprintf("There are two leaders in term %d: %s at %s and %s at %s. A disk has been copied or put back, and IDs may repeat. "+
					"Stop the callers and any copy, and look for duplicates.", a.leadsTerm, a.name, a.peerAddress, b.name, b.peerAddress)
			}
		}
	}
	return slices.DeleteFunc([]string{copied, twoLeaders}, func(text string) bool { return text == "" })
}
