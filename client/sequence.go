package client

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Sequence is the handle of one sequence, or of a scope or a date within it. Get it
// from [Client.Sequence].
type Sequence struct {
	buffer buffer

	*shared
	// scope and date choose the series. The zero date is the current period.
	scope string
	date  ids.Date
	// generator is set once this handle has minted Snowflake IDs in this process.
	generator atomic.Pointer[generator]
	// seen is used only by the batcher's goroutine.
	seen seenPeriods
	// accepted is set once the cluster has answered for this handle, and retained says
	// whether the handleCache holds a strong reference to it.
	accepted, retained atomic.Bool
}

func newSequence(c *Client, name string) *Sequence {
	// The name may be a slice of a far larger string, such as a request line.
	// Cloning it keeps the handle from pinning that memory.
	s := &Sequence{shared: &shared{client: c, name: strings.Clone(name)}}
	s.base, s.buffer.sequence = s, s
	return s
}

// Scope returns the handle for one scope of a scoped sequence, such as a tenant's,
// without I/O. It keeps the date of s, and has a runway of its own.
func (s *Sequence) Scope(scope string) *Sequence { return s.sibling(scope, s.date) }

// On returns the handle for the period in which date lies, without I/O. It keeps the
// scope of s. The zero date stands for the current period, as it does until On is called.
//
// Each date has a handle and a runway of its own, so name a month or a year by its first day.
// A period that has ended has no runway: each call for it goes to the cluster.
func (s *Sequence) On(date ids.Date) *Sequence { return s.sibling(s.scope, date) }

func (s *Sequence) sibling(scope string, date ids.Date) *Sequence {
	if scope == s.scope && date == s.date {
		return s
	}
	if found := s.client.handles.find(handleKey{s.name, scope, date}); found != nil {
		return found
	}
	other := &Sequence{shared: s.shared, scope: strings.Clone(scope), date: date}
	other.buffer.sequence = other
	return s.client.handles.add(other)
}

// series returns the handle's series in a period.
func (s *Sequence) series(p period) ids.Series { return ids.Series{Scope: s.scope, Period: p.first} }

// loadChosen is loadDefinition for calls that go on to use the handle's series. It
// refuses a scope or a date that the sequence does not take, which a node of the first
// release would ignore.
func (s *Sequence) loadChosen(ctx context.Context) (*definition, error) {
	d, err := s.loadDefinition(ctx)
	if err == nil && (d.Scoped || s != s.base) {
		err = d.CheckChoice(s.scope, s.date)
	}
	return d, err
}

// Range returns exactly count contiguous IDs. If count is 0, it returns the
// sequence's range size, or all that is left if that is less. They come from the
// cluster, never from the buffer. Only a counter with neither a format nor shards has
// ranges.
func (s *Sequence) Range(ctx context.Context, count int64) (ids.Range, error) {
	return s.exactRange(ctx, "", count)
}

// RangeWithKey is [Sequence.Range] for a gapless sequence: for as long as the
// cluster keeps key, repeating the call returns the same range, and repeating
// it with another count fails with [ids.ErrKeyReused]. Once the key has been
// dropped (see [ids.Definition.KeyRetention]), the call gets a new range.
func (s *Sequence) RangeWithKey(ctx context.Context, key string, count int64) (ids.Range, error) {
	if err := ids.CheckKey(key); err != nil {
		return ids.Range{}, err
	}
	return s.exactRange(ctx, key, count)
}

func (s *Sequence) exactRange(ctx context.Context, key string, count int64) (ids.Range, error) {
	if count < 0 {
		return ids.Range{}, ids.ErrInvalid.Errorf("count must be at least 1, not %d", count)
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadCounterDefinition(ctx)
	if err != nil {
		return ids.Range{}, err
	}
	granted, err := s.request(ctx, d, rangeRequest{count: count, key: key})
	return granted.Range, err
}

// loadCounterDefinition is loadChosen for calls that return a range. It refuses every
// sequence whose values are not IDs, so that they are never handed out as if they were.
func (s *Sequence) loadCounterDefinition(ctx context.Context) (*definition, error) {
	d, err := s.loadChosen(ctx)
	switch {
	case err != nil:
		return nil, err
	case d.Kind != ids.Counter:
		return nil, ids.ErrInvalid.Errorf("sequence %q is a %v sequence, and only a counter has ranges: ask for the next IDs instead", s.name, d.Kind)
	case d.NeedsFinishing():
		return nil, ids.ErrInvalid.Errorf("sequence %q has a format or shards, so its IDs form no range: use Next, NextText or Issue", s.name)
	}
	return d, nil
}

// request gets one range of the handle's series from the cluster. A gapless request
// without a key is given a generated one here, once, so that all its retries carry the
// same key.
func (s *Sequence) request(ctx context.Context, d *definition, req rangeRequest) (grant, error) {
	req.sequence, req.date, req.finishes = s, s.date, d.NeedsFinishing()
	if req.key == "" && d.Mode == ids.Gapless {
		req.key = s.client.keys.next()
	}
	return s.client.batcher.do(ctx, req)
}

// DiscardBelow drops the IDs lower than id that this handle has buffered of a counter.
// Call it after advancing the sequence to id, because advancing does not reach the IDs
// that clients have already buffered. With a format, id is the number within the ID.
func (s *Sequence) DiscardBelow(id int64) {
	if d := s.definition.Load(); d != nil && d.Kind == ids.Counter {
		s.buffer.raiseFloor(id)
	}
}

// Lookup returns the range that was granted under key in the handle's scope, in whatever
// period, without taking any IDs. It fails with [ids.ErrNotFound] if the cluster does not
// keep the key.
func (s *Sequence) Lookup(ctx context.Context, key string) (ids.Range, error) {
	if err := ids.CheckKey(key); err != nil {
		return ids.Range{}, err
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadCounterDefinition(ctx)
	if err != nil {
		return ids.Range{}, err
	}
	req := &idraftv1.LookupRequest{Sequence: s.name, Key: key}
	if d.HasSeries() {
		req.Series = idraftv1.NewSeriesChoice(s.scope, 0)
	}
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Lookup(ctx, req)
	if err != nil {
		return ids.Range{}, err
	}
	r := reply.GetRange().AsRange()
	if _, err := positionOf(&d.Definition, r); err != nil {
		return ids.Range{}, err
	}
	return r, nil
}
