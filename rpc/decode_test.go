package rpc

import (
	"errors"
	"math"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestDecodeReadsSeriesAndShards(t *testing.T) {
	type response = idraftv1.DecodeResponse
	at := func(p uint64) *idraftv1.DecodeResponse_Position {
		return &idraftv1.DecodeResponse_Position{Position: p}
	}
	invoices := &idraftv1.Definition{Format: new("{scope}-{yyyy}-{n:5}"), Scoped: new(true), Reset_: idraftv1.NewReset(ids.Yearly)}
	// A Go program sends the max of ids.DefineCounter, which must not count as a choice.
	checked := &idraftv1.Definition{Format: new("{n:6}{check}"), Max: new(int64(math.MaxInt64))}
	sharded := &idraftv1.Definition{Shards: new(int64(16))}
	for _, c := range []struct {
		def  *idraftv1.Definition
		id   string
		want *response // nil for a refusal
	}{
		{invoices, "eu-1-2027-00042", &response{Id: 42, Number: new(int64(42)), Scope: "eu-1", Period: "2027-01-01", Content: at(41)}},
		{invoices, "eu-1-2027-00000", nil},
		{invoices, "42", nil},
		{checked, "0005724", &response{Id: 5724, Number: new(int64(572)), Content: at(571)}},
		{checked, "5724", &response{Id: 5724, Number: new(int64(572)), Content: at(571)}},
		{checked, "0007524", nil},
		{sharded, "37", &response{Id: 37, Shard: new(int64(5)), Content: at(1)}},
		{sharded, "15", nil},
	} {
		c.def.Name = "s"
		def, err := c.def.AsDefinition()
		must.Succeed(t, err)
		got, err := Decode(fsm.Sequence{Definition: def}, c.id)
		if c.want == nil && !errors.Is(err, ids.ErrInvalid) || c.want != nil && (err != nil || !proto.Equal(got, c.want)) {
			t.Errorf("%s gives %v and %v, want %v", c.id, got, err, c.want)
		}
	}
}
