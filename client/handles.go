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

// handleCache makes sure that a name has at most one live handle. Two handles would
// have two buffers, and the IDs that one client returns would no longer rise.
//
// It has a weak reference to every handle, so it finds one for as long as anyone
// else refers to it. It also retains a bounded number of handles by strong
// references, so that their buffers survive between calls of [Client.Sequence].
// Only a handle whose definition has been fetched is retained, so names that do not
// exist evict nothing.
type handleCache struct {
	limit int

	mu     sync.RWMutex
	byName map[string]weak.Pointer[Sequence]
	// retained grows to limit and is then a ring, in which oldest is the index of
	// the next handle to evict.
	retained []*Sequence
	oldest   int
}

func newHandleCache(limit int) *handleCache {
	return &handleCache{limit: limit, byName: map[string]weak.Pointer[Sequence]{}}
}

// find returns the live handle for name, or nil. A handle that was evicted and is
// asked for again is retained again.
func (h *handleCache) find(name string) *Sequence {
	h.mu.RLock()
	s := h.byName[name].Value()
	h.mu.RUnlock()
	if s != nil && !s.retained.Load() && s.definition.Load() != nil {
		h.retain(s)
	}
	return s
}

// add registers s and returns it, unless another goroutine has registered a handle
// for the name meanwhile, in which case it returns that one.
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

// forget runs after a handle has been garbage collected. It removes the entry for
// name, unless a newer handle has taken it.
func (h *handleCache) forget(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName[name].Value() == nil {
		delete(h.byName, name)
	}
}

// retain keeps s, and with it its buffer, from being garbage collected. If the
// cache is full, it evicts the oldest handle.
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

// close drops the strong references, prevents new ones, and returns the handles
// that are still live.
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

// Definition returns the definition as this handle has fetched it. The settings
// that shape its IDs never change once one is issued; limits such as Max and the
// workers may be out of date. For a unique sequence with few IDs left, RangeSize is
// lowered to the number that a client may buffer.
func (s *Sequence) Definition(ctx context.Context) (ids.Definition, error) {
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadDefinition(ctx)
	if err != nil {
		return ids.Definition{}, err
	}
	return *d, nil
}

// loadDefinition returns the definition, and fetches it on first use. Of concurrent
// callers, one fetches and the others wait for it. An error is not cached, so a
// sequence that is created later is found.
func (s *Sequence) loadDefinition(ctx context.Context) (*ids.Definition, error) {
	if s.client.tasks.stopped() {
		return nil, ErrClosed
	}
	if d := s.definition.Load(); d != nil {
		if s.provisional.Load() {
			return s.replaceProvisional(ctx)
		}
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
		// The first fetch that this caller waited for may have been sent before it
		// arrived, so only the refusal of a later one applies to it. See future.
		if waited && f.refusal != nil {
			return nil, f.refusal
		}
	}
}

// fetchDefinition fetches and stores the definition, and then wakes the callers
// that wait on f. If ctx ends first, f has no refusal, and one of them takes over.
func (s *Sequence) fetchDefinition(ctx context.Context, f *future) (*ids.Definition, error) {
	latest, err := s.describe(ctx)
	if err == nil {
		s.scrambler = latest.scrambler
		s.provisional.Store(latest.provisional)
		s.definition.Store(latest.Definition)
		s.client.handles.retain(s)
	} else if !errors.Is(err, ids.ErrUnavailable) {
		f.refusal = err
	}
	s.mu.Lock()
	s.fetching = nil
	s.mu.Unlock()
	close(f.done)
	return latest.Definition, err
}

// replaceProvisional fetches a provisional definition again. With an outdated one, the
// handle would give IDs the wrong prefix, or count its position from the wrong start and
// then report that the cluster has gone backwards.
func (s *Sequence) replaceProvisional(ctx context.Context) (*ids.Definition, error) {
	old := s.definition.Load()
	latest, err := s.describe(ctx)
	switch {
	case err != nil:
		return nil, err
	case latest.scrambler != nil:
		// Other callers read s.scrambler without a lock, so it cannot be set now.
		return nil, ids.ErrConflict.Errorf("counter %q has been created again as a scrambled sequence: restart this client", s.name)
	}
	// Of concurrent replies the first is kept, so that a late one cannot undo a newer one.
	if s.definition.CompareAndSwap(old, latest.Definition) && !latest.provisional {
		s.provisional.Store(false)
	}
	return s.definition.Load(), nil
}

// fetchLimits brings the max and the range sizes of a fetched definition up to date.
func (s *Sequence) fetchLimits(ctx context.Context) error {
	latest, err := s.describe(ctx)
	if err != nil {
		return err
	}
	d := *s.definition.Load()
	if latest.Kind != d.Kind || latest.Start != d.Start || latest.Increment != d.Increment {
		return badReply("sequence %q has changed its kind, start or increment", s.name)
	}
	d.Max, d.RangeSize, d.MaxRange = latest.Max, latest.RangeSize, latest.MaxRange
	s.definition.Store(&d)
	return nil
}

// description is a checked reply to Describe.
type description struct {
	*ids.Definition
	// scrambler is nil unless the sequence is scrambled.
	scrambler *ids.Scrambler
	// provisional is set for a counter that has issued no ID.
	provisional bool
}

// describe makes the Describe call and checks its reply.
func (s *Sequence) describe(ctx context.Context) (description, error) {
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Describe(ctx, &idraftv1.DescribeRequest{Sequence: s.name})
	if err != nil {
		return description{}, err
	}
	d, err := reply.GetDefinition().AsDefinition()
	switch {
	case err != nil:
		return description{}, badReply("the definition of sequence %q: %v", s.name, err)
	case d.Name != s.name:
		return description{}, badReply("sequence %q was described where %q was asked for", d.Name, s.name)
	}
	checked := description{Definition: &d, provisional: reply.GetProvisional() && d.Kind == ids.Counter}
	if d.Kind == ids.Scrambled {
		if checked.scrambler, err = ids.NewScrambler(d, reply.GetScrambleKey()); err != nil {
			return description{}, badReply("the key of sequence %q: %v", s.name, err)
		}
	}
	return checked, nil
}
