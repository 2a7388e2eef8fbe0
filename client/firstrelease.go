package client

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// refusedForOne reports whether err, which failed a whole batch, may be meant for only
// one of its requests. That happens only on a node of the first release, which ignores
// RefuseIndividually. The client then sends each request alone.
//
// Such a node reports a token's rate and its own load with the same reason, so only the
// text, which that release has fixed, tells them apart. A node that is overloaded must
// not get more calls in return.
func refusedForOne(err error) bool {
	return errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrLimit) && strings.Contains(err.Error(), "IDs a second")
}

// invokeEach answers batch with a call for each request, in order. After a call has
// failed for a cause other than its request, the remaining requests get that error and
// are not sent.
func (c *failoverConn) invokeEach(ctx context.Context, batch *idraftv1.BatchRequest, reply *idraftv1.BatchResponse, options []grpc.CallOption) {
	reply.Reset()
	var err error
	for _, request := range batch.GetRequests() {
		var one idraftv1.BatchResponse
		if err == nil || refusedForOne(err) {
			alone := &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{request}}
			err = c.invoke(ctx, idraftv1.IDService_Batch_FullMethodName, alone, &one, options)
		}
		if err != nil {
			reply.Results = append(reply.Results, &idraftv1.RangeResult{Error: idraftv1.NewError(err)})
		} else {
			reply.Results, reply.Route = append(reply.Results, one.GetResults()...), one.GetRoute()
		}
	}
}

// firstCommandVersion is the command version of the first release.
const firstCommandVersion = 1

// checkUnderstood refuses a definition with a feature that the first release lacks, while a
// member runs that release. Later nodes check this themselves, but such a member would drop the
// feature and create a plain sequence.
func (c *Client) checkUnderstood(ctx context.Context, d ids.Definition) error {
	var feature string
	switch {
	case d.HasSeries():
		feature = "series"
	case d.TextFormat != "":
		feature = "format"
	case d.Ledger:
		feature = "ledger"
	case d.Shards != 0:
		feature = "shards"
	default:
		return nil
	}
	status, err := idraftv1.NewAdminServiceClient(c.conn).Status(ctx, new(idraftv1.StatusRequest))
	var behind []string
	for _, m := range status.GetMembers() {
		if m.GetMember().GetCommandVersion() <= firstCommandVersion {
			behind = append(behind, m.GetMember().GetName())
		}
	}
	if behind != nil {
		return ids.ErrConflict.Errorf("the first release lacks the feature %q, and the cluster has seen no later one on %s: upgrade first",
			feature, strings.Join(behind, ", "))
	}
	return err
}
