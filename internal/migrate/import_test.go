package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// nearlyFull is a cluster that has none of the counters, and little room. Filling a real
// one would take a million sequences.
type nearlyFull struct {
	idraftv1.AdminServiceClient
	room   *int64
	tokens int
}

func (c nearlyFull) Import(_ context.Context, request *idraftv1.ImportRequest, _ ...grpc.CallOption) (*idraftv1.ImportResponse, error) {
	if !request.GetDryRun() {
		return nil, errors.New("a plan must change nothing")
	}
	reply := &idraftv1.ImportResponse{Room: c.room}
	for range request.GetCounters() {
		reply.NewSequences++
		reply.Results = append(reply.Results, &idraftv1.ImportResult{Action: idraftv1.ImportAction_IMPORT_ACTION_CREATE})
	}
	return reply, nil
}

func (c nearlyFull) ListTokens(context.Context, *idraftv1.ListTokensRequest, ...grpc.CallOption) (*idraftv1.ListTokensResponse, error) {
	reply := new(idraftv1.ListTokensResponse)
	for i := range c.tokens {
		reply.Tokens = append(reply.Tokens, &idraftv1.Token{Name: fmt.Sprint(i)})
	}
	return reply, nil
}

func TestAPlanPastALimitFails(t *testing.T) {
	var dump Dump
	for i := range 2500 {
		dump.Counters = append(dump.Counters, Counter{Line: i + 1, Definition: ids.DefineCounter(fmt.Sprint(i)), Next: 1})
	}
	for _, secret := range []string{"sample-token-a", "sample-token-b"} {
		dump.Tokens = append(dump.Tokens, Token{Secret: secret, Sequences: []string{"0"}})
	}
	for name, c := range map[string]struct {
		cluster nearlyFull
		want    string
	}{
		"each batch fits, but not all": {nearlyFull{room: new(int64(2499))}, "add 2500 sequences, and the cluster's limit leaves room for 2499"},
		"one token too many":           {nearlyFull{tokens: fsm.MaxTokens - 1}, "add 2 tokens, and the cluster's limit leaves room for 1"},
		"an exact fit":                 {nearlyFull{room: new(int64(2500)), tokens: fsm.MaxTokens - 2}, ""},
		"the first release":            {nearlyFull{}, ""},
	} {
		job := Job{Admin: c.cluster, Dump: dump}
		_, err := job.Plan(t.Context(), func(string, ...any) {})
		if (err == nil) != (c.want == "") || err != nil && (!errors.Is(err, ids.ErrLimit) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
