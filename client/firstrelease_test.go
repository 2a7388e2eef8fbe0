package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// errFirstReleaseRate has the very words of the first release.
var errFirstReleaseRate = refuse(ids.ErrLimit, `token "shop" may take 1 IDs a second, and 60 at once: ask for fewer, or later`)

// Batch answers as Stream answers one message.
func (n *fakeNode) Batch(ctx context.Context, batch *idraftv1.BatchRequest) (*idraftv1.BatchResponse, error) {
	m := &idraftv1.StreamRequest{Batch: batch}
	var s script
	n.locked(func() { n.messages, s = append(n.messages, m), n.script })
	return s(ctx, m)
}

// firstRelease fails a whole message with refusal if one of its requests is greedy.
func (n *fakeNode) firstRelease(refusal error) script {
	return func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		if slices.ContainsFunc(m.GetBatch().GetRequests(), isGreedy) {
			return nil, refusal
		}
		return n.answer(m), nil
	}
}

func TestFirstReleaseRefusesOnlyTheCallAtFault(t *testing.T) {
	for reason, refusal := range map[ids.Reason]error{ids.ErrLimit: errFirstReleaseRate, ids.ErrDenied: refuse(ids.ErrDenied, "no")} {
		synctest.Test(t, func(t *testing.T) {
			n := newFakeCluster().start(t)
			greedy, modest := queueThree(t, n, n.firstRelease(refusal))
			wantError(t, <-greedy, reason)
			must.Succeed(t, errors.Join(<-modest[0], <-modest[1]))
		})
	}
}

func TestBatchThroughConnOnTheFirstRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		stub := idraftv1.NewIDServiceClient(connect(t, Config{}, n).Conn())
		batch := new(idraftv1.BatchRequest)
		for _, count := range []int64{2, 5000, 3} {
			batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: "ordered", Count: &count})
		}
		n.setScript(n.firstRelease(errFirstReleaseRate))
		_, err := stub.Batch(t.Context(), batch)
		wantError(t, err, ids.ErrLimit)

		batch.RefuseIndividually = true
		reply, err := stub.Batch(t.Context(), batch)
		must.Succeed(t, err)
		equal(t, "results", len(reply.GetResults()), 3)
		equal(t, "first", reply.GetResults()[0].GetRange().GetFirst(), 1)
		wantError(t, reply.GetResults()[1].GetError().AsError(), ids.ErrLimit)
		equal(t, "third", reply.GetResults()[2].GetRange().GetFirst(), 3)

		// Overload ends the calls, whether it comes first or after the refusal for the rate.
		busy, sent := refuse(ids.ErrLimit, "busy"), len(n.received())
		n.failFirst(busy, errFirstReleaseRate, busy)
		_, err = stub.Batch(t.Context(), batch)
		wantErrorText(t, err, "busy")
		reply, err = stub.Batch(t.Context(), batch)
		must.Succeed(t, err)
		wantErrorText(t, reply.GetResults()[2].GetError().AsError(), "busy")
		equal(t, "calls", len(n.received())-sent, 3)
	})
}

// Status names two members, of which n2 has the cluster's oldest command version.
func (n *fakeNode) Status(context.Context, *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	return &idraftv1.StatusResponse{Members: []*idraftv1.MemberStatus{
		{Member: &idraftv1.Member{Name: "n1", CommandVersion: firstCommandVersion + 1}},
		{Member: &idraftv1.Member{Name: "n2", CommandVersion: n.cluster.oldestVersion.Load()}},
	}}, nil
}

// The fake node creates whatever it is sent, as a node of the first release would after dropping the feature.
func TestEnsureRefusesByNameWhatAMemberWouldDrop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		c := connect(t, Config{}, cluster.start(t))
		for i, test := range []struct {
			feature string
			edit    func(*ids.Definition)
		}{
			{"series", func(d *ids.Definition) { d.Reset = ids.Daily }},
			{"series", func(d *ids.Definition) { d.Scoped = true }},
			{"format", func(d *ids.Definition) { d.TextFormat = "A{n}" }},
			{"ledger", func(d *ids.Definition) { d.Mode, d.Ledger = ids.Gapless, true }},
			{"shards", func(d *ids.Definition) { d.Shards = 4 }},
		} {
			d := ids.DefineCounter(fmt.Sprint("s", i))
			test.edit(&d)
			for _, version := range []uint32{0, firstCommandVersion} {
				cluster.oldestVersion.Store(version)
				err := c.Ensure(t.Context(), d)
				wantError(t, err, ids.ErrConflict)
				wantErrorText(t, err, fmt.Sprintf("lacks the feature %q, and the cluster has seen no later one on n2:", test.feature))
				wantError(t, nextError(t.Context(), c.Sequence(d.Name)), ids.ErrNotFound)
				must.Succeed(t, c.Ensure(t.Context(), ids.DefineCounter("plain")))
			}
			cluster.oldestVersion.Store(firstCommandVersion + 1)
			must.Succeed(t, c.Ensure(t.Context(), d))
			created, err := c.Sequence(d.Name).Definition(t.Context())
			must.Succeed(t, err)
			equal(t, "definition", created, d.WithDefaults())
		}
	})
}
