package client

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Sequence is the handle of one sequence. Get it from [Client.Sequence].
type Sequence struct {
	buffer buffer

	client     *Client
	name       string
	definition atomic.Pointer[ids.Definition]
	// scrambler is nil unless the sequence is scrambled. It is set before
	// definition is stored, so whoever has loaded the definition may read it
	// without a lock.
	scrambler *ids.Scrambler
	// provisional is set while the sequence is a counter that is not known to have
	// issued an ID, and so may yet be deleted and created with another definition.
	// It is set before definition is first stored, and afterwards only cleared.
	provisional atomic.Bool
	// generator is set once a Snowflake sequence mints in this process.
	generator atomic.Pointer[generator]
	// seen is the position just past the highest range that this handle has
	// received. It is sent with every request and compared with every reply, to
	// detect a cluster that has gone backwards. Only the batcher's goroutine uses
	// it.
	seen ids.Position
	// retained says whether the handleCache holds a strong reference to this
	// handle.
	retained atomic.Bool

	// mu guards fetching, which is the fetch of the definition that is in flight,
	// if any.
	mu       sync.Mutex
	fetching *future
}

func newSequence(c *Client, name string) *Sequence {
	// The name may be a slice of a far larger string, such as a request line.
	// Cloning it keeps the handle from pinning that memory.
	s := &Sequence{client: c, name: strings.Clone(name)}
	s.buffer.sequence = s
	return s
}

// Next returns one ID. While IDs are buffered, or a Snowflake lease covers the
// present time, it neither blocks on the network nor looks at ctx. UUIDs need
// [Sequence.NextText].
//
// Successive calls on one client return rising IDs, except for scrambled IDs, and
// Snowflake IDs under [ids.ClockBits] or [Config.Unbuffered].
func (s *Sequence) Next(ctx context.Context) (int64, error) {
	// The fast path claims an ID from the buffer's open block with one atomic add.
	if b := s.buffer.open.Load(); b != nil {
		if taken := b.taken.Add(1); taken <= b.Count {
			if b.scrambler != nil {
				return b.scrambler.Scramble(b.At(taken - 1)), nil
			}
			return b.At(taken - 1), nil
		}
	}
	var one [1]int64
	if err := s.fill(ctx, one[:]); err != nil {
		return 0, err
	}
	return one[0], nil
}

// NextN returns n IDs, where n is from 1 to [ids.MaxListed]. After an error it
// returns none. They rise as those of [Sequence.Next] do, and need not be
// contiguous.
func (s *Sequence) NextN(ctx context.Context, n int) ([]int64, error) {
	if err := checkListed(n); err != nil {
		return nil, err
	}
	out := make([]int64, n)
	if err := s.fill(ctx, out); err != nil {
		return nil, err
	}
	return out, nil
}

func checkListed(n int) error {
	if n < 1 || n > ids.MaxListed {
		return ids.ErrInvalid.Errorf("count must be from 1 to %d, not %d; for more of a counter, take a range", ids.MaxListed, n)
	}
	return nil
}

// fill fills out with IDs from the source that the sequence's kind and mode call
// for: a Snowflake generator, the buffer, or a request to the cluster.
func (s *Sequence) fill(ctx context.Context, out []int64) error {
	if g := s.generator.Load(); g != nil {
		return g.fill(ctx, out)
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadDefinition(ctx)
	if err != nil {
		return err
	}
	switch d.Kind {
	case ids.UUID:
		return ids.ErrInvalid.Errorf("sequence %q issues UUIDs, which are not numbers: use NextText or NextTextN", s.name)
	case ids.Snowflake:
		return s.fillSnowflake(ctx, d, out)
	default:
		if err := s.fillFromCounter(ctx, d, out); err != nil {
			return err
		}
	}
	if s.scrambler != nil {
		for i, value := range out {
			out[i] = s.scrambler.Scramble(value)
		}
	}
	return nil
}

// fillFromCounter fills out with values of the sequence's counter. For a scrambled
// sequence these are not IDs yet: the caller must scramble them.
func (s *Sequence) fillFromCounter(ctx context.Context, d *ids.Definition, out []int64) error {
	if d.Mode == ids.Unique && !s.client.config.Unbuffered {
		return s.buffer.take(ctx, out)
	}
	r, err := s.request(ctx, d, "", int64(len(out)))
	if err == nil {
		writeIDs(out, r)
	}
	return err
}

// Range returns exactly count contiguous IDs. If count is 0, it returns the
// sequence's range size, or all that is left if that is less. They come from the
// cluster, never from the buffer. Only a plain counter has ranges.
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
	return s.request(ctx, d, key, count)
}

