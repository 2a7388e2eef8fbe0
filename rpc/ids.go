package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// idService implements IDService, which hands out IDs and leases.
type idService struct {
	idraftv1.UnimplementedIDServiceServer
	*router
	authorizer *authorizer
	// intercept is the unary interceptor, which Stream applies to each message.
	intercept grpc.UnaryServerInterceptor
	// draining ends when the node begins to stop.
	draining context.Context
}

func (s *idService) Next(ctx context.Context, req *idraftv1.NextRequest) (*idraftv1.NextResponse, error) {
	count := int64(1)
	if req.Count != nil {
		count = req.GetCount()
	}
	if count < 1 {
		return nil, errCount(count)
	}
	choice, err := parseChoice(req.GetSeries())
	if err := cmp.Or(err, s.requireSeries(req.GetSeries()), s.requireIf(req.GetNote() != "", fsm.LedgerFeature), s.requireIf(req.ShardKey != nil, fsm.ShardsFeature)); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Next_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.NextResponse, error) {
			list, err := leader.List(ctx, alloc.ListRequest{
				Sequence: req.GetSequence(), Series: choice, Count: count, Key: req.GetKey(), Note: req.GetNote(), ShardKey: req.ShardKey,
			})
			return &idraftv1.NextResponse{Ids: list.Numbers, Texts: list.Texts, Period: formatPeriod(list.Period), Route: s.route()}, err
		})
}

func errCount(count int64) error {
	return ids.ErrInvalid.Errorf("count must be at least 1, not %d", count)
}

func (s *idService) Range(ctx context.Context, req *idraftv1.RangeRequest) (*idraftv1.RangeResponse, error) {
	batch, err := s.Batch(ctx, &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{req}})
	if err != nil {
		return nil, err
	}
	result := batch.GetResults()[0]
	if err := result.GetError().AsError(); err != nil {
		return nil, err
	}
	return &idraftv1.RangeResponse{Range: result.GetRange(), Seen: result.GetSeen(), Period: result.GetPeriod(), Route: batch.GetRoute()}, nil
}

// Stream answers each message as a Batch, one at a time and in order. A batch that fails
// as a whole ends the stream.
func (s *idService) Stream(stream idraftv1.IDService_StreamServer) error {
	for s.draining.Err() == nil {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		batch, err := s.serveMessage(stream.Context(), req)
		if err != nil {
			return err
		}
		if err := stream.Send(&idraftv1.StreamResponse{Batch: batch}); err != nil {
			return err
		}
	}
	return ids.ErrUnavailable.Errorf("the node is stopping")
}

// serveMessage answers one message of a stream, within the message's own timeout.
func (s *idService) serveMessage(ctx context.Context, req *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
	if timeout := req.GetTimeout().AsDuration(); timeout > 0 {
		bounded := withLazyTimeout(ctx, timeout)
		defer bounded.release()
		ctx = bounded
	}
	info := grpc.UnaryServerInfo{FullMethod: idraftv1.IDService_Stream_FullMethodName}
	reply, err := s.intercept(ctx, req.GetBatch(), &info, func(ctx context.Context, _ any) (any, error) { return s.Batch(ctx, req.GetBatch()) })
	batch, _ := reply.(*idraftv1.BatchResponse)
	return batch, err
}

func (s *idService) Batch(ctx context.Context, req *idraftv1.BatchRequest) (*idraftv1.BatchResponse, error) {
	for _, r := range req.GetRequests() {
		if err := cmp.Or(s.requireSeries(r.GetSeries()), s.requireIf(r.GetNote() != "", fsm.LedgerFeature)); err != nil {
			return nil, err
		}
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Batch_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.BatchResponse, error) {
			results, err := leader.Ranges(ctx, parseRequests(req.GetRequests()))
			if err != nil {
				return nil, err
			}
			return &idraftv1.BatchResponse{Results: formatResults(results), Route: s.route()}, nil
		})
}

