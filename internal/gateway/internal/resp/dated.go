package resp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/datedkey"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// noDatedKey says of a key that ends in a date why it is only a name. A caller may not learn
// whether it is the sequence or the right that is missing.
const noDatedKey = "no dated key of a sequence that resets and that the token may use"

// errNoNumber is why a dated key does not exist yet.
var errNoNumber = ids.ErrNotFound.Errorf("the series has issued no number")

// dated returns the series that a key stands for, or nil if the key is only a name.
func (c *conn) dated(key []byte) (*cachedSequence, error) {
	if s := c.cached(key); s != nil {
		if s.series == nil {
			return nil, nil
		}
		return s, nil
	}
	name := string(key)
	if _, looksDated := datedkey.Parse(name); !looksDated {
		return nil, nil
	}
	ctx, cancel := c.callContext()
	defer cancel()
	if err := c.admit(ctx); err != nil {
		return nil, err
	}
	dated, found, err := c.server.backend.ResolveDatedKey(ctx, c.pending.token, name)
	if !found {
		delete(c.sequences, name)
		return nil, err
	}
	info, err := c.server.backend.CachedInfo(ctx, dated.Sequence)
	if err != nil {
		return nil, err
	}
	s := newCachedSequence(dated.Sequence, info, dated.Series)
	s.due = dated.Due
	c.remember(name, s)
	return s, nil
}

// isDue reports whether s is the series of a dated key that must be resolved again.
func (s *cachedSequence) isDue() bool { return s.series != nil && time.Until(s.due) <= 0 }

// peekSeries is peek for a dated key.
func (c *conn) peekSeries(ctx context.Context, s *cachedSequence) (int64, error) {
	reply, err := c.server.backend.IDs.Peek(ctx, &idraftv1.PeekRequest{Sequence: s.name, Series: s.series, Finishes: s.Formatted})
	return reply.GetValue(), err
}

// seriesValue is value for a dated key. As in Redis, the key is missing until it is set or
// incremented.
func (c *conn) seriesValue(s *cachedSequence) (int64, error) {
	ctx, cancel := c.callContext()
	defer cancel()
	value, err := c.peekSeries(ctx, s)
	if err == nil && !c.seriesExists(s, value) {
		err = errNoNumber
	}
	return value, err
}

func (c *conn) seriesExists(s *cachedSequence, value int64) bool {
	return value >= s.Start || c.server.zeroed.has(counterOf(s.one))
}

// storeSeries is store for a dated key. It never creates a sequence.
func (c *conn) storeSeries(s *cachedSequence, a assignment) (done bool, err error) {
	ctx, cancel := c.callContext()
	defer cancel()
	current, err := c.peekSeries(ctx, s)
	switch exists := c.seriesExists(s, current); {
	case err != nil, exists && !a.mayRaise, !exists && !a.mayCreate:
		return false, err
	case current < s.Start && a.value < s.Start:
		c.server.zeroed.add(counterOf(s.one)) // it raises nothing, and so needs no right to manage
		return true, nil
	case !a.mayRaise:
		return c.seed(ctx, s, a.value)
	}
	return true, c.advance(ctx, s.name, s.series, current, a.value)
}

// seed takes the numbers of a series up to value, and reports whether they were its first.
//
// An application whose SETNX of 1 succeeds uses the number 1, so only one caller may succeed. A
// raise would not tell who came first. A caller that comes second leaves a gap.
func (c *conn) seed(ctx context.Context, s *cachedSequence, value int64) (bool, error) {
	if s.Mode == ids.Gapless {
		return false, fmt.Errorf("sequence %q is gapless, and NX cannot raise its series: use a plain SET", s.name)
	}
	reply, err := c.server.backend.IDs.Range(ctx, s.request((value-s.Start)/s.Increment+1))
	if errors.Is(err, ids.ErrInvalid) {
		return false, fmt.Errorf("NX takes the numbers up to %d, which a plain SET need not: %w", value, err)
	}
	return err == nil && reply.GetRange().GetFirst() == s.Start, err
}

// maxZeroed bounds a zeroedSeries. An entry takes under 1 KB.
const maxZeroed = 4096

// zeroedSeries holds the series whose keys were set below their start, usually to 0. The cluster
// stores nothing for that, but a caller such as Spring's RedisAtomicLong fails if it then reads nil.
// A series matters here only until its first number, so the set is emptied when it is full.
type zeroedSeries struct {
	mu  sync.Mutex
	set map[counterID]bool
}

func (z *zeroedSeries) add(id counterID) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.set == nil || len(z.set) == maxZeroed {
		z.set = make(map[counterID]bool)
	}
	z.set[id] = true
}

func (z *zeroedSeries) has(id counterID) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	return z.set[id]
}
