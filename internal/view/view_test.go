package view_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestJSON(t *testing.T) {
	full := ids.DefineCounter("a")
	full.Start = 0
	noon := timestamppb.New(time.Date(2030, 1, 2, 12, 0, 0, 5, time.UTC))
	for _, c := range []struct {
		value any
		want  string
	}{
		{view.NewRange(ids.Range{First: 2, Count: 3, Increment: 3}, nil), `{"first":"2","last":"8","count":3,"increment":3}`},
		{view.NewIDs(&idraftv1.NextResponse{Ids: []int64{0, math.MaxInt64}}), `{"ids":["0","9223372036854775807"]}`},
		{view.NewStatus(&idraftv1.StatusResponse{}), `{"cluster":"","node":"","members":[]}`},
		{
			view.NewSequence(&idraftv1.Sequence{Definition: idraftv1.NewDefinition(full), Mark: 1 << 63, Used: 1, CreateTime: noon}),
			`{"name":"a","kind":"counter","mode":"unique","start":"0","increment":1,"max":"9223372036854775807","range_size":1000,` +
				`"max_range":10000000,"key_retention":"24h0m0s","description":"","mark":"9223372036854775808",` +
				`"last_reserved":"9223372036854775807","used":1,"rate":0,"exhaust_time":null,"create_time":"2030-01-02T12:00:00Z"}`,
		},
		{
			view.NewSequence(&idraftv1.Sequence{Definition: idraftv1.NewDefinition(ids.DefineUUID("u", 7))}),
			`{"name":"u","kind":"uuid","mode":"unique","description":"","uuid_version":7,"last_reserved":null,"exhaust_time":null,"create_time":null}`,
		},
		{
			view.NewDecodedSnowflake(0, time.Unix(0, 0), ids.Parts{}),
			`{"id":"0","time":"1970-01-01T00:00:00.000Z","worker":0,"sequence":0}`,
		},
	} {
		if got, err := json.Marshal(c.value); err != nil || string(got) != c.want {
			t.Errorf("got  %s, %v\nwant %s", got, err, c.want)
		}
	}
}

func TestQuorum(t *testing.T) {
	type members = []*idraftv1.MemberStatus
	ready := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER, Voter: true, Ready: true}
	waiting := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER, Voter: true}
	gone := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE, Voter: true}
	learner := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_LEARNER, Ready: true}
	for name, c := range map[string]struct {
		members members
		want    view.Quorum
	}{
		"five sound":         {members{ready, ready, ready, ready, ready}, view.Quorum{Voters: 5, Needed: 3, Ready: 5, Spare: 2}},
		"four sound":         {members{ready, ready, ready, ready}, view.Quorum{Voters: 4, Needed: 3, Ready: 4, Spare: 1}},
		"learners are aside": {members{ready, ready, gone, learner}, view.Quorum{Voters: 3, Needed: 2, Ready: 2}},
		"an election":        {members{waiting, waiting, gone}, view.Quorum{Voters: 3, Needed: 2}},
		"a majority gone":    {members{waiting, gone, gone, learner}, view.Quorum{Voters: 3, Needed: 2, Lost: true}},
	} {
		if got := view.NewStatus(&idraftv1.StatusResponse{Members: c.members}).Quorum; *got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, *got, c.want)
		}
	}
}

func TestLag(t *testing.T) {
	status := view.NewStatus(&idraftv1.StatusResponse{Members: []*idraftv1.MemberStatus{
		{Role: idraftv1.MemberRole_MEMBER_ROLE_LEARNER, AppliedIndex: 3},
		{Role: idraftv1.MemberRole_MEMBER_ROLE_LEADER, AppliedIndex: 10},
		{Role: idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE},
	}})
	for i, want := range []uint64{7, 0, 0} {
		if got := status.Members[i].Lag; got != want {
			t.Errorf("member %d lags by %d, want %d", i, got, want)
		}
	}
}

func TestSpansRoundDownToTwoUnits(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second:                    "0s",
		50 * time.Millisecond:           "50ms",
		59900 * time.Millisecond:        "59s",
		time.Minute:                     "1m",
		24*time.Hour - time.Second:      "23h59m",
		24 * time.Hour:                  "24h",
		7*24*time.Hour + 90*time.Minute: "7d1h",
		math.MaxInt64:                   "106751d23h",
	} {
		if got := view.NewSpan(d).String(); got != want {
			t.Errorf("%v is shown as %s, want %s", d, got, want)
		}
	}
}

func TestACeilingIsShownAsAnIDWithinTheMax(t *testing.T) {
	d := ids.DefineCounter("a")
	d.Start, d.Increment, d.Max = 10, 10, 95
	for ceiling, want := range map[uint64]int64{0: 0, 1: 10, 3: 30, 1 << 63: 90} {
		got, ok := view.NewSequence(&idraftv1.Sequence{Definition: idraftv1.NewDefinition(d), Ceiling: &ceiling}).CeilingID()
		if got != want || ok != (want != 0) {
			t.Errorf("a ceiling of %d allows ID %d, %v; want %d", ceiling, got, ok, want)
		}
	}
}
