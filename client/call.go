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

// rangeRequest asks for one range of a handle's series, whose definition must already have
// been fetched.
type rangeRequest struct {
	sequence *Sequence
	count    int64 // 0 for the sequence's range size
	// date is the handle's, except in a refill for a period that the cluster has not begun.
	date ids.Date
	// key is the request key, which only gapless sequences take, and note is for their ledger.
	key, note string
	// finishes says that the caller applies the sequence's format or shards.
	finishes bool
	// refill marks a request for a buffer, which may be granted fewer than count
	// IDs.
	refill bool
}

// grant is a checked range, with its period if the sequence resets.
type grant struct {
	ids.Range
	period period
}

// call is a rangeRequest with the state of its retries and its result. The
// batcher's goroutine owns it from when it is queued until done is signalled. Calls
// are pooled.
type call struct {
	rangeRequest
	deadline time.Time
	// abandoned means that the caller has stopped waiting. Such a call is not sent
	// again, and is never reused, so that a late answer cannot reach another
	// caller.
	abandoned atomic.Bool
	// inDoubt means that an earlier attempt had an unknown outcome, and may have
	// been granted.
	inDoubt bool
	// noMerge means that the call was part of a merged request that was refused.
	// From then on it has a request of its own, which may still share a message.
	noMerge bool
	// alone means that a node of the first release refused the call's whole message.
	// From then on the call has a message of its own.
	alone bool

	granted grant
	err     error
	done    chan struct{}
	// timer enforces the default timeout when the caller's context has no deadline.
	// Deriving a context with one would allocate in every call.
	timer *time.Timer
}

