// Package source is all that a front knows of idraft: the unary calls of its API.
package backend

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Timeout is how long a front lets a request wait, for an election above all. It
// is just under the five seconds after which Tinyid's client gives up.
const Timeout = 4800 * time.Millisecond

// MaxHeldRange is the longest range that an agent looks for in its runway.
const MaxHeldRange = 1000

// Source answers on a node or on an agent. Each call is authorised, limited and
// counted there, and its error matches one of package ids.
type Source struct {
	IDs   idraftv1.IDServiceClient
	Admin idraftv1.AdminServiceClient

	shapes shapes
}

// New returns the Source behind conn.
func New(conn grpc.ClientConnInterface) *Source {
	return &Source{IDs: idraftv1.NewIDServiceClient(conn), Admin: idraftv1.NewAdminServiceClient(conn)}
}

// WithCaller returns the context for calls on behalf of a caller, whose token
// may be empty.
func WithCaller(ctx context.Context, token, address string) context.Context {
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: callerAddress(address)})
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

type callerAddress string

var _ net.Addr = callerAddress("")

func (callerAddress) Network() string  { return "front" }
func (a callerAddress) String() string { return string(a) }

const maxShapes = 100_000

// Shape is the fields of a definition that never change and that decide whether a
// front can serve it.
type Shape struct {
	Kind      ids.Kind
	Mode      ids.Mode
	Increment int64
}

type shapes struct {
	mu     sync.RWMutex
	byName map[string]Shape
}

// Shape lets a front refuse a request before it costs an ID. The answer is
// cached, so it proves neither the caller's rights nor that the sequence exists.
func (s *Source) Shape(ctx context.Context, name string) (Shape, error) {
	s.shapes.mu.RLock()
	shape, known := s.shapes.byName[name]
	s.shapes.mu.RUnlock()
	if known {
		return shape, nil
	}
	if err := ids.CheckName(name); err != nil {
		return Shape{}, err
	}
	reply, err := s.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if err != nil {
		return Shape{}, err
	}
	def, err := reply.GetDefinition().AsDefinition()
	if err != nil {
		return Shape{}, err
	}
	shape = Shape{Kind: def.Kind, Mode: def.Mode, Increment: def.Increment}

	s.shapes.mu.Lock()
	defer s.shapes.mu.Unlock()
	if s.shapes.byName == nil || len(s.shapes.byName) >= maxShapes {
		s.shapes.byName = make(map[string]Shape)
	}
	s.shapes.byName[strings.Clone(name)] = shape
	return shape, nil
}
