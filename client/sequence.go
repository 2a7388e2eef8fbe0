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
	// seen is the end of the highest range received. It belongs to the
	// batcher's goroutine.
	seen ids.Position
	// kept says whether the client's cache holds this handle.
	kept atomic.Bool

	mu         sync.Mutex
	describing *flight
}

func newSequence(c *Client, name string) *Sequence {
	// The name may be part of a far larger string, such as a request line.
	s := &Sequence{client: c, name: strings.Clone(name)}
	s.buffer.sequence = s
	return s
}

// Next returns one ID. Successive calls on one client rise. While IDs are
// buffered it neither blocks on the network nor looks at ctx.
func (s *Sequence) Next(ctx context.Context) (int64, error) {
	if b := s.buffer.open.Load(); b != nil {
		if taken := b.taken.Add(1); taken <= b.Count {
			return b.At(taken - 1), nil
		}
	}
	var one [1]int64
	err := s.fill(ctx, one[:])
	return one[0], err
}

// NextN returns n rising IDs, from 1 to [ids.MaxListed], or none. Buffered ones
// need not be contiguous.
func (s *Sequence) NextN(ctx context.Context, n int) ([]int64, error) {
	if n < 1 || n > ids.MaxListed {
		return nil, ids.ErrInvalid.Errorf("count must be from 1 to %d, not %d; for more, take a range", ids.MaxListed, n)
	}
	out := make([]int64, n)
	if err := s.fill(ctx, out); err != nil {
		return nil, err
	}
	return out, nil
}

// fill takes len(out) IDs from the source that suits the sequence.
func (s *Sequence) fill(ctx context.Context, out []int64) error {
	ctx, cancel := s.boundColdCall(ctx)
	defer cancel()
	d, err := s.learn(ctx)
	if err != nil {
		return err
	}
	if d.Mode == ids.Unique && !s.client.config.Unbuffered {
		return s.buffer.take(ctx, out)
	}
	r, err := s.request(ctx, d, "", int64(len(out)))
	if err == nil {
		list(out, r)
	}
	return err
}

// Range returns exactly count contiguous IDs, or the sequence's range size if
// count is 0. They come from the cluster, never from the buffer.
func (s *Sequence) Range(ctx context.Context, count int64) (ids.Range, error) {
	return s.exactRange(ctx, "", count)
}

// RangeWithKey is [Sequence.Range] for a gapless sequence: for as long as the
// cluster keeps key, repeating the call returns the same range, and repeating
// it with another count fails with [ids.ErrKeyReused].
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
	ctx, cancel := s.boundColdCall(ctx)
	defer cancel()
	d, err := s.learn(ctx)
	if err != nil {
		return ids.Range{}, err
	}
	return s.request(ctx, d, key, count)
}

func (s *Sequence) request(ctx context.Context, d *ids.Definition, key string, count int64) (ids.Range, error) {
	if key == "" && d.Mode == ids.Gapless {
		key = s.client.keys.next()
	}
	return s.client.batcher.do(ctx, ask{sequence: s, count: count, key: key})
}

// Lookup returns the range that key was given, and takes none. It fails with
// [ids.ErrNotFound] if the cluster does not keep the key.
func (s *Sequence) Lookup(ctx context.Context, key string) (ids.Range, error) {
	if err := ids.CheckKey(key); err != nil {
		return ids.Range{}, err
	}
	ctx, cancel := s.boundColdCall(ctx)
	defer cancel()
	d, err := s.learn(ctx)
	if err != nil {
		return ids.Range{}, err
	}
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Lookup(ctx, &idraftv1.LookupRequest{Sequence: s.name, Key: key})
	if err != nil {
		return ids.Range{}, err
	}
	r := reply.GetRange().AsRange()
	if _, err := locate(d, r); err != nil {
		return ids.Range{}, err
	}
	return r, nil
}

// boundColdCall makes one timeout cover both steps of a call that must first
// fetch the definition.
func (s *Sequence) boundColdCall(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.definition.Load() != nil {
		return ctx, func() {}
	}
	return withDefaultTimeout(ctx, s.client.config.Timeout)
}

// list writes the first len(out) IDs of r.
func list(out []int64, r ids.Range) {
	for i := range out {
		out[i] = r.At(int64(i))
	}
}
