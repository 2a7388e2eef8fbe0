package client

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ask is a request for one range. The definition of its sequence is known.
type rangeRequest struct {
	sequence *Sequence
	count    int64 // 0 for the sequence's range size
	key      string
	// ownKey means that the client made the key up, so the caller cannot repeat it.
	generatedKey bool
	refill       bool
}

// call is an ask on its way through the batcher, which owns it from when it is
// queued until done is signalled.
type call struct {
	rangeRequest
	deadline time.Time
	// abandoned means that the caller has left. Such a call is never reused.
	abandoned atomic.Bool
	// inDoubt means that an earlier attempt may have been granted.
	inDoubt bool
	// A refusal that the call shared may have been for another, or for their sum.
	// After one it is unmerged, in a request of its own; or if the whole message was
	// refused, in one of at most room calls. A room of 0 is no bound.
	noMerge    bool
	batchLimit int

	granted ids.Range
	err     error
	done    chan struct{}
	// timer stands in for a context deadline, which would cost allocations.
	timer *time.Timer
}

func newCall() *call {
	c := &call{done: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	c.timer.Stop()
	return c
}

// outlasts reports whether the call goes on after a refusal. A limit says nothing
// about an earlier attempt, whose range would be lost with a made-up key.
func (c *call) retriesAfter(refusal error) bool {
	return errors.Is(refusal, ids.ErrUnavailable) || c.generatedKey && c.inDoubt && errors.Is(refusal, ids.ErrLimit)
}

func (c *call) finish(granted ids.Range, err error) {
	c.granted, c.err = granted, err
	c.done <- struct{}{}
}

// keyMaker makes up request keys. Those of one client sort in the order made,
// so that a batch of them lands on few pages of the server's table.
type keyGenerator struct {
	prefix  [12]byte
	counter atomic.Uint64
}

func newKeyGenerator() *keyGenerator {
	k := &keyGenerator{}
	_, _ = rand.Read(k.prefix[:]) // never fails
	return k
}

func (k *keyGenerator) next() string {
	var raw [len(k.prefix) + 8]byte
	copy(raw[:], k.prefix[:])
	binary.BigEndian.PutUint64(raw[len(k.prefix):], k.counter.Add(1))
	var text [2 * len(raw)]byte
	hex.Encode(text[:], raw[:])
	return string(text[:])
}

// maxMerged is the largest count that shares a request. It keeps a sum far from overflow.
const maxMergedCount = 1000

// group is neighbouring calls that one request answers. They were all waiting
// when it was sent, so any order among them keeps every mode's promise.
type group struct {
	calls []*call
	// ask is theirs, with the sum of their counts.
	total   rangeRequest
	request idraftv1.RangeRequest
}

func (c *call) mergeable() bool {
	return c.key == "" && !c.refill && !c.noMerge && c.count > 0 && c.count <= maxMergedCount
}

func (g *group) canAdd(c *call) bool {
	return c.mergeable() && c.sequence == g.total.sequence && g.total.count+c.count <= c.sequence.definition.Load().MaxRange
}

// merge divides batch into groups, reusing the memory of groups.
func merge(groups []*group, batch []*call) []*group {
	n := 0
	for from, to := 0, 0; from < len(batch); from, n = to, n+1 {
		if n == len(groups) {
			groups = append(groups, nil)
		}
		if groups[n] == nil {
			groups[n] = new(group)
		}
		first, g := batch[from], groups[n]
		g.total = first.rangeRequest
		for to = from + 1; to < len(batch) && first.mergeable() && g.canAdd(batch[to]); to++ {
			g.total.count += batch[to].count
		}
		g.calls = append(g.calls[:0], batch[from:to]...)
	}
	return groups[:n]
}

// message returns the request for the next attempt.
func (g *group) toProto() *idraftv1.RangeRequest {
	req, r := &g.total, &g.request
	r.Sequence, r.Key, r.Refill, r.Seen = req.sequence.name, req.key, req.refill, uint64(req.sequence.seen)
	r.Scrambles = req.sequence.scrambler != nil
	r.Count = nil
	if req.count != 0 {
		r.Count = &req.count
	}
	return r
}

// share gives each call its part of the range granted.
func (g *group) distribute(granted ids.Range) {
	rest, err := g.total.checkGrant(granted)
	last := len(g.calls) - 1
	for _, c := range g.calls[:last] {
		part := rest
		if err == nil {
			part.Count, rest.First, rest.Count = c.count, rest.At(c.count), rest.Count-c.count
		}
		c.finish(part, err)
	}
	g.calls[last].finish(rest, err)
}

// accept checks the answer to a and records how far the sequence has come.
// Only the batcher's goroutine may call it.
func (req rangeRequest) checkGrant(r ids.Range) (ids.Range, error) {
	s := req.sequence
	from, err := positionOf(s.definition.Load(), r)
	switch {
	case err != nil:
		return ids.Range{}, err
	case req.count != 0 && (r.Count > req.count || r.Count < req.count && !req.refill):
		return ids.Range{}, badReply("%d IDs of sequence %q came where %d were asked for", r.Count, s.name, req.count)
	case s.scrambler != nil && from < s.seen:
		return ids.Range{}, ids.ErrBackwards.Errorf("the cluster has gone backwards: it offered a part of sequence %q that this client has passed", s.name)
	case from < s.seen && req.key == "":
		return ids.Range{}, ids.ErrBackwards.Errorf(
			"the cluster has gone backwards: it offered ID %d of sequence %q, and this client has already seen %d",
			r.First, s.name, s.definition.Load().Value(s.seen-1))
	}
	s.seen = max(s.seen, from+ids.Position(r.Count))
	return r, nil
}

// locate returns the position of r, if r is a run of d's values. It ignores
// a counter's Max, which may have been raised.
func positionOf(d *ids.Definition, r ids.Range) (ids.Position, error) {
	if d.Kind == ids.Scrambled && (r.Increment != d.Increment || r.First < d.Start || r.Count < 1 || r.Count-1 > d.Max-r.First) {
		return 0, badReply("a range lies outside scrambled sequence %q", d.Name)
	}
	if r.Increment == d.Increment && r.First >= d.Start && r.Count >= 1 {
		offset := r.First - d.Start
		if offset%d.Increment == 0 && r.Count-1 <= (math.MaxInt64-r.First)/d.Increment {
			return ids.Position(offset / d.Increment), nil
		}
	}
	return 0, badReply("%+v is no range of sequence %q, which has start %d and increment %d", r, d.Name, d.Start, d.Increment)
}

func badReply(format string, args ...any) error {
	return fmt.Errorf("bad reply from the cluster: %s", fmt.Sprintf(format, args...))
}
