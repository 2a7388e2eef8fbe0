package resp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/idraft/idraft/ids"
)

const (
	maxTransactionCommands = 10_000
	maxTransactionBytes    = 2 << 20
	// stepBytes and argumentBytes are the memory that a queued command and each of its
	// arguments take, besides their text.
	stepBytes     = 80
	argumentBytes = 32
)

var errTransactionSize = fmt.Errorf("a transaction may have %d commands and %d bytes: divide it, or use a plain pipeline",
	maxTransactionCommands, maxTransactionBytes)

// transaction is the commands that a connection has sent since MULTI. EXEC runs them in
// order, but other callers are not held back meanwhile, and nothing is undone if one of
// them fails.
type transaction struct {
	steps []step
	// count is how many commands were answered with QUEUED.
	count int
	// refusal is why EXEC will run nothing. Once it is set, no step is kept.
	refusal error
}

// step is a queued command and, once it has run, its result.
type step struct {
	kind stepKind
	args [][]byte
	// count is how many IDs an increment takes.
	count int64
	// dated is the series of a dated key, once a step that has a value has run.
	dated *cachedSequence
	result
}

// hasValue reports whether the step's reply is the value of a counter.
func (s *step) hasValue() bool {
	return s.kind == stepIncrement || s.kind == stepCurrent || s.kind == stepGet
}

// counter names the counter of a step that has a value.
func (s *step) counter() counterID {
	if s.dated != nil {
		return counterOf(s.dated.one)
	}
	return counterID{sequence: string(s.args[0])}
}

type stepKind uint8

const (
	stepIncrement stepKind = iota // INCR, or INCRBY of more than 0
	stepCurrent                   // INCRBY of 0
	stepGet
	stepExists
	stepTTL
	stepExpire // EXPIRE and its kin
	stepSet    // SET with NX
	stepSetNX
	stepPing // PING or ECHO
)

// controlsTransaction reports whether a command runs at once even after MULTI.
func controlsTransaction(name []byte) bool {
	return isWord(name, "EXEC") || isWord(name, "DISCARD") || isWord(name, "MULTI") || isWord(name, "RESET") || isWord(name, "QUIT")
}

func (c *conn) multi([][]byte) error {
	if c.transaction != nil {
		return errors.New("MULTI calls cannot be nested")
	}
	c.transaction = new(transaction)
	c.out.ok()
	return nil
}

func (c *conn) discard([][]byte) error {
	c.endTransaction()
	c.out.ok()
	return nil
}

// unwatch has nothing to undo, since WATCH is refused. Clients send it to clean up.
func (c *conn) unwatch([][]byte) error {
	c.out.ok()
	return nil
}

func (c *conn) endTransaction() { c.transaction, c.queuedBytes = nil, 0 }

// abortTransaction drops the queued commands, and makes EXEC fail with the cause.
func (c *conn) abortTransaction(cause error) {
	c.transaction.steps, c.transaction.refusal, c.queuedBytes = nil, cause, 0
}

// enqueue adds a command to the transaction. It replies QUEUED even to one that it
// refuses, and leaves the error to EXEC: phpredis and Predis throw at an earlier error
// without sending EXEC or DISCARD, so their connection would stay in the transaction.
func (c *conn) enqueue(name []byte, args [][]byte) {
	c.out.line("+QUEUED")
	t := c.transaction
	if t.count++; t.refusal != nil {
		return
	}
	s, err := newStep(string(bytes.ToUpper(name)), args)
	size := stepBytes
	for _, arg := range args {
		size += argumentBytes + len(arg)
	}
	switch {
	case err != nil:
		c.abortTransaction(err)
	case c.otherDatabase && takesKey(name):
		c.abortTransaction(errDatabase)
	case t.count > maxTransactionCommands || c.queuedBytes+size > maxTransactionBytes:
		c.abortTransaction(errTransactionSize)
	default:
		t.steps = append(t.steps, s)
		c.queuedBytes += size
	}
}

// newStep returns the step for a command, or why a transaction may not hold it.
func newStep(name string, args [][]byte) (s step, err error) {
	switch {
	case name == "INCR" && len(args) == 1:
		s.count = 1
	case name == "INCRBY" && len(args) == 2:
		if s.count, err = parseAmount(args[1]); s.count == 0 {
			s.kind = stepCurrent
		}
	case isExpire([]byte(name)) && len(args) >= 2:
		s.kind, err = stepExpire, checkExpire(args[1:])
	default:
		if _, err = findCommand(name, len(args)); err == nil {
			s.kind, err = kindOf(name)
		}
	}
	// The arguments are slices of the input buffer, which the next read overwrites.
	s.args = make([][]byte, len(args))
	for i, arg := range args {
		s.args[i] = bytes.Clone(arg)
	}
	if err == nil && (s.kind == stepSet || s.kind == stepSetNX) {
		var a assignment
		if a, err = s.assignment(); err == nil && a.mayRaise {
			err = errNotInTransaction(name)
		}
	}
	return s, err
}

func (s *step) assignment() (assignment, error) {
	if s.kind == stepSetNX {
		return parseAssignment(s.args[1], []byte("NX"))
	}
	return parseAssignment(s.args[1], s.args[2:]...)
}

