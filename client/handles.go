package client

import (
	"runtime"
	"sync"
	"weak"

	"github.com/idraft/idraft/ids"
)

const maxRetainedHandles = 1 << 17

// handleKey names a handle. The scope and the date are zero unless the caller chose them.
type handleKey struct {
	name, scope string
	date        ids.Date
}

// handleCache makes sure that a key has at most one live handle. Two handles would
// have two buffers, and the IDs that one client returns would no longer rise.
//
// It has a weak reference to every handle, so it finds one for as long as anyone
// else refers to it. It also retains a bounded number of handles by strong
// references, so that their buffers survive between calls of [Client.Sequence].
// Only a handle that the cluster has accepted is retained, so names that do not exist,
// and scopes and dates that are refused, evict nothing.
type handleCache struct {
	limit int

	mu    sync.RWMutex
	byKey map[handleKey]weak.Pointer[Sequence]
	// retained grows to limit and is then a ring, in which oldest is the index of
	// the next handle to evict.
	retained []*Sequence
	oldest   int
}

func newHandleCache(limit int) *handleCache {
	return &handleCache{limit: limit, byKey: map[handleKey]weak.Pointer[Sequence]{}}
}

// find returns the live handle for key, or nil. A handle that was evicted and is
// asked for again is retained again.
func (h *handleCache) find(key handleKey) *Sequence {
	h.mu.RLock()
	s := h.byKey[key].Value()
	h.mu.RUnlock()
	if s != nil && !s.retained.Load() && s.accepted.Load() {
		h.retain(s)
	}
	return s
}

// add registers s and returns it, unless another goroutine has registered a handle
// for its key meanwhile, in which case it returns that one.
func (h *handleCache) add(s *Sequence) *Sequence {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := handleKey{s.name, s.scope, s.date}
	if first := h.byKey[key].Value(); first != nil {
		return first
	}
	h.byKey[key] = weak.Make(s)
	runtime.AddCleanup(s, h.forget, key)
	return s
}

// forget runs after a handle has been garbage collected. It removes the entry for
// key, unless a newer handle has taken it.
func (h *handleCache) forget(key handleKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey[key].Value() == nil {
		delete(h.byKey, key)
	}
}

// accept records that the cluster has answered for s, and retains it.
func (h *handleCache) accept(s *Sequence) {
	if !s.accepted.Load() {
		s.accepted.Store(true)
		h.retain(s)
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
	for _, pointer := range h.byKey {
		if s := pointer.Value(); s != nil {
			live = append(live, s)
		}
	}
	h.retained, h.limit = nil, 0
	return live
}
