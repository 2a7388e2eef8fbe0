package resp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/datedkey"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxCachedSequences bounds each connection's cache, which is emptied when it is full.
const maxCachedSequences = 64

// cachedSequence is what a connection remembers about a key, so that an INCR can join the
// pipeline without a lock or an allocation.
type cachedSequence struct {
	backend.SequenceInfo
	name string
	// series and due are set for a dated key; see [backend.DatedKey].
	series *idraftv1.SeriesChoice
	due    time.Time
	// one is the request for a single ID, which all INCRs on the key share.
	one *idraftv1.RangeRequest
}

func newCachedSequence(name string, info backend.SequenceInfo, series *idraftv1.SeriesChoice) *cachedSequence {
	s := &cachedSequence{SequenceInfo: info, name: name, series: series}
	s.one = s.newRequest(1)
	return s
}

// takesRanges reports whether the key's increments are answered from ranges, and so can be batched.
// Those of a dated key are, even with a format: the application knows the period, and makes its own
// text of the number.
func (s *cachedSequence) takesRanges() bool { return s.series != nil || s.RangesAreIDs() }

// request returns the request for count IDs of a key that takes ranges.
func (s *cachedSequence) request(count int64) *idraftv1.RangeRequest {
	if count == 1 {
		return s.one
	}
	return s.newRequest(count)
}

func (s *cachedSequence) newRequest(count int64) *idraftv1.RangeRequest {
	return &idraftv1.RangeRequest{Sequence: s.name, Count: &count, Series: s.series, Finishes: s.series != nil && s.Formatted}
}

// incrBy implements INCRBY. An amount of 0 takes no ID, and returns the current value.
func (c *conn) incrBy(name, amount []byte) error {
	count, err := parseAmount(amount)
	switch {
	case err != nil:
		return err
	case count > 0:
		return c.incr(name, count)
	}
	c.flushIncrs()
	value, err := c.current(name)
	if err == nil {
		c.out.integer(value)
	}
	return err
}

func parseAmount(arg []byte) (int64, error) {
	count, err := parseInteger(arg)
	if count < 0 {
		return 0, errors.New("a negative INCRBY would lower a counter, which would repeat IDs")
	}
	return count, err
}

// current returns a counter's value. Like an increment, it may create a missing one.
func (c *conn) current(key []byte) (int64, error) {
	s, err := c.dated(key)
	if err != nil {
		return 0, err
	}
	ctx, cancel := c.callContext()
	defer cancel()
	if s != nil {
		return c.peekSeries(ctx, s)
	}
	name := string(key)
	value, err := c.peek(ctx, name)
	if errors.Is(err, ids.ErrNotFound) {
		if err = c.createMissing(ctx, name); err == nil {
			value, err = c.peek(ctx, name)
		}
	}
	return value, err
}

// incr takes count IDs, and replies with the last. For a key that takes ranges it only adds a
// request to the pending pipeline, and flushIncrs writes the reply. Others are answered at
// once.
func (c *conn) incr(name []byte, count int64) error {
	s, err := c.resolve(name, count)
	if err != nil {
		return err
	}
	if !s.takesRanges() {
		c.flushIncrs()
		id, err := c.next(s)
		if err == nil {
			c.out.integer(id)
		}
		return err
	}
	if c.addIncr(s, count) {
		c.flushIncrs()
	}
	return nil
}

// addIncr adds a request to the pending pipeline, and reports whether that must run now.
// It must for a provisional sequence, which would otherwise be looked up again for each
// INCR of the pipeline.
func (c *conn) addIncr(s *cachedSequence, count int64) (due bool) {
	c.pending.requests = append(c.pending.requests, s.request(count))
	return len(c.pending.requests) == ids.MaxBatch || s.Provisional
}

// resolve returns the sequence of an increment by count, unless it cannot serve one.
func (c *conn) resolve(name []byte, count int64) (*cachedSequence, error) {
	s, err := c.lookUp(name)
	if err != nil {
		return nil, err
	}
	if refusal := s.check(count); refusal != nil {
		// The refusal rests on cached information, which a caller without rights to
		// the sequence must not learn. So check those rights first.
		ctx, cancel := c.callContext()
		defer cancel()
		if err := c.describe(ctx, s.name); err != nil {
			return nil, err
		}
		return nil, refusal
	}
	return s, nil
}

// check returns why INCR or INCRBY cannot take count IDs of the sequence, or nil.
func (s *cachedSequence) check(count int64) error {
	switch {
	case s.Mode == ids.Gapless:
		return fmt.Errorf("sequence %q is gapless and needs a request key, which INCR cannot carry: use HTTP or gRPC", s.name)
	case !s.takesRanges() && s.WhyNotNumbers() != "":
		return fmt.Errorf("sequence %q %s: use %s", s.name, s.WhyNotNumbers(), otherWays(s.name, s.SequenceInfo))
	case count > 1 && (!s.takesRanges() || s.Increment != 1):
		return fmt.Errorf("the IDs of sequence %q are not contiguous, so INCRBY cannot take several: pipeline INCR", s.name)
	}
	return nil
}