// parseRequests converts the requests of a batch. An invalid count or date becomes the error of
// its own request, so that it does not fail the others.
func parseRequests(messages []*idraftv1.RangeRequest) []alloc.Request {
	requests := make([]alloc.Request, len(messages))
	var seenText string // most requests of a batch have the same, which is parsed once
	var seenPeriod ids.Date
	var seenErr error
	for i, m := range messages {
		requests[i] = alloc.Request{
			Sequence:  m.GetSequence(),
			Count:     m.GetCount(),
			Key:       m.GetKey(),
			Seen:      ids.Position(m.GetSeen()),
			Refill:    m.GetRefill(),
			Scrambles: m.GetScrambles(),
			Finishes:  m.GetFinishes(),
			Note:      m.GetNote(),
		}
		if r := &requests[i]; m.Series != nil {
			if m.GetSeenPeriod() != seenText {
				seenText = m.GetSeenPeriod()
				seenPeriod, seenErr = ids.ParseDate(seenText)
			}
			if r.Series, r.Err = parseChoice(m.GetSeries()); r.Err == nil {
				r.SeenPeriod, r.Err = seenPeriod, seenErr
			}
		}
		if m.Count != nil && m.GetCount() < 1 {
			requests[i].Err = errCount(m.GetCount())
		}
	}
	return requests
}

// formatResults converts the results of a batch. Every range passes through here, so the
// messages share one backing array instead of being allocated one by one.
func formatResults(results []alloc.Result) []*idraftv1.RangeResult {
	messages := make([]*idraftv1.RangeResult, len(results))
	backing := make([]struct {
		result idraftv1.RangeResult
		ids    idraftv1.Range
	}, len(results))
	var period alloc.Period // most results of a batch have the same, and share its message
	var periodMessage *idraftv1.Period
	for i, r := range results {
		m := &backing[i]
		messages[i] = &m.result
		if r.Err != nil {
			m.result.Error = idraftv1.NewError(r.Err)
			continue
		}
		m.ids.First, m.ids.Count, m.ids.Increment = r.Range.First, r.Range.Count, r.Range.Increment
		if r.Period != period {
			period, periodMessage = r.Period, formatPeriod(r.Period)
		}
		m.result.Range, m.result.Seen, m.result.Period = &m.ids, uint64(r.Seen), periodMessage
	}
	return messages
}

func (s *idService) Lookup(ctx context.Context, req *idraftv1.LookupRequest) (*idraftv1.LookupResponse, error) {
	choice, err := parseChoice(req.GetSeries())
	if err := errors.Join(ids.CheckName(req.GetSequence()), ids.CheckKey(req.GetKey()), err, s.requireSeries(req.GetSeries())); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Lookup_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.LookupResponse, error) {
			found, err := leader.Lookup(ctx, alloc.Request{Sequence: req.GetSequence(), Series: choice, Key: req.GetKey(), Finishes: req.GetFinishes()})
			return &idraftv1.LookupResponse{Range: idraftv1.NewRange(found.Range), Period: formatPeriod(found.Period)}, err
		})
}

func (s *idService) Describe(ctx context.Context, req *idraftv1.DescribeRequest) (*idraftv1.DescribeResponse, error) {
	if err := ids.CheckName(req.GetSequence()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Describe_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.DescribeResponse, error) {
			sequence, err := leader.Describe(ctx, req.GetSequence())
			return &idraftv1.DescribeResponse{
				Definition: idraftv1.NewDefinition(sequence.Definition), ScrambleKey: []byte(sequence.ScrambleKey), Route: s.route(),
				Provisional: err == nil && s.node.State().NeverIssued(sequence),
			}, err
		})
}

func (s *idService) Peek(ctx context.Context, req *idraftv1.PeekRequest) (*idraftv1.PeekResponse, error) {
	choice, err := parseChoice(req.GetSeries())
	if err := cmp.Or(ids.CheckName(req.GetSequence()), err, s.requireSeries(req.GetSeries())); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Peek_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.PeekResponse, error) {
			value, err := leader.Peek(ctx, req.GetSequence(), choice, req.GetFinishes())
			return &idraftv1.PeekResponse{Value: value}, err
		})
}
