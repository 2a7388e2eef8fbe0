package resp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// peek returns a counter's current value in Redis's sense: no ID granted so far is above
// it, and every later one is.
func (c *conn) peek(ctx context.Context, name string) (int64, error) {
	if err := ids.CheckName(name); err != nil {
		return 0, err
	}
	reply, err := c.server.backend.IDs.Peek(ctx, &idraftv1.PeekRequest{Sequence: name})
	return reply.GetValue(), err
}

// describe returns nil if the sequence exists and the caller has rights to it. It does
// not use the cache.
func (c *conn) describe(ctx context.Context, name string) error {
	if err := ids.CheckName(name); err != nil {
		return err
	}
	_, err := c.server.backend.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	return err
}

// value is peek as a command of its own.
func (c *conn) value(name string) (int64, error) {
	ctx, cancel := c.callContext()
	defer cancel()
	return c.peek(ctx, name)
}

func (c *conn) get(args [][]byte) error {
	switch value, err := c.value(string(args[0])); {
	case errors.Is(err, ids.ErrNotFound):
		c.out.null()
	case err != nil:
		return err
	default:
		c.out.bulk(strconv.FormatInt(value, 10))
	}
	return nil
}

func (c *conn) exists(args [][]byte) error {
	found, err := c.countExisting(args)
	if err == nil {
		c.out.integer(found)
	}
	return err
}

func (c *conn) countExisting(names [][]byte) (found int64, err error) {
	ctx, cancel := c.callContext()
	defer cancel()
	for _, name := range names {
		if err := c.describe(ctx, string(name)); err == nil {
			found++
		} else if !errors.Is(err, ids.ErrNotFound) {
			return 0, err
		}
	}
	return found, nil
}

func (c *conn) setNX(args [][]byte) error {
	done, err := c.store(string(args[0]), args[1], true, false)
	switch {
	case err != nil:
		return err
	case done:
		c.out.integer(1)
	default:
		c.out.integer(0)
	}
	return nil
}

func (c *conn) set(args [][]byte) error {
	mayCreate, mayRaise := true, true
	for _, option := range args[2:] {
		switch {
		case isWord(option, "NX") && mayCreate:
			mayRaise = false
		case isWord(option, "XX") && mayRaise:
			mayCreate = false
		case isWord(option, "KEEPTTL"):
		default:
			return fmt.Errorf("SET takes NX or XX, not %.32q: a counter never expires, which would repeat IDs", option)
		}
	}
	done, err := c.store(string(args[0]), args[1], mayCreate, mayRaise)
	switch {
	case err != nil:
		return err
	case done:
		c.out.ok()
	default:
		c.out.null()
	}
	return nil
}

// store implements SET and SETNX: it makes every later ID of a counter exceed the value
// in text. It creates a missing counter if mayCreate, raises an existing one if
// mayRaise, and reports whether it did either. It first looks whether the sequence
// exists, so that SETNX on one that does needs no admin.
func (c *conn) store(name string, text []byte, mayCreate, mayRaise bool) (done bool, err error) {
	value, err := parseInteger(text)
	if err != nil {
		return false, err
	}
	if value < -1 || value == math.MaxInt64 {
		return false, fmt.Errorf("no ID follows %d: IDs run from 0 to %d", value, int64(math.MaxInt64))
	}
	ctx, cancel := c.callContext()
	defer cancel()
	if err = c.describe(ctx, name); errors.Is(err, ids.ErrNotFound) {
		if !mayCreate {
			return false, nil
		}
		var reply *idraftv1.CreateSequenceResponse
		if reply, err = c.ensure(ctx, name, new(value+1)); reply.GetCreated() && reply.GetSequence().GetMark() == 0 {
			return true, nil
		}
		// Either a deleted sequence was revived at its old mark, or another caller created
		// it first. In both cases, go on as for a sequence that exists.
	}
	if err != nil || !mayRaise {
		return false, err
	}
	return true, c.raise(ctx, name, value)
}

// raise makes every later ID exceed value, and refuses a value below the current one. If
// the counter passes value between the two calls, no harm is done, since AdvanceSequence
// never lowers it.
func (c *conn) raise(ctx context.Context, name string, value int64) error {
	current, err := c.peek(ctx, name)
	switch {
	case err != nil:
		return err
	case value < current:
		return fmt.Errorf("sequence %q stands at %d, and lowering it to %d would repeat IDs", name, current, value)
	}
	// Advance even if value is the current one, since an agent's runway may hold lower
	// IDs, which this call discards.
	_, err = c.server.backend.Admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: name, To: value + 1})
	return err
}

// createMissing creates an ordered counter for INCR, if the server is configured to.
func (c *conn) createMissing(ctx context.Context, name string) error {
	if !c.server.create {
		return ids.ErrNotFound.Errorf("sequence %q does not exist: SET it to its last ID, or use `idraft sequence create`", name)
	}
	_, err := c.ensure(ctx, name, nil)
	if errors.Is(err, ids.ErrDenied) {
		return fmt.Errorf("sequence %q does not exist, and creating it is not allowed: %w", name, err)
	}
	return err
}

// ensure creates an ordered counter unless a sequence has the name. A nil start is the
// default one. The reply is nil if another caller has created a different sequence.
//
// Invariant: every Redis command that creates goes through ensure, and so sets IfMissing.
// Every release refuses such a creation while the restore guard is on, and revives a
// deleted sequence at its old mark or not at all. So it cannot repeat IDs.
func (c *conn) ensure(ctx context.Context, name string, start *int64) (*idraftv1.CreateSequenceResponse, error) {
	reply, err := c.server.backend.Admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{
		Definition: &idraftv1.Definition{Name: name, Mode: idraftv1.Mode_MODE_ORDERED, Start: start},
		IfMissing:  true,
		RequestId:  rand.Text(),
	})
	if errors.Is(err, ids.ErrConflict) && c.describe(ctx, name) == nil {
		err = nil
	}
	return reply, err
}