// otherWays says what to use where a sequence's name will not do as a key.
func otherWays(name string, info backend.SequenceInfo) string {
	if info.Reset == ids.Never {
		return "HTTP or gRPC"
	}
	return "a dated key, " + datedkey.Pattern(name, info.Reset, info.Scoped)
}

// cached returns what the connection remembers about a key, or nil.
func (c *conn) cached(key []byte) *cachedSequence {
	if s := c.sequences[string(key)]; s != nil && !s.isDue() {
		return s
	}
	return nil
}

func (c *conn) remember(key string, s *cachedSequence) {
	if len(c.sequences) == maxCachedSequences {
		clear(c.sequences)
	}
	if !s.Provisional {
		c.sequences[key] = s
	}
}

// admit makes a call of the connection's own, if none has admitted it to the budget yet. INCRs go
// in calls that connections share, which cannot.
func (c *conn) admit(ctx context.Context) (err error) {
	if c.memory.Rank() == budget.Stranger {
		_, err = c.server.backend.IDs.Identify(ctx, new(idraftv1.IdentifyRequest))
	}
	return err
}

// lookUp returns a key's sequence from the connection's cache, and fetches or creates it if it
// is not there.
func (c *conn) lookUp(key []byte) (*cachedSequence, error) {
	if s := c.cached(key); s != nil {
		return s, nil
	}
	if s, err := c.dated(key); s != nil || err != nil {
		return s, err
	}
	name := string(key)
	ctx, cancel := c.callContext()
	defer cancel()
	if err := c.admit(ctx); err != nil {
		return nil, err
	}
	info, err := c.server.backend.CachedInfo(ctx, name)
	if errors.Is(err, ids.ErrNotFound) {
		if err = c.createMissing(ctx, name); err == nil {
			info, err = c.server.backend.CachedInfo(ctx, name)
		}
	}
	if err != nil {
		return nil, err
	}
	s := newCachedSequence(name, info, nil)
	c.remember(name, s)
	return s, nil
}

// next takes a finished ID, with a call of its own.
func (c *conn) next(s *cachedSequence) (int64, error) {
	ctx, cancel := c.callContext()
	defer cancel()
	numbers, err := c.server.backend.NextNumbers(ctx, s.name, s.SequenceInfo, 1)
	if err != nil {
		return 0, err
	}
	return numbers[0], nil
}

// flushIncrs runs the pending INCRs and writes their replies, with those of the EXPIREs
// among them. It must come before any other reply is written or any other command takes
// effect.
func (c *conn) flushIncrs() {
	results, written := c.runIncrs(), 0
	for _, after := range c.expiries {
		c.writeResults(results[written:after])
		c.out.integer(1)
		written = after
	}
	c.writeResults(results[written:])
	c.expiries = c.expiries[:0]
}

func (c *conn) writeResults(results []result) {
	for _, r := range results {
		c.writeResult(r)
	}
}

// runIncrs runs the pending INCRs, and returns their results. The next run overwrites
// them.
func (c *conn) runIncrs() []result {
	p := &c.pending
	if len(p.requests) == 0 {
		return nil
	}
	p.deadline = time.Now().Add(backend.Timeout)
	c.server.batcher.submit(p)
	if c.server.create {
		c.retryDeleted()
	}
	p.requests = p.requests[:0]
	return p.results
}

func (c *conn) writeResult(r result) {
	if r.err != nil {
		c.out.fail(r.err)
	} else {
		c.out.integer(r.last)
	}
}

// retryDeleted handles the pending INCRs that failed because their sequence was deleted
// after lookUp had cached it. It creates each such sequence again, and repeats the INCRs
// on it in order. INCRs on other sequences, and on dated keys, keep their results.
func (c *conn) retryDeleted() {
	p := &c.pending
	var tried map[string]bool
	for i, request := range p.requests {
		name := request.GetSequence()
		if !errors.Is(p.results[i].err, ids.ErrNotFound) || request.GetSeries() != nil || tried[name] {
			continue
		}
		if tried == nil {
			tried = make(map[string]bool)
		}
		tried[name] = true
		ctx, cancel := context.WithDeadline(p.caller, p.deadline)
		err := c.createMissing(ctx, name)
		cancel()
		for j := i; j < len(p.requests); j++ {
			switch {
			case counterOf(p.requests[j]) != counterOf(request):
			case err != nil:
				p.results[j].err = err
			default:
				c.server.batcher.callAlone(p, p.requests[j:j+1], p.results[j:j+1])
			}
		}
	}
}