func newCall() *call {
	c := &call{done: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	c.timer.Stop()
	return c
}

// retriesAfter reports whether the call must be retried after err because it may
// have been granted. That is always so after ErrUnavailable.
//
// ErrLimit is normally final, but it says only that this attempt was turned away,
// and nothing about an earlier one. If that one was granted under a key, a caller
// that took ErrLimit for a refusal would leave a gap in a gapless sequence.
func (c *call) retriesAfter(err error) bool {
	return errors.Is(err, ids.ErrUnavailable) || c.key != "" && c.inDoubt && errors.Is(err, ids.ErrLimit)
}

// finish hands the result to the caller, who may reuse c at once.
func (c *call) finish(granted grant, err error) {
	c.granted, c.err = granted, err
	c.done <- struct{}{}
}

// keyGenerator generates request keys. A random prefix keeps the keys of different
// clients apart. A counter follows it, so the keys of one client sort in the order
// in which they were made, and a batch of them touches few pages of the server's
// table.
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

// maxMergedCount is the largest count with which a call may be merged. It keeps the
// total of a merged request far from overflow.
const maxMergedCount = 1000

// group is a run of adjacent calls in a batch that are sent as one request, and
// whose range is then divided among them. A call that cannot be merged is a group
// of one.
//
// All the calls were waiting when the request was sent. They are therefore
// concurrent, and no mode promises any order among them.
type group struct {
	calls []*call
	// total is the calls' common request, with the sum of their counts.
	total   rangeRequest
	request idraftv1.RangeRequest
	series  idraftv1.SeriesChoice
}

// mergeable reports whether c may share a request. A call with a key may not,
// because the cluster records one range for each key. Nor may a refill or a call
// for the range size, because the number of IDs that it gets is not known
// beforehand.
func (c *call) mergeable() bool {
	return c.key == "" && !c.refill && !c.noMerge && c.count > 0 && c.count <= maxMergedCount
}

// canAdd reports whether c is of the same handle, and so of the same series, and can
// join g without taking the total over the sequence's max range.
func (g *group) canAdd(c *call) bool {
	return c.mergeable() && c.sequence == g.total.sequence && c.finishes == g.total.finishes &&
		g.total.count+c.count <= c.sequence.definition.Load().MaxRange
}

// merge divides batch into groups, keeping the order of the calls. It reuses the
// elements of groups, which may be nil, to avoid allocating.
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

// toProto returns the group's request as it is sent. The result points into g, and
// is valid until the next merge.
func (g *group) toProto() *idraftv1.RangeRequest {
	req, r := &g.total, &g.request
	s, d := req.sequence, req.sequence.definition.Load()
	seen := s.seen.toSend(d.Reset.Period(req.date))
	r.Sequence, r.Key, r.Note, r.Refill = s.name, req.key, req.note, req.refill
	r.Seen, r.SeenPeriod = uint64(seen.position), seen.firstDay
	r.Scrambles, r.Finishes = d.scrambler != nil, req.finishes
	r.Count, r.Series = nil, nil
	// A scope or a date is sent even if the definition has just been replaced by one without
	// series, so that the cluster refuses it.
	if d.HasSeries() || s.scope != "" || req.date != 0 {
		g.series.Scope, g.series.Date = s.scope, req.date.String()
		r.Series = &g.series
	}
	if req.count != 0 {
		r.Count = &req.count
	}
	return r
}

// distribute checks the range that the group was granted, and finishes each call
// with its part of it. If the check fails, every call gets the error.
func (g *group) distribute(result *idraftv1.RangeResult) {
	rest, err := g.total.checkGrant(result)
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

// checkGrant returns the range of result if it is a valid answer to req, and advances
// the handle's seen position in its period past it. A range that begins below that
// position means that the cluster has gone backwards, unless the request had a key: a
// repeated key rightly gets its old range, in its old period. Only the batcher's
// goroutine may call it.
func (req rangeRequest) checkGrant(result *idraftv1.RangeResult) (grant, error) {
	s, d, r := req.sequence, req.sequence.definition.Load(), result.GetRange().AsRange()
	from, err := positionOf(&d.Definition, r)
	if err != nil {
		return grant{}, err
	}
	seen, err := s.seenIn(d, result.GetPeriod())
	switch {
	case err != nil:
		return grant{}, err
	case req.count != 0 && (r.Count > req.count || r.Count < req.count && !req.refill):
		return grant{}, badReply("%d IDs of sequence %q came where %d were asked for", r.Count, s.name, req.count)
	case req.date != 0 && req.key == "" && seen.period.first != d.Reset.Period(req.date):
		return grant{}, badReply("a range of %s came where the date %v was asked for", d.SeriesName(s.series(seen.period)), req.date)
	case r.Last() > d.Max && !d.canWrite(s.series(seen.period), r.Last()):
		return grant{}, badReply("%d does not fit the format of sequence %q", r.Last(), s.name)
	case d.scrambler != nil && from < seen.position:
		// The counter values of a scrambled sequence are secret, so this error
		// shows none.
		return grant{}, ids.ErrBackwards.Errorf("the cluster has gone backwards: it offered a part of sequence %q that this client has passed", s.name)
	case from < seen.position && req.key == "":
		return grant{}, ids.ErrBackwards.Errorf(
			"the cluster has gone backwards: it offered ID %d of %s, and this client has already seen %d",
			r.First, d.SeriesName(s.series(seen.period)), d.Value(seen.position-1))
	}
	seen.position = max(seen.position, from+ids.Position(r.Count))
	s.seen.record(seen, req.key != "", s.client.config.Now)
	s.client.handles.accept(s)
	return grant{Range: r, period: seen.period}, nil
}

// positionOf returns the position of the first ID of r, or an error if r is not a
// run of the values that d defines. It does not compare r with a counter's Max,
// which may have been raised since d was fetched.
func positionOf(d *ids.Definition, r ids.Range) (ids.Position, error) {
	if d.Kind == ids.Scrambled && (r.Increment != d.Increment || r.First < d.Start || r.Count < 1 || r.Count-1 > d.Max-r.First) {
		return 0, badReply("a range lies outside scrambled sequence %q", d.Name)
	}
	first, step := d.First(), d.Step()
	if r.Increment == step && r.First >= first && r.Count >= 1 {
		// A value of a sharded counter also stands for the IDs up to the next one.
		offset, highest := r.First-first, math.MaxInt64-max(d.Shards-1, 0)
		if offset%step == 0 && r.First <= highest && r.Count-1 <= (highest-r.First)/step {
			return ids.Position(offset / step), nil
		}
	}
	return 0, badReply("%+v is no range of sequence %q, which has start %d and increment %d", r, d.Name, first, step)
}

func badReply(format string, args ...any) error {
	return fmt.Errorf("bad reply from the cluster: %s", fmt.Sprintf(format, args...))
}
