package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// fixedStatus is a node that always gives one status.
type fixedStatus struct {
	idraftv1.UnimplementedAdminServiceServer
	*idraftv1.StatusResponse
	// silent makes it answer nothing, and silentPeers nothing for which it must ask others.
	silent, silentPeers bool
}

func (f *fixedStatus) Status(ctx context.Context, req *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	if f.silent || f.silentPeers && !req.GetSelfOnly() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return f.StatusResponse, nil
}

// sees returns the status of member number self, on site. Each letter of members is one
// voter: a Leader, a Follower, a follower that is Waiting for a leader, or one that is
// Rewound or Unreachable.
func sees(site string, self int, members string) *fixedStatus {
	s := &idraftv1.StatusResponse{Cluster: "c"}
	for i, letter := range members {
		name := fmt.Sprint("n", i+1)
		m := &idraftv1.MemberStatus{
			Member: &idraftv1.Member{Id: "id-" + name, Name: name, PeerAddress: name + "." + site + ":1"},
			Voter:  true, Term: 7, Role: idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER, Ready: letter == 'L' || letter == 'F', Rewound: letter == 'R',
		}
		switch letter {
		case 'L':
			m.Role = idraftv1.MemberRole_MEMBER_ROLE_LEADER
		case 'U':
			m.Role = idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE
		}
		if !m.GetReady() {
			m.Problem = "not ready"
		}
		s.Members = append(s.Members, m)
	}
	s.Self, s.Problem = s.GetMembers()[self-1].GetMember(), s.GetMembers()[self-1].GetProblem()
	return &fixedStatus{StatusResponse: s}
}

func (f *fixedStatus) with(change func(*fixedStatus)) *fixedStatus {
	change(f)
	return f
}

func halted(f *fixedStatus) {
	f.Halt = &idraftv1.Halt{Cause: "entry 9\x1b[2J differs", Member: "n3", Time: timestamppb.New(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC))}
}

func alarmed(f *fixedStatus) {
	f.Alarm = &idraftv1.Alarm{Token: "shop\x1b[2J", Sequence: "orders", Member: "n2", Time: timestamppb.Now()}
}

func archived(f *fixedStatus) {
	f.Time = timestamppb.Now()
	f.Archive = &idraftv1.ArchiveStatus{
		Settings: &idraftv1.ArchiveSettings{Url: "file:///a"}, Record: 42, RecordTime: timestamppb.New(f.Time.AsTime().Add(-90 * time.Second)),
		FromLeader: true, LeastHeadroom: durationpb.New(5 * time.Hour), LeastHeadroomSequence: "orders\x1b[2J",
	}
}

func runStatus(t *testing.T, nodes []*fixedStatus, flags ...string) (code int, stdout, stderr string) {
	t.Helper()
	var endpoints []string
	for _, n := range nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must.Succeed(t, err)
		server := grpc.NewServer()
		idraftv1.RegisterAdminServiceServer(server, n)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		endpoints = append(endpoints, listener.Addr().String())
	}
	// The command's own timeout is longer, so a command that waits it out is interrupted.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	defer time.AfterFunc(must.Timeout, cancel).Stop()
	var out, errs strings.Builder
	code = run(ctx, &process{
		args:   append([]string{"idraft", "status", "--timeout", "1h", "--endpoints", strings.Join(endpoints, ",")}, flags...),
		getenv: func(string) string { return "" }, stdout: &out, stderr: &errs,
	})
	must.Succeed(t, ctx.Err())
	return code, out.String(), errs.String()
}

