package source

import (
	"context"
	"strings"
	"sync"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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
