package resp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/datedkey"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// peek returns a counter's current value in Redis's sense: no ID granted so far is above
// it, and every later one is.
func (c *conn) peek(ctx context.Context, name string) (int64, error) {
	if err := ids.CheckName(name); err != nil {
		return 0, err
	}
	reply, err := c.server.backend.IDs.Peek(ctx, &idraftv1.PeekRequest{Sequence: name})
	if errors.Is(err, ids.ErrInvalid) {
		// The cluster's refusal speaks of fields that a Redis client cannot set.
		if info, unknown := c.server.backend.CachedInfo(ctx, name); unknown == nil && info.Kind == ids.Counter && !info.RangesAreIDs() {
			err = fmt.Errorf("sequence %q has series, a format or shards, so it has no one value to read or set: use %s", name, otherWays(name, info))
		}
	}
	return reply.GetValue(), err
}

// describe returns nil if the sequence exists and the caller has rights to it. It does
// not use the cache.
func (c *conn) describe(ctx context.Context, name string) error {
	_, _, err := c.server.backend.Definition(ctx, name)
	return err
}

// value is peek as a command of its own.
func (c *conn) value(key []byte) (int64, error) {
	switch s, err := c.dated(key); {
	case err != nil:
		return 0, err
	case s != nil:
		return c.seriesValue(s)
	}
	ctx, cancel := c.callContext()
	defer cancel()
	return c.peek(ctx, string(key))
}

func (c *conn) get(args [][]byte) error {
	switch value, err := c.value(args[0]); {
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

func (c *conn) countExisting(keys [][]byte) (found int64, err error) {
	for _, key := range keys {
		if exists, err := c.keyExists(key); err != nil {
			return 0, err
		} else if exists {
			found++
		}
	}
	return found, nil
}

func (c *conn) keyExists(key []byte) (bool, error) {
	s, err := c.dated(key)
	if s != nil {
		_, err = c.seriesValue(s)
	} else if err == nil {
		ctx, cancel := c.callContext()
		defer cancel()
		err = c.describe(ctx, string(key))
	}
	if errors.Is(err, ids.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// assignment is what SET or SETNX asks for: that every later ID of a counter exceed value.
type assignment struct {
	value int64
	// mayCreate allows it on a missing key, and mayRaise on one that exists.
	mayCreate, mayRaise bool
	expires             bool
}

// parseAssignment reads the value and the options of SET.
func parseAssignment(text []byte, options ...[]byte) (a assignment, err error) {
	a.mayCreate, a.mayRaise = true, true
	for ; len(options) > 0; options = options[1:] {
		switch option := options[0]; {
		case isWord(option, "NX") && a.mayCreate:
			a.mayRaise = false
		case isWord(option, "XX") && a.mayRaise:
			a.mayCreate = false
		case isWord(option, "KEEPTTL"):
		case isExpiryOption(option) && len(options) > 1:
			a.expires, options = true, options[1:]
			if _, err := parseInteger(options[0]); err != nil {
				return a, err
			}
		default:
			return a, fmt.Errorf("SET takes NX or XX, and on a dated key an expiry with its time, not %.32q", option)
		}
	}
	if a.value, err = parseInteger(text); err == nil && (a.value < -1 || a.value == math.MaxInt64) {
		err = fmt.Errorf("no ID follows %d: IDs run from 0 to %d", a.value, int64(math.MaxInt64))
	}
	return a, err
}

func (c *conn) setNX(args [][]byte) error {
	a, err := parseAssignment(args[1], []byte("NX"))
	if err == nil {
		c.writeResult(c.assign(args[0], a))
	}
	return err
}

func (c *conn) set(args [][]byte) error {
	a, err := parseAssignment(args[1], args[2:]...)
	if err == nil {
		c.writeSet(c.assign(args[0], a))
	}
	return err
}

// writeSet writes the result of assign as the reply to SET.
func (c *conn) writeSet(r result) {
	switch {
	case r.err != nil:
		c.out.fail(r.err)
	case r.last == 1:
		c.out.ok()
	default:
		c.out.null()
	}
}

// assign implements SET and SETNX. Its result is the reply to SETNX: 1 if the key was set.
func (c *conn) assign(key []byte, a assignment) result {
	var done bool
	s, err := c.dated(key)
	switch {
	case err != nil:
	case s != nil:
		done, err = c.storeSeries(s, a)
	case a.expires:
		err = errExpiry("SET with an expiry, like SETEX,", key)
	default:
		done, err = c.store(string(key), a)
	}
	if done {
		return result{last: 1, err: err}
	}
	return result{err: err}
}

// store creates a missing counter or raises an existing one, and reports whether it did
// either. It first looks whether the sequence exists, so that SETNX on one that does needs
// no right to manage it.
func (c *conn) store(name string, a assignment) (done bool, err error) {
	ctx, cancel := c.callContext()
	defer cancel()
	if err = c.describe(ctx, name); errors.Is(err, ids.ErrNotFound) {
		if !a.mayCreate {
			return false, nil
		}
		var reply *idraftv1.CreateSequenceResponse
		if reply, err = c.ensure(ctx, name, new(a.value+1)); reply.GetCreated() && reply.GetSequence().GetMark() == 0 {
			return true, nil
		}
		// Either a deleted sequence was revived at its old mark, or another caller created
		// it first. In both cases, go on as for a sequence that exists.
	}
	if err != nil || !a.mayRaise {
		return false, err
	}
	current, err := c.peek(ctx, name)
	if err != nil {
		return false, err
	}
	return true, c.advance(ctx, name, nil, current, a.value)
}

// advance makes every later ID exceed value, and refuses a value below the current one. If
// the counter has passed value since it was read, no harm is done, since AdvanceSequence
// never lowers it.
func (c *conn) advance(ctx context.Context, name string, series *idraftv1.SeriesChoice, current, value int64) error {
	if value < current {
		return fmt.Errorf("sequence %q stands at %d%s, and lowering it to %d would repeat IDs", name, current, inSeries(series), value)
	}
	// Advance even if value is the current one, since an agent's runway may hold lower
	// IDs, which this call discards.
	_, err := c.server.backend.Admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: name, Series: series, To: value + 1})
	return err
}

func inSeries(series *idraftv1.SeriesChoice) string {
	if series == nil {
		return ""
	}
	return " in the key's series"
}

// createMissing creates an ordered counter for INCR, if the server is configured to.
func (c *conn) createMissing(ctx context.Context, name string) error {
	if !c.server.create {
		if _, looksDated := datedkey.Parse(name); looksDated {
			return ids.ErrNotFound.Errorf("sequence %q does not exist, and is %s: see `idraft sequence create --reset`", name, noDatedKey)
		}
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
// deleted sequence at its old mark or not at all. Nor does the state machine let it
// take a dated key. So it cannot repeat IDs.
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
