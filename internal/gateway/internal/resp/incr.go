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

const maxKeysPerConn = 64

// key is what a connection remembers of a sequence, so that INCR allocates nothing.
type key struct {
	backend.Shape
	name string
	one  *idraftv1.RangeRequest
}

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
	c.settle()
	ctx, cancel := c.request()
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

// incr leaves the reply for a counter to settle.
func (c *conn) incr(name []byte, count int64) error {
	k, err := c.lookUp(name)
	if err != nil {
		return err
	}
	if refusal := k.check(count); refusal != nil {
		// The shape is cached, and must not be told to a caller without rights.
		ctx, cancel := c.request()
		defer cancel()
		if err := c.describe(ctx, k.name); err != nil {
			return err
		}
		return refusal
	}
	if k.Kind != ids.Counter {
		return c.next(k.name)
	}
	request := k.one
	if count > 1 {
		request = &idraftv1.RangeRequest{Sequence: k.name, Count: new(count)}
	}
	if c.run.requests = append(c.run.requests, request); len(c.run.requests) == ids.MaxBatch {
		c.settle()
	}
	return nil
}

func (k *key) check(count int64) error {
	switch {
	case k.Mode == ids.Gapless:
		return fmt.Errorf("sequence %q is gapless and needs a request key, which INCR cannot carry: use HTTP or gRPC", k.name)
	case k.Kind == ids.UUID:
		return fmt.Errorf("sequence %q issues UUIDs, which are not integers: use HTTP or gRPC", k.name)
	case count > 1 && (k.Kind != ids.Counter || k.Increment != 1):
		return fmt.Errorf("the IDs of sequence %q are not contiguous, so INCRBY cannot take several: pipeline INCR", k.name)
	}
	return nil
}

func (c *conn) lookUp(arg []byte) (*key, error) {
	if k := c.keys[string(arg)]; k != nil {
		return k, nil
	}
	name := string(arg)
	ctx, cancel := c.request()
	defer cancel()
	shape, err := c.server.source.Shape(ctx, name)
	if errors.Is(err, ids.ErrNotFound) {
		if err = c.createMissing(ctx, name); err == nil {
			shape, err = c.server.source.Shape(ctx, name)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(c.keys) == maxKeysPerConn {
		clear(c.keys)
	}
	k := &key{Shape: shape, name: name, one: &idraftv1.RangeRequest{Sequence: name, Count: new(int64(1))}}
	c.keys[name] = k
	return k, nil
}

func (c *conn) next(name string) error {
	c.settle()
	ctx, cancel := c.request()
	defer cancel()
	reply, err := c.server.source.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: name})
	if err != nil {
		return err
	}
	if len(reply.GetIds()) != 1 {
		return errIncomplete
	}
	c.out.integer(reply.GetIds()[0])
	return nil
}

// settle answers the INCRs that wait. It comes before any other reply or effect.
func (c *conn) settle() {
	r := &c.run
	if len(r.requests) == 0 {
		return
	}
	r.deadline = time.Now().Add(backend.Timeout)
	c.server.batcher.take(r)
	if c.server.create {
		c.revive()
	}
	for _, result := range r.results {
		if result.err != nil {
			c.out.fail(result.err)
		} else {
			c.out.integer(result.last)
		}
	}
	r.requests = r.requests[:0]
}

// revive repeats the INCRs on a sequence that was deleted after its shape was cached.
func (c *conn) revive() {
	r := &c.run
	var tried map[string]bool
	for i, request := range r.requests {
		name := request.GetSequence()
		if !errors.Is(r.results[i].err, ids.ErrNotFound) || tried[name] {
			continue
		}
		if tried == nil {
			tried = make(map[string]bool)
		}
		tried[name] = true
		ctx, cancel := context.WithDeadline(r.caller, r.deadline)
		err := c.createMissing(ctx, name)
		cancel()
		for j := i; j < len(r.requests); j++ {
			switch {
			case r.requests[j].GetSequence() != name:
			case err != nil:
				r.results[j].err = err
			default:
				c.server.batcher.alone(r, r.requests[j:j+1], r.results[j:j+1])
			}
		}
	}
}
