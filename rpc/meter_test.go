package rpc

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestFramesAreFoundHoweverTheyAreSplit(t *testing.T) {
	wire := slices.Concat(
		make([]byte, prefaceBytes),
		[]byte{0, 0, 3, frameHeaders, 4, 0, 0, 0, 1, 9, 9, 9},
		[]byte{0, 0, 0, frameData, flagEndStream, 0x80, 0, 0, 1}, // with the reserved bit
		[]byte{0, 1, 0, frameData, 0, 0, 0, 1, 3}, make([]byte, 256),
		[]byte{0, 0, 4, frameReset, 0, 0, 0, 1, 3, 0, 0, 0, 8},
	)
	want := []frame{{3, frameHeaders, 4, 1}, {0, frameData, flagEndStream, 1}, {256, frameData, 0, 259}, {4, frameReset, 0, 259}}
	for size := 1; size <= len(wire); size++ {
		var got []frame
		scanner := frameScanner{skip: prefaceBytes}
		for piece := range slices.Chunk(wire, size) {
			scanner.scan(piece, func(f frame) { got = append(got, f) })
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in pieces of %d: %v", size, got)
		}
	}
}

func TestAForwardedKeyIsNeverRefusedForGood(t *testing.T) {
	full := budget.New(budget.Config{Bytes: budget.MinBytes})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for err := error(nil); err == nil; {
		err = full.NewClaim(nil).Cover(ended, streamBytes, budget.Admin)
	}
	keyed := &idraftv1.RangeRequest{Key: "k"}
	for req, want := range map[any]error{
		&idraftv1.NextRequest{}:                                               ids.ErrLimit,
		&idraftv1.NextRequest{Key: "k"}:                                       ids.ErrUnavailable,
		&idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{}}}:        ids.ErrLimit,
		&idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{}, keyed}}: ids.ErrUnavailable,
	} {
		if err := coverForwarded(ended, full.NewClaim(nil), budget.Cost(req), idraftv1.IDService_Batch_FullMethodName, req); !errors.Is(err, want) {
			t.Errorf("%v: %v, want %v", req, err, want)
		}
	}
}

func TestRequestsAreCountedAsTheyWouldBeDecoded(t *testing.T) {
	batch := &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{}, {Sequence: "a"}, {}}, RefuseIndividually: true}
	for _, message := range []proto.Message{batch, &idraftv1.StreamRequest{Batch: batch, Timeout: durationpb.New(time.Second)}} {
		data, err := proto.Marshal(message)
		must.Succeed(t, err)
		// Two messages in a row decode as one, with the requests of both.
		if once, twice := countRequests(data, message), countRequests(slices.Concat(data, data, data[:1]), message); once != 3 || twice != 6 {
			t.Errorf("%T: %d and %d", message, once, twice)
		}
	}
}
