package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func plan(t *testing.T, admin idraftv1.AdminServiceClient, text string) *Plan {
	t.Helper()
	p, err := read(t, text).Plan(t.Context(), admin)
	must.Succeed(t, err)
	return p
}

func wantActions(t *testing.T, p *Plan, want string) {
	t.Helper()
	var got []Action
	for _, s := range p.Steps {
		got = append(got, s.Action)
	}
	if fmt.Sprint(got) != want {
		t.Errorf("the actions are %v, want %s", got, want)
	}
}

// lostReplies carries out each creation and update, and then reports that its outcome is unknown.
type lostReplies struct{ idraftv1.AdminServiceClient }

var errLost = ids.ErrUnavailable.Errorf("the reply was lost")

func (l lostReplies) CreateSequence(ctx context.Context, req *idraftv1.CreateSequenceRequest, _ ...grpc.CallOption) (*idraftv1.CreateSequenceResponse, error) {
	_, err := l.AdminServiceClient.CreateSequence(ctx, req)
	return nil, errors.Join(err, errLost)
}

func (l lostReplies) UpdateSequence(ctx context.Context, req *idraftv1.UpdateSequenceRequest, _ ...grpc.CallOption) (*idraftv1.UpdateSequenceResponse, error) {
	_, err := l.AdminServiceClient.UpdateSequence(ctx, req)
	return nil, errors.Join(err, errLost)
}

func TestApplyingAgainFinishesAfterAnUnknownOutcome(t *testing.T) {
	admin := testcluster.Start(t, 1, node.Config{}, ids.DefineCounter("b")).Admin
	const file = "sequences: [{name: a}, {name: b, max: 99}, {name: c}]"
	for _, want := range []string{"[create update create]", "[none update create]", "[none update none]"} {
		p := plan(t, lostReplies{admin}, file)
		wantActions(t, p, want)
		if err := p.Run(t.Context()); !errors.Is(err, ids.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
		for _, s := range p.Steps {
			if s.Done {
				t.Errorf("%s counts as done without a reply", s.Name)
			}
		}
	}
	wantActions(t, plan(t, admin, file), "[none none none]")
}

func TestConcurrentAppliesOfOneFile(t *testing.T) {
	admin := testcluster.Start(t, 1, node.Config{}, ids.DefineCounter("b")).Admin
	const file = "sequences: [{name: a, scramble-bits: 30}, {name: b, max: 99}, {name: c, snowflake: twitter}]"
	plans := []*Plan{plan(t, admin, file), plan(t, admin, file), plan(t, admin, file)}
	var running errgroup.Group
	for _, p := range plans {
		running.Go(func() error { return p.Run(t.Context()) })
	}
	must.Succeed(t, running.Wait())
	if created := plans[0].Count(Create) + plans[1].Count(Create) + plans[2].Count(Create); created != 2 {
		t.Errorf("they report %d creations", created)
	}
	wantActions(t, plan(t, admin, file), "[none none none]")
}

func TestAChangeBetweenThePlanAndItsRun(t *testing.T) {
	admin := testcluster.Start(t, 1, node.Config{}, ids.DefineCounter("old")).Admin
	for _, c := range []struct{ planned, meanwhile, wantError, after string }{
		{"name: a, max: 50", "name: a, max: 99", "", "name: a, max: 50"},
		{"name: b, max: 50", "name: b, mode: gapless", "which can never change", "name: b, mode: gapless"},
		{"name: c", "name: c, max: 99", "which the file leaves out", "name: c, max: 99"},
		{"name: old, max: 50", "name: old, description: new", "changed a key that the file leaves out", "name: old, max: 50, description: new"},
	} {
		file := func(entry string) string { return "sequences: [{" + entry + "}]" }
		p := plan(t, admin, file(c.planned))
		must.Succeed(t, plan(t, admin, file(c.meanwhile)).Run(t.Context()))
		if err := p.Run(t.Context()); (err == nil) != (c.wantError == "") || !strings.Contains(fmt.Sprint(err), c.wantError) {
			t.Errorf("%s: got %v", c.planned, err)
		}
		wantActions(t, plan(t, admin, file(c.after)), "[none]")
	}
}