func kindOf(name string) (stepKind, error) {
	switch name {
	case "GET":
		return stepGet, nil
	case "EXISTS":
		return stepExists, nil
	case "TTL", "PTTL":
		return stepTTL, nil
	case "SET":
		return stepSet, nil
	case "SETNX":
		return stepSetNX, nil
	case "PING", "ECHO":
		return stepPing, nil
	}
	return 0, errNotInTransaction(name)
}

func errNotInTransaction(name string) error {
	return fmt.Errorf("a transaction may hold only increments and reads, and on a dated key EXPIRE and SETNX: send %s outside it", name)
}

// checkDated refuses the steps that need a dated key and have another, before any step runs.
func (c *conn) checkDated(steps []step) error {
	for _, s := range steps {
		if s.kind != stepExpire && s.kind != stepSet && s.kind != stepSetNX {
			continue
		}
		switch series, err := c.dated(s.args[0]); {
		case err != nil:
			return err
		case series == nil && s.kind == stepExpire:
			return errExpiry("EXPIRE", s.args[0])
		case series == nil:
			return errNotInTransaction("SET")
		}
	}
	return nil
}

func (c *conn) exec([][]byte) error {
	t := c.transaction
	if t == nil {
		return errors.New("EXEC without MULTI")
	}
	defer c.endTransaction()
	if t.refusal == nil {
		t.refusal = c.checkDated(t.steps)
	}
	if t.refusal == nil {
		c.runSteps(t.steps)
		alignReads(t.steps)
		c.writeReplies(t.count, func(i int) { c.writeStep(t.steps[i]) })
		return nil
	}
	var aborted error = codedError("EXECABORT Transaction discarded, and no ID was taken: " + t.refusal.Error())
	if c.out.resp3 {
		return aborted
	}
	// phpredis 5, which speaks RESP2, reads a reply for each queued command whatever EXEC
	// answers. After a single error it would wait until it timed out.
	c.writeReplies(t.count, func(int) { c.out.fail(aborted) })
	return nil
}

// writeReplies writes an array of count replies. It sends them as it goes, since errors
// can be much longer than their commands.
func (c *conn) writeReplies(count int, write func(i int)) {
	c.out.array(count)
	for i := range count {
		if write(i); len(c.out.bytes) > maxCommandBytes && c.flush() != nil {
			c.closing = true
			return
		}
	}
}

// runSteps runs the steps in order, and fills in their results. Consecutive increments
// of counters share a batch, as they do in a pipeline.
func (c *conn) runSteps(steps []step) {
	var pending []*step
	runPending := func() {
		for i, result := range c.runIncrs() {
			pending[i].result = result
		}
		pending = pending[:0]
	}
	for i := range steps {
		s := &steps[i]
		if s.kind != stepIncrement && s.kind != stepExpire {
			runPending()
		}
		if s.hasValue() {
			if s.dated, s.err = c.dated(s.args[0]); s.err != nil {
				continue
			}
		}
		switch s.kind {
		case stepIncrement:
			switch sequence, err := c.resolve(s.args[0], s.count); {
			case err != nil:
				s.err = err
			case sequence.takesRanges():
				if pending = append(pending, s); c.addIncr(sequence, s.count) {
					runPending()
				}
			default:
				runPending()
				s.last, s.err = c.next(sequence)
			}
		case stepCurrent:
			s.last, s.err = c.current(s.args[0])
		case stepGet:
			s.last, s.err = c.value(s.args[0])
		case stepExists:
			s.last, s.err = c.countExisting(s.args)
		case stepTTL:
			s.result = c.timeToLive(s.args[0])
		case stepExpire:
			s.last = 1
		case stepSet, stepSetNX:
			a, _ := s.assignment() // newStep has checked it
			s.result = c.assign(s.args[0], a)
		case stepPing:
		}
	}
	runPending()
}

// alignReads corrects each read of a counter that the transaction also increments. Redis
// lets nothing come between the two, so an application may work out its IDs from the
// read. Here the counter may have moved on, and those IDs would be another caller's. So
// the read gets the result of the increment before it or, if there is none, the value
// just below the IDs of the increment after it.
func alignReads(steps []step) {
	values := make(map[counterID]result)
	for _, s := range slices.Backward(steps) {
		if s.kind == stepIncrement {
			values[s.counter()] = result{last: s.last - s.count, err: s.err}
		}
	}
	for i, s := range steps {
		if !s.hasValue() {
			continue
		}
		switch value, incremented := values[s.counter()]; {
		case s.kind == stepIncrement:
			values[s.counter()] = s.result
		case !incremented:
		case s.err == nil:
			steps[i].result = value
		case errors.Is(s.err, errNoNumber) && (value.err != nil || value.last >= s.dated.Start):
			steps[i].result = value // the increment did not get the series' first number after all
		}
	}
}

func (c *conn) writeStep(s step) {
	switch {
	case s.kind == stepPing:
		_ = c.ping(s.args) // it never fails
	case s.kind == stepSet:
		c.writeSet(s.result)
	case s.kind == stepGet && errors.Is(s.err, ids.ErrNotFound):
		c.out.null()
	case s.kind == stepGet && s.err == nil:
		c.out.bulk(strconv.FormatInt(s.last, 10))
	default:
		c.writeResult(s.result)
	}
}
