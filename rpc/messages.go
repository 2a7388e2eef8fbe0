package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The server for clients decodes and encodes messages itself, so that it can check the
// budget before it decodes one, and count a reply that waits to be read.

const (
	// smallMessage is the most that is decoded before the caller is known.
	smallMessage = 2 << 10
	// maxUserMessage bounds the requests of methods that are not for admins. The largest
	// valid batch is smaller.
	maxUserMessage = 1 << 20
	// A decoded message can take this many times its size. An admin's worst case is a list
	// of empty messages. The only such list that others may send is a batch, which is
	// counted first.
	adminFactor = 64
	userFactor  = 8
)

// encoded is a message as it is on the wire.
type encoded []byte

// rawCodec leaves messages encoded.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.(encoded))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*encoded) = data.Materialize()
	return nil
}

// codingServer is a server with a rawCodec, on which ordinary services can be registered.
type codingServer struct {
	*grpc.Server
	interceptor *interceptor
}

// RegisterService wraps each handler of a service, so that it sees decoded messages.
func (s codingServer) RegisterService(desc *grpc.ServiceDesc, service any) {
	coding := *desc
	coding.Methods, coding.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, m := range desc.Methods {
		coding.Methods[i].Handler = s.interceptor.codeUnary("/"+desc.ServiceName+"/"+m.MethodName, m.Handler)
	}
	for i, m := range desc.Streams {
		method := "/" + desc.ServiceName + "/" + m.StreamName
		coding.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			metered := streamOf(stream.Context())
			defer metered.claim.Release()
			return m.Handler(service, &codingStream{ServerStream: stream, interceptor: s.interceptor, method: method, metered: metered})
		}
	}
	s.Server.RegisterService(&coding, service)
}

func (i *interceptor) codeUnary(method string, handler grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		metered := streamOf(ctx)
		defer metered.claim.Release()
		reply, err := handler(service, ctx, func(req any) error {
			var data encoded
			if err := receive(&data); err != nil {
				return err
			}
			metered.received()
			return i.decode(ctx, method, data, req)
		}, intercept)
		if err != nil {
			return nil, err
		}
		return metered.encode(reply)
	}
}

type codingStream struct {
	grpc.ServerStream
	interceptor *interceptor
	method      string
	metered     *meteredStream
	// working is the size on the wire of the request that the handler is working on.
	working int
}

func (s *codingStream) RecvMsg(req any) error {
	s.metered.handled(s.working)
	s.working = 0
	var data encoded
	if err := s.ServerStream.RecvMsg(&data); err != nil {
		return err
	}
	s.working = prefixBytes + len(data)
	return s.interceptor.decode(s.Context(), s.method, data, req)
}

func (s *codingStream) SendMsg(reply any) error {
	data, err := s.metered.encode(reply)
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(data)
}

// decode parses a request.
func (i *interceptor) decode(ctx context.Context, method string, data encoded, req any) (err error) {
	defer recoverAndMapError(i.log, method, &err)
	if size := int64(len(data)); size > smallMessage {
		policy, claim, factor := policies[method], budget.ClaimOf(ctx), int64(userFactor)
		switch {
		case policy.access == admins, policy.access == managers:
			// The call's own claim may be gone, since a stalled transfer leaves a read behind.
			claim, factor = claim.Conn.NewClaim(), adminFactor
			defer claim.Release()
		case size > maxUserMessage, policy.access == everyone:
			return ids.ErrInvalid.Errorf("a request of %d bytes is too large for %s", size, shortName(method))
		}
		if rights, err := i.admit(ctx, policy.access, claim, factor*size); err != nil {
			if policy.audit {
				i.audit.record(ctx, rights, method, nil, err)
			}
			return err
		}
		if count := countRequests(data, req); count > ids.MaxBatch {
			return errBatchSize(count)
		}
	}
	if err := proto.Unmarshal(data, req.(proto.Message)); err != nil {
		return ids.ErrInvalid.Errorf("the request is malformed: %v", err)
	}
	return nil
}

// countRequests returns how many requests a batch would have if data were decoded into req.
// Field 1 holds a StreamRequest's batch, and a batch's requests.
func countRequests(data []byte, req any) int {
	switch req.(type) {
	case *idraftv1.BatchRequest:
		return countFirstFields(data, 0)
	case *idraftv1.StreamRequest:
		return countFirstFields(data, 1)
	}
	return 0
}

// countFirstFields counts field 1 in data, or in the messages that lie depth levels below it
// in that field. It stops at malformed data, as decoding would.
func countFirstFields(data []byte, depth int) (count int) {
	for {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return count
		}
		if number == 1 && depth == 0 {
			count++
		} else if number == 1 && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			count += countFirstFields(inner, depth-1)
		}
		data = data[size:]
	}
}

// encode turns the call's claim into the bytes that its reply holds.
func (s *meteredStream) encode(reply any) (encoded, error) {
	defer s.claim.Release()
	data, err := proto.Marshal(reply.(proto.Message))
	if err == nil {
		s.queued(len(data))
	}
	return data, err
}
