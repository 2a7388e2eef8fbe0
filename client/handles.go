package client

import (
	"runtime"
	"sync"
	"weak"
)

const maxKeptHandles = 1 << 17

// handleCache gives each name at most one live handle, since two buffers would
// break the rise of Next. It finds a handle for as long as anyone holds it, and
// itself holds a bounded number, all of sequences that proved to exist.
type handleCache struct {
	limit int

	mu     sync.RWMutex
	byName map[string]weak.Pointer[Sequence]
	// kept is a ring once it is full, with its oldest handle at hand.
	kept []*Sequence
	hand int
}

func newHandleCache(limit int) *handleCache {
	return &handleCache{limit: limit, byName: map[string]weak.Pointer[Sequence]{}}
}

// find returns the live handle for name, or nil.
func (h *handleCache) find(name string) *Sequence {
	h.mu.RLock()
	s := h.byName[name].Value()
	h.mu.RUnlock()
	if s != nil && !s.kept.Load() && s.definition.Load() != nil {
		h.keep(s)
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
func (h *handleCache) keep(s *Sequence) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.limit == 0 || s.kept.Swap(true) {
		return
	}
	if len(h.kept) < h.limit {
		h.kept = append(h.kept, s)
		return
	}
	h.kept[h.hand].kept.Store(false)
	h.kept[h.hand] = s
	h.hand = (h.hand + 1) % h.limit
}

// release stops holding handles, for good, and returns the live ones.
func (h *handleCache) release() []*Sequence {
	h.mu.Lock()
	defer h.mu.Unlock()
	var live []*Sequence
	for _, pointer := range h.byName {
		if s := pointer.Value(); s != nil {
			live = append(live, s)
		}
	}
	h.kept, h.limit = nil, 0
	return live
}
