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

func (c *conn) peek(ctx context.Context, name string) (int64, error) {
	if err := ids.CheckName(name); err != nil {
		return 0, err
	}
	reply, err := c.server.source.IDs.Peek(ctx, &idraftv1.PeekRequest{Sequence: name})
	return reply.GetValue(), err
}

func (c *conn) describe(ctx context.Context, name string) error {
	if err := ids.CheckName(name); err != nil {
		return err
	}
	_, err := c.server.source.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	return err
}

func (c *conn) get(args [][]byte) error {
	ctx, cancel := c.request()
	defer cancel()
	switch value, err := c.peek(ctx, string(args[0])); {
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
	ctx, cancel := c.request()
	defer cancel()
	var found int64
	for _, name := range args {
		if err := c.describe(ctx, string(name)); err == nil {
			found++
		} else if !errors.Is(err, ids.ErrNotFound) {
			return err
		}
	}
	c.out.integer(found)
	return nil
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
		case is(option, "NX") && mayCreate:
			mayRaise = false
		case is(option, "XX") && mayRaise:
			mayCreate = false
		case is(option, "KEEPTTL"):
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

// store makes every later ID exceed a value, if it may do what that takes. It looks
// first, so that SETNX on a sequence that exists needs no admin.
func (c *conn) store(name string, text []byte, mayCreate, mayRaise bool) (done bool, err error) {
	value, err := parseInteger(text)
	if err != nil {
		return false, err
	}
	if value < -1 || value == math.MaxInt64 {
		return false, fmt.Errorf("no ID follows %d: IDs run from 0 to %d", value, int64(math.MaxInt64))
	}
	ctx, cancel := c.request()
	defer cancel()
	if err = c.describe(ctx, name); errors.Is(err, ids.ErrNotFound) {
		if !mayCreate {
			return false, nil
		}
		var reply *idraftv1.CreateSequenceResponse
		reply, err = c.server.source.Admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{
			Definition: &idraftv1.Definition{Name: name, Mode: idraftv1.Mode_MODE_ORDERED, Start: new(value + 1)},
			RequestId:  rand.Text(),
		})
		if err == nil && reply.GetSequence().GetMark() == 0 {
			return true, nil
		}
		// A deleted sequence came back at its old mark, or another caller was first.
		if errors.Is(err, ids.ErrExists) {
			err = nil
		}
	}
	if err != nil || !mayRaise {
		return false, err
	}
	return true, c.raise(ctx, name, value)
}

// raise cannot lower a counter that moves after the look: advancing only raises.
func (c *conn) raise(ctx context.Context, name string, value int64) error {
	current, err := c.peek(ctx, name)
	switch {
	case err != nil:
		return err
	case value < current:
		return fmt.Errorf("sequence %q stands at %d, and lowering it to %d would repeat IDs", name, current, value)
	}
	// Even to the current value, since an agent's runway may lie below it.
	_, err = c.server.source.Admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: name, To: value + 1})
	return err
}

// createMissing creates a sequence for INCR. The cluster revives a deleted one at
// its old mark or not at all, and creates nothing after a restore.
func (c *conn) createMissing(ctx context.Context, name string) error {
	if !c.server.create {
		return ids.ErrNotFound.Errorf("sequence %q does not exist: SET it to its last ID, or use `idraft sequence create`", name)
	}
	_, err := c.server.source.Admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{
		Definition: &idraftv1.Definition{Name: name, Mode: idraftv1.Mode_MODE_ORDERED},
		IfMissing:  true,
	})
	switch {
	case errors.Is(err, ids.ErrDenied):
		return fmt.Errorf("sequence %q does not exist, and creating it is not allowed: %w", name, err)
	case errors.Is(err, ids.ErrConflict) && c.describe(ctx, name) == nil:
		return nil // another caller was first, with its own definition
	}
	return err
}
