package alloc

import (
	"hash/maphash"
	"sync"
)

const (
	// tableShards keeps a shard so small that it grows within a millisecond.
	tableShards = 256
	minSlots    = 8
)

// windowTable finds the window of a sequence by its name. It has at most one for each sequence, so
// the limit on sequences bounds it.
//
// It is a hash table with linear probing, whose slots hold only a pointer, since a window knows its
// name. A million windows thus need 16 MB for their slots, where a Go map would need 56 MB.
type windowTable struct {
	seed   maphash.Seed
	shards [tableShards]tableShard
}

type tableShard struct {
	mu sync.RWMutex
	// slots has a length that is a power of two, and is at most half full.
	slots []*window
	count int
}

func newWindowTable() *windowTable {
	t := &windowTable{seed: maphash.MakeSeed()}
	for i := range t.shards {
		t.shards[i].slots = make([]*window, minSlots)
	}
	return t
}

// locate returns the shard of a name, and the rest of its hash.
func (t *windowTable) locate(name string) (*tableShard, uint64) {
	hash := maphash.String(t.seed, name)
	return &t.shards[hash%tableShards], hash / tableShards
}

// find returns the window of a sequence, or nil if it has none.
func (t *windowTable) find(name string) *window {
	s, hash := t.locate(name)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.slots[s.probe(hash, name)]
}

// findOrAdd returns the window of a sequence, and adds the one from open if it has none. Any other
// call for that name waits until open has returned.
func (t *windowTable) findOrAdd(name string, open func() (*window, error)) (*window, error) {
	s, hash := t.locate(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.slots[s.probe(hash, name)]; w != nil {
		return w, nil
	}
	w, err := open()
	if err != nil {
		return nil, err
	}
	if s.count++; 2*s.count > len(s.slots) {
		old := s.slots
		s.slots = make([]*window, 2*len(old))
		for _, moved := range old {
			if moved != nil {
				t.place(moved)
			}
		}
	}
	t.place(w)
	return w, nil
}

// remove forgets the window of a sequence, if it has one.
func (t *windowTable) remove(name string) {
	s, hash := t.locate(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.probe(hash, name)
	if s.slots[i] == nil {
		return
	}
	s.slots[i] = nil
	s.count--
	// The empty slot would end the search for a window that lies behind it.
	for i = s.wrap(i + 1); s.slots[i] != nil; i = s.wrap(i + 1) {
		moved := s.slots[i]
		s.slots[i] = nil
		t.place(moved)
	}
}

// place puts w into its shard, whose lock the caller holds.
func (t *windowTable) place(w *window) {
	s, hash := t.locate(w.name)
	s.slots[s.probe(hash, w.name)] = w
}

// probe returns the slot that holds the window of a name, or else the empty one where it belongs.
func (s *tableShard) probe(hash uint64, name string) uint64 {
	i := s.wrap(hash)
	for s.slots[i] != nil && s.slots[i].name != name {
		i = s.wrap(i + 1)
	}
	return i
}

func (s *tableShard) wrap(i uint64) uint64 { return i & uint64(len(s.slots)-1) }
