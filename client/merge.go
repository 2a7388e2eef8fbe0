package client

import (
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxMerged is the largest count that shares a request. It keeps a sum far from overflow.
const maxMerged = 1000

// group is neighbouring calls that one request answers. They were all waiting
// when it was sent, so any order among them keeps every mode's promise.
type group struct {
	calls []*call
	// ask is theirs, with the sum of their counts.
	ask     ask
	request idraftv1.RangeRequest
}

func (c *call) mergeable() bool {
	return c.key == "" && !c.refill && !c.unmerged && c.count > 0 && c.count <= maxMerged
}

func (g *group) admits(c *call) bool {
	return c.mergeable() && c.sequence == g.ask.sequence && g.ask.count+c.count <= c.sequence.definition.Load().MaxRange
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
		g.ask = first.ask
		for to = from + 1; to < len(batch) && first.mergeable() && g.admits(batch[to]); to++ {
			g.ask.count += batch[to].count
		}
		g.calls = append(g.calls[:0], batch[from:to]...)
	}
	return groups[:n]
}

// message returns the request for the next attempt.
func (g *group) message() *idraftv1.RangeRequest {
	a, r := &g.ask, &g.request
	r.Sequence, r.Key, r.Refill, r.Seen = a.sequence.name, a.key, a.refill, uint64(a.sequence.seen)
	r.Scrambles = a.sequence.scrambler != nil
	r.Count = nil
	if a.count != 0 {
		r.Count = &a.count
	}
	return r
}

// share gives each call its part of the range granted.
func (g *group) share(granted ids.Range) {
	rest, err := g.ask.accept(granted)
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
