package client

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"weak"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const maxRetainedHandles = 1 << 17

// handleCache gives each name at most one live handle, since two buffers would
// break the rise of Next. It finds a handle for as long as anyone holds it, and
// itself holds a bounded number, all of sequences that proved to exist.
type handleCache struct {
	limit int

	mu     sync.RWMutex
	byName map[string]weak.Pointer[Sequence]
	// kept is a ring once it is full, with its oldest handle at hand.
	retained []*Sequence
	oldest   int
}

func newHandleCache(limit int) *handleCache {
	return &handleCache{limit: limit, byName: map[string]weak.Pointer[Sequence]{}}
}

// find returns the live handle for name, or nil.
func (h *handleCache) find(name string) *Sequence {
	h.mu.RLock()
	s := h.byName[name].Value()
	h.mu.RUnlock()
	if s != nil && !s.retained.Load() && s.definition.Load() != nil {
		h.retain(s)
	}
	return s
}

// add returns s, or the handle that got there first.
func (h *handleCache) add(s *Sequence) *Sequence {
	h.mu.Lock()
	defer h.mu.Unlock()
	if first := h.byName[s.name].Value(); first != nil {
		return first
	}
	h.byName[s.name] = weak.Make(s)
	runtime.AddCleanup(s, h.forget, s.name)
	return s
}

func (h *handleCache) forget(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName[name].Value() == nil {
		delete(h.byName, name)
	}
}

// keep holds on to s, and so to its buffer, in place of the oldest handle.
func (h *handleCache) retain(s *Sequence) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.limit == 0 || s.retained.Swap(true) {
		return
	}
	if len(h.retained) < h.limit {
		h.retained = append(h.retained, s)
		return
	}
	h.retained[h.oldest].retained.Store(false)
	h.retained[h.oldest] = s
	h.oldest = (h.oldest + 1) % h.limit
}

// release stops holding handles, for good, and returns the live ones.
func (h *handleCache) close() []*Sequence {
	h.mu.Lock()
	defer h.mu.Unlock()
	var live []*Sequence
	for _, pointer := range h.byName {
		if s := pointer.Value(); s != nil {
			live = append(live, s)
		}
	}
	h.retained, h.limit = nil, 0
	return live
}

// Definition returns the definition as this handle first fetched it. What shapes
// its IDs never changes; limits such as Max and the workers may be out of date.
func (s *Sequence) Definition(ctx context.Context) (ids.Definition, error) {
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadDefinition(ctx)
	if err != nil {
		return ids.Definition{}, err
	}
	return *d, nil
}

// learn returns the definition. Concurrent callers share the fetch, and a
// failure is not remembered.
func (s *Sequence) loadDefinition(ctx context.Context) (*ids.Definition, error) {
	if s.client.tasks.stopped() {
		return nil, ErrClosed
	}
	if d := s.definition.Load(); d != nil {
		return d, nil
	}
	if err := ids.CheckName(s.name); err != nil {
		return nil, err
	}
	for waited := false; ; waited = true {
		s.mu.Lock()
		if d := s.definition.Load(); d != nil {
			s.mu.Unlock()
			return d, nil
		}
		f := s.fetching
		if f == nil {
			f = newFuture()
			s.fetching = f
			s.mu.Unlock()
			return s.fetchDefinition(ctx, f)
		}
		s.mu.Unlock()
		if err := s.client.await(ctx, f); err != nil {
			return nil, err
		}
		if waited && f.refusal != nil {
			return nil, f.refusal
		}
	}
}

// lead fetches the definition for all who wait on f.
func (s *Sequence) fetchDefinition(ctx context.Context, f *future) (*ids.Definition, error) {
	d, err := s.describe(ctx)
	if err == nil {
		s.definition.Store(d)
		s.client.handles.retain(s)
	} else if !errors.Is(err, ids.ErrUnavailable) {
		f.refusal = err
	}
	s.mu.Lock()
	s.fetching = nil
	s.mu.Unlock()
	close(f.done)
	return d, err
}

func (s *Sequence) describe(ctx context.Context) (*ids.Definition, error) {
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Describe(ctx, &idraftv1.DescribeRequest{Sequence: s.name})
	if err != nil {
		return nil, err
	}
	d, err := reply.GetDefinition().AsDefinition()
	switch {
	case err != nil:
		return nil, badReply("the definition of sequence %q: %v", s.name, err)
	case d.Name != s.name:
		return nil, badReply("sequence %q was described where %q was asked for", d.Name, s.name)
	}
	if d.Kind == ids.Scrambled {
		if s.scrambler, err = ids.NewScrambler(d, reply.GetScrambleKey()); err != nil {
			return nil, badReply("the key of sequence %q: %v", s.name, err)
		}
	}
	return &d, nil
}