// loadCounterDefinition is loadDefinition for calls that return a range. It refuses
// every kind but the plain counter, so that the counter values of a scrambled
// sequence are never handed out as if they were IDs.
func (s *Sequence) loadCounterDefinition(ctx context.Context) (*ids.Definition, error) {
	d, err := s.loadDefinition(ctx)
	if err == nil && d.Kind != ids.Counter {
		return nil, ids.ErrInvalid.Errorf("sequence %q is a %v sequence, and only a counter has ranges: ask for the next IDs instead", s.name, d.Kind)
	}
	return d, err
}

// request gets one range from the cluster. A gapless request without a key is given
// a generated one here, once, so that all its retries carry the same key.
func (s *Sequence) request(ctx context.Context, d *ids.Definition, key string, count int64) (ids.Range, error) {
	req := rangeRequest{sequence: s, count: count, key: key}
	if key == "" && d.Mode == ids.Gapless {
		req.key = s.client.keys.next()
	}
	return s.client.batcher.do(ctx, req)
}

// DiscardBelow drops a counter's buffered IDs that are lower than id. Call it after
// advancing the sequence to id, because advancing does not reach the IDs that
// clients have already buffered.
func (s *Sequence) DiscardBelow(id int64) {
	if d := s.definition.Load(); d != nil && d.Kind == ids.Counter {
		s.buffer.raiseFloor(id)
	}
}

// Lookup returns the range that was granted under key, without taking any IDs. It
// fails with [ids.ErrNotFound] if the cluster does not keep the key.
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
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Lookup(ctx, &idraftv1.LookupRequest{Sequence: s.name, Key: key})
	if err != nil {
		return ids.Range{}, err
	}
	r := reply.GetRange().AsRange()
	if _, err := positionOf(d, r); err != nil {
		return ids.Range{}, err
	}
	return r, nil
}

// withColdTimeout applies the default timeout if the definition has not been
// fetched yet, so that the fetch and the request that follows it share one timeout.
// Once the definition is known it returns ctx as it is, which allocates nothing.
func (s *Sequence) withColdTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.definition.Load() != nil {
		return ctx, func() {}
	}
	return withDefaultTimeout(ctx, s.client.config.Timeout)
}

// writeIDs fills out with the first IDs of r.
func writeIDs(out []int64, r ids.Range) {
	for i := range out {
		out[i] = r.At(int64(i))
	}
}

// NextText returns one ID of any kind as text, with the sequence's prefix and
// width. UUIDs are made in this process.
func (s *Sequence) NextText(ctx context.Context) (string, error) {
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadDefinition(ctx)
	if err != nil {
		return "", err
	}
	if d.Kind == ids.UUID {
		return d.NewUUID(), nil
	}
	id, err := s.Next(ctx)
	if err != nil {
		return "", err
	}
	return d.Format(id), nil
}

// NextTextN returns n IDs in the form of [Sequence.NextText], where n is from 1 to
// [ids.MaxListed]. After an error it returns none.
func (s *Sequence) NextTextN(ctx context.Context, n int) ([]string, error) {
	if err := checkListed(n); err != nil {
		return nil, err
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadDefinition(ctx)
	if err != nil {
		return nil, err
	}
	texts := make([]string, n)
	if d.Kind == ids.UUID {
		for i := range texts {
			texts[i] = d.NewUUID()
		}
		return texts, nil
	}
	numbers, err := s.NextN(ctx, n)
	if err != nil {
		return nil, err
	}
	for i, id := range numbers {
		texts[i] = d.Format(id)
	}
	return texts, nil
}
