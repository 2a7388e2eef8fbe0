package resp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/ids"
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

// incrBy implements INCRBY. An amount of 0 takes no ID, and returns the current value.
func (c *conn) incrBy(name, amount []byte) error {
	count, err := parseInteger(amount)
	switch {
	case err != nil:
		return err
	case count < 0:
		return errors.New("a negative INCRBY would lower a counter, which would repeat IDs")
	case count > 0:
		return c.incr(name, count)
	}
	c.flushIncrs()
	ctx, cancel := c.callContext()
	defer cancel()
	value, err := c.peek(ctx, string(name))
	if errors.Is(err, ids.ErrNotFound) {
		if err = c.createMissing(ctx, string(name)); err == nil {
			value, err = c.peek(ctx, string(name))
		}
	}
	if err == nil {
		c.out.integer(value)
	}
	return err
}

// incr takes count IDs, and replies with the last. For a counter it only adds a request
// to the pending pipeline, and flushIncrs writes the reply. Other kinds are answered at
// once.
func (c *conn) incr(name []byte, count int64) error {
	s, err := c.lookUp(name)
	if err != nil {
		return err
	}
	if refusal := s.check(count); refusal != nil {
		// The refusal rests on cached information, which a caller without rights to
		// the sequence must not learn. So check those rights first.
		ctx, cancel := c.callContext()
		defer cancel()
		if err := c.describe(ctx, s.name); err != nil {
			return err
		}
		return refusal
	}
	if s.Kind != ids.Counter {
		return c.next(s.name)
	}
	request := s.one
	if count > 1 {
		request = &idraftv1.RangeRequest{Sequence: s.name, Count: new(count)}
	}
	if c.pending.requests = append(c.pending.requests, request); len(c.pending.requests) == ids.MaxBatch {
		c.flushIncrs()
	}
	return nil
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
	c.sequences[name] = s
	return s, nil
}

// next answers an INCR on a sequence that is not a plain counter, with a call of its
// own.
func (c *conn) next(name string) error {
	c.flushIncrs()
	ctx, cancel := c.callContext()
	defer cancel()
	reply, err := c.server.backend.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: name})
	if err != nil {
		return err
	}
	if len(reply.GetIds()) != 1 {
		return errIncomplete
	}
	c.out.integer(reply.GetIds()[0])
	return nil
}

// flushIncrs runs the pending INCRs and writes their replies. It must come before any
// other reply is written or any other command takes effect.
func (c *conn) flushIncrs() {
	p := &c.pending
	if len(p.requests) == 0 {
		return
	}
	p.deadline = time.Now().Add(backend.Timeout)
	c.server.batcher.submit(p)
	if c.server.create {
		c.retryDeleted()
	}
	for _, result := range p.results {
		if result.err != nil {
			c.out.fail(result.err)
		} else {
			c.out.integer(result.last)
		}
	}
	p.requests = p.requests[:0]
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
