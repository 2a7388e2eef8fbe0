package resp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxCachedSequences bounds each connection's cache, which is emptied when it is full.
const maxCachedSequences = 64

// cachedSequence is what a connection remembers about a sequence, so that an INCR can
// join the pipeline without a lock or an allocation.
type cachedSequence struct {
	backend.SequenceInfo
	name string
	// one is the request for a single ID, which all INCRs on the sequence share.
	one *idraftv1.RangeRequest
}

// request returns the request for count IDs of a counter.
func (s *cachedSequence) request(count int64) *idraftv1.RangeRequest {
	if count == 1 {
		return s.one
	}
	return &idraftv1.RangeRequest{Sequence: s.name, Count: new(count)}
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
	value, err := c.current(string(name))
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
func (c *conn) current(name string) (int64, error) {
	ctx, cancel := c.callContext()
	defer cancel()
	value, err := c.peek(ctx, name)
	if errors.Is(err, ids.ErrNotFound) {
		if err = c.createMissing(ctx, name); err == nil {
			value, err = c.peek(ctx, name)
		}
	}
	return value, err
}

// incr takes count IDs, and replies with the last. For a counter it only adds a request
// to the pending pipeline, and flushIncrs writes the reply. Other kinds are answered at
// once.
func (c *conn) incr(name []byte, count int64) error {
	s, err := c.resolve(name, count)
	if err != nil {
		return err
	}
	if s.Kind != ids.Counter {
		c.flushIncrs()
		id, err := c.next(s.name)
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
	case s.Kind == ids.UUID:
		return fmt.Errorf("sequence %q issues UUIDs, which are not integers: use HTTP or gRPC", s.name)
	case count > 1 && (s.Kind != ids.Counter || s.Increment != 1):
		return fmt.Errorf("the IDs of sequence %q are not contiguous, so INCRBY cannot take several: pipeline INCR", s.name)
	}
	return nil
}

// lookUp returns a sequence from the connection's cache, and fetches or creates it if it
// is not there.
func (c *conn) lookUp(arg []byte) (*cachedSequence, error) {
	if s := c.sequences[string(arg)]; s != nil {
		return s, nil
	}
	name := string(arg)
	ctx, cancel := c.callContext()
	defer cancel()
	if c.memory.Rank() == budget.Stranger {
		// INCRs go in calls that connections share, so a call of its own must admit this one.
		if _, err := c.server.backend.IDs.Identify(ctx, new(idraftv1.IdentifyRequest)); err != nil {
			return nil, err
		}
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
	if len(c.sequences) == maxCachedSequences {
		clear(c.sequences)
	}
	s := &cachedSequence{SequenceInfo: info, name: name, one: &idraftv1.RangeRequest{Sequence: name, Count: new(int64(1))}}
	if !s.Provisional {
		c.sequences[name] = s
	}
	return s, nil
}

// next takes an ID of a sequence that is not a plain counter, with a call of its own.
func (c *conn) next(name string) (int64, error) {
	ctx, cancel := c.callContext()
	defer cancel()
	reply, err := c.server.backend.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: name})
	if err != nil {
		return 0, err
	}
	if len(reply.GetIds()) != 1 {
		return 0, errIncomplete
	}
	return reply.GetIds()[0], nil
}

// flushIncrs runs the pending INCRs and writes their replies. It must come before any
// other reply is written or any other command takes effect.
func (c *conn) flushIncrs() {
	for _, result := range c.runIncrs() {
		c.writeResult(result)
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
// on it in order. INCRs on other sequences keep their results.
func (c *conn) retryDeleted() {
	p := &c.pending
	var tried map[string]bool
	for i, request := range p.requests {
		name := request.GetSequence()
		if !errors.Is(p.results[i].err, ids.ErrNotFound) || tried[name] {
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
			case p.requests[j].GetSequence() != name:
			case err != nil:
				p.results[j].err = err
			default:
				c.server.batcher.callAlone(p, p.requests[j:j+1], p.results[j:j+1])
			}
		}
	}
}
