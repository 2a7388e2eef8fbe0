package page

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestShowsTroubleWithItsCauseAndSteps(t *testing.T) {
	leader := func(name string) *idraftv1.MemberStatus {
		return &idraftv1.MemberStatus{Member: &idraftv1.Member{Id: name, Name: name}, Role: idraftv1.MemberRole_MEMBER_ROLE_LEADER, Term: 4}
	}
	for _, c := range []struct {
		status *idraftv1.StatusResponse
		want   []string
	}{
		{&idraftv1.StatusResponse{Halt: &idraftv1.Halt{Cause: "<i>cause", Member: "n2"}}, []string{"is halted", "&lt;i&gt;cause", "cluster resume --skip N"}},
		{&idraftv1.StatusResponse{Halt: &idraftv1.Halt{ByArchive: true}}, []string{"adopts the archive", "idraft archive adopt"}},
		{
			&idraftv1.StatusResponse{
				Members: []*idraftv1.MemberStatus{{Member: &idraftv1.Member{Name: "n2"}, ArchiveProblem: "<i>denied"}},
				Time:    timestamppb.New(time.Unix(100, 0)),
				Archive: &idraftv1.ArchiveStatus{
					Settings: &idraftv1.ArchiveSettings{Url: "file:///<i>"}, Record: 7, RecordTime: timestamppb.New(time.Unix(10, 0)), FromLeader: true,
					LeastHeadroom: durationpb.New(0), LeastHeadroomSequence: "<i>orders", Problem: "<i>full", Held: 3,
				},
			},
			[]string{"7, made 1m30s ago", "0s, in <b>&lt;i&gt;orders", "stored: &lt;i&gt;full", "n2 cannot use the archive: &lt;i&gt;denied", "3 of the gapless"},
		},
		{&idraftv1.StatusResponse{Alarm: &idraftv1.Alarm{Token: "<i>token", Sequence: "<i>orders"}}, []string{"&lt;i&gt;token", "&lt;i&gt;orders", "clear-alarm"}},
		{&idraftv1.StatusResponse{Members: []*idraftv1.MemberStatus{{Member: &idraftv1.Member{Name: "n3"}, Rewound: true}}}, []string{"Rewound: n3", "Start the members"}},
		{&idraftv1.StatusResponse{Cluster: "c", Members: []*idraftv1.MemberStatus{leader("n1"), leader("n2")}}, []string{"two leaders in term 4"}},
	} {
		reply := httptest.NewRecorder()
		render(reply, http.StatusOK, content{Status: view.NewStatus(c.status)})
		body := reply.Body.String()
		for _, want := range c.want {
			if !strings.Contains(body, want) || strings.Contains(body, "<i>") {
				t.Errorf("the page lacks %q, or has text as markup:\n%s", want, body)
			}
		}
	}
}