func TestStatusAndItsCheck(t *testing.T) {
	t.Parallel()
	type nodes = []*fixedStatus
	for name, c := range map[string]struct {
		nodes nodes
		// fails is in the reason why the check fails, or is empty if it passes.
		fails        string
		shows, hides []string
	}{
		"healthy": {nodes: nodes{sees("a", 1, "LFF"), sees("a", 2, "LFF")}, hides: []string{"CONFLICT", "HALTED", "ALARM", "REWOUND", "Tokens"}},
		"tokens":  {nodes: nodes{sees("a", 1, "LFF").with(func(f *fixedStatus) { f.TokensRequired = true })}, shows: []string{"Tokens are required"}},
		"a silent endpoint": {
			nodes: nodes{sees("a", 1, "LFF"), {silent: true}}, shows: []string{"No status from 127.0.0.1:"},
		},
		"one of five is down":  {nodes: nodes{sees("a", 1, "LFFFU")}},
		"one of three is down": {nodes: nodes{sees("a", 1, "LFU")}, fails: "no spare voter: 2 of 3"},
		"one node":             {nodes: nodes{sees("a", 1, "L")}, fails: "that takes 3 voters"},
		"no quorum":            {nodes: nodes{sees("a", 1, "WUU")}, fails: "no quorum", shows: []string{"snapshot restore"}},
		"an empty node": {
			nodes: nodes{sees("a", 1, "LFF"), {StatusResponse: &idraftv1.StatusResponse{Self: &idraftv1.Member{Name: "n4"}}}}, fails: "is empty",
		},
		"halted": {
			nodes: nodes{sees("a", 1, "WUU").with(halted)}, fails: "halted: entry 9",
			shows: []string{"HALTED: entry 9", "n3 at 2030-01-02T03:04:05Z.", "cluster resume --skip N"}, hides: []string{"snapshot restore", "Wait for"},
		},
		"a node that is cut off has halted": {
			nodes: nodes{sees("a", 1, "LFU"), sees("a", 3, "UUW").with(halted).with(func(f *fixedStatus) { f.silentPeers = true })},
			fails: "halted", shows: []string{"as n1 sees it", "HALTED", "says 127.0.0.1:"},
		},
		"another node has an alarm": {
			nodes: nodes{sees("a", 1, "LFF"), sees("a", 2, "LFW").with(alarmed)}, fails: `token "shop\x1b[2J"`,
			shows: []string{`sequence "orders"`, "cluster clear-alarm"},
		},
		"rewound under a leader": {
			nodes: nodes{sees("a", 1, "LFR")}, fails: "no spare", shows: []string{"rewound  7", "REWOUND: n3", "Wait for the leader"}, hides: []string{"resume"},
		},
		"rewound alone": {
			nodes: nodes{sees("a", 2, "URU")}, fails: "no quorum", shows: []string{"Start the members that are away", "cluster resume"}, hides: []string{"snapshot restore"},
		},
		"an archive": {
			nodes: nodes{sees("a", 1, "LFF").with(archived)},
			shows: []string{"file:///a", "42, made 1m30s ago", `5h, in sequence "orders`}, hides: []string{"ARCHIVE", "HELD"},
		},
		"an archive in trouble": {
			nodes: nodes{sees("a", 1, "LFF").with(archived).with(func(f *fixedStatus) {
				f.Archive.Problem, f.Archive.Held = "full\x1b[2J", 2
				f.Members[0].ArchiveProblem, f.Members[1].ArchiveProblem, f.Members[2].ArchiveProblem = f.Archive.Problem, "denied\x1b[2J", "denied\x1b[2J"
			})},
			shows: []string{"No record is being stored: full", "ARCHIVE: n2, n3 cannot use the archive: denied", "HELD: 2 of", "sequence advance"},
			hides: []string{"n1 cannot"},
		},
		"no quorum, with an archive": {
			nodes: nodes{sees("a", 1, "WUU").with(archived)}, fails: "no quorum", shows: []string{"archive restore"}, hides: []string{"snapshot restore"},
		},
		"halted by the archive": {
			nodes: nodes{sees("a", 1, "WWW").with(archived).with(halted).with(func(f *fixedStatus) { f.Halt.ByArchive = true })},
			fails: "halted", shows: []string{"idraft archive adopt"}, hides: []string{"resume"},
		},
		"two leaders in one view":  {nodes: nodes{sees("a", 1, "LLF")}, fails: "two leaders in term 7", shows: []string{"CONFLICT"}},
		"two leaders in two views": {nodes: nodes{sees("a", 1, "LUF"), sees("a", 2, "ULF")}, fails: "two leaders in term 7"},
		"a deposed leader": {
			nodes: nodes{sees("a", 1, "LLF").with(func(f *fixedStatus) { f.Members[1].Term-- })},
		},
		"two clusters": {
			nodes: nodes{sees("a", 1, "LFF"), sees("b", 2, "FLF").with(func(f *fixedStatus) { f.Cluster = "other" })},
			fails: "belong to 2 clusters", hides: []string{"two leaders", "copy"},
		},
		"twins": {nodes: nodes{sees("a", 1, "LFF"), sees("b", 2, "LFF")}, fails: "one a copy of the other", shows: []string{"two leaders"}},
		"a member has moved": {
			nodes: nodes{sees("a", 1, "LFFFU"), sees("b", 5, "UUUUW")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			code, stdout, stderr := runStatus(t, c.nodes, "--check")
			if passes := c.fails == ""; (code == exitSuccess) != passes || code == exitUsage || (stderr == "") != passes || !strings.Contains(stderr, c.fails) {
				t.Errorf("exit code %d, with %q, want %q", code, stderr, c.fails)
			}
			for _, text := range c.shows {
				if !strings.Contains(stdout, text) {
					t.Errorf("%q is missing from:\n%s", text, stdout)
				}
			}
			for _, text := range append(c.hides, "\x1b") {
				if strings.Contains(stdout+stderr, text) {
					t.Errorf("%q is in:\n%s%s", text, stdout, stderr)
				}
			}
		})
	}
}

func TestStatusWithoutCheckSucceedsAndTellsAllInJSON(t *testing.T) {
	t.Parallel()
	code, stdout, _ := runStatus(t, []*fixedStatus{sees("a", 1, "WRU").with(halted), sees("a", 2, "WRU").with(alarmed)}, "-o", "json")
	var got view.Status
	must.Succeed(t, json.Unmarshal([]byte(stdout), &got))
	if code != exitSuccess || got.Halt == nil || got.Halt.Member != "n3" || len(got.Halt.Steps) == 0 ||
		got.Alarm == nil || got.Alarm.Sequence != "orders" || !got.Members[1].Rewound || len(got.Endpoints) != 2 {
		t.Errorf("exit code %d, with:\n%s", code, stdout)
	}
}
