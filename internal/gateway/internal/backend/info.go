package backend

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const maxCachedInfos = 100_000

// SequenceInfo is the fields of a definition that decide whether a front can serve a
// sequence. Once it has issued an ID they never change, even if it is deleted and created
// again, so they can be cached without expiry.
type SequenceInfo struct {
	Kind             ids.Kind
	Mode             ids.Mode
	Start, Increment int64
	Reset            ids.Reset
	Scoped           bool
	// With a format or shards, the values of a range are not yet IDs.
	Formatted, Sharded bool
	// Numeric and ShowsPeriod are as in [ids.Formatter].
	Numeric, ShowsPeriod bool
	// Provisional is whether the sequence has issued no ID yet, so that this must not be cached.
	Provisional bool
}

func newSequenceInfo(def ids.Definition, provisional bool) SequenceInfo {
	format := def.Formatter()
	return SequenceInfo{
		Kind: def.Kind, Mode: def.Mode, Start: def.Start, Increment: def.Increment, Reset: def.Reset, Scoped: def.Scoped,
		Formatted: def.TextFormat != "", Sharded: def.Shards != 0, Numeric: format.Numeric(), ShowsPeriod: format.ShowsPeriod(),
		Provisional: provisional,
	}
}

// RangesAreIDs reports whether the sequence is a counter whose ranges any caller may use as they are.
func (i SequenceInfo) RangesAreIDs() bool {
	return i.Kind == ids.Counter && i.Reset == ids.Never && !i.Scoped && !i.Formatted && !i.Sharded
}

// WhyNotNumbers returns why a caller that gives only the sequence's name cannot have IDs that are
// numbers and never repeat, as words to follow that name. It returns "" if it can.
func (i SequenceInfo) WhyNotNumbers() string {
	switch {
	case i.Kind == ids.UUID:
		return "issues UUIDs, which are not integers"
	case i.Scoped:
		return "is scoped, so a request must name its scope"
	case !i.Numeric:
		return "has a format whose IDs are not integers"
	case i.Reset != ids.Never && !i.ShowsPeriod:
		return fmt.Sprintf("resets %v, and has no format of digits that shows the period, so its numbers repeat", i.Reset)
	}
	return ""
}

// NextNumbers takes count finished IDs of a sequence whose [SequenceInfo.WhyNotNumbers] is "".
func (c *Client) NextNumbers(ctx context.Context, name string, info SequenceInfo, count int64) ([]int64, error) {
	req := &idraftv1.NextRequest{Sequence: name, Count: &count}
	if info.Reset != ids.Never {
		req.Series = new(idraftv1.SeriesChoice)
	}
	reply, err := c.IDs.Next(ctx, req)
	if err == nil && int64(len(reply.GetIds())) != count {
		return nil, fmt.Errorf("the cluster's reply has %d numbers where %d were asked for", len(reply.GetIds()), count)
	}
	return reply.GetIds(), err
}

// Definition returns a definition to a caller that may allocate from the sequence or read it, and
// says whether it may yet be replaced. It uses no cache.
func (c *Client) Definition(ctx context.Context, name string) (def ids.Definition, provisional bool, err error) {
	if err := ids.CheckName(name); err != nil {
		return def, false, err
	}
	described, err := c.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if errors.Is(err, ids.ErrDenied) {
		if found, readErr := c.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name}); !errors.Is(readErr, ids.ErrDenied) {
			described, err = &idraftv1.DescribeResponse{Definition: found.GetSequence().GetDefinition(), Provisional: true}, readErr
		}
	}
	if err != nil {
		return def, false, err
	}
	def, err = described.GetDefinition().AsDefinition()
	return def, described.GetProvisional(), err
}

// CachedInfo returns a sequence's SequenceInfo, with which a front can refuse a request
// before it costs an ID. All callers share the cache, so a result proves neither that
// this caller has rights to the sequence nor that the sequence still exists.
func (c *Client) CachedInfo(ctx context.Context, name string) (SequenceInfo, error) {
	c.mu.RLock()
	info, known := c.infos[name]
	c.mu.RUnlock()
	if known {
		return info, nil
	}
	def, provisional, err := c.Definition(ctx, name)
	if err != nil {
		return SequenceInfo{}, err
	}
	info = newSequenceInfo(def, provisional)
	if info.Provisional {
		return info, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.infos == nil || len(c.infos) >= maxCachedInfos {
		c.infos = make(map[string]SequenceInfo)
	}
	c.infos[strings.Clone(name)] = info
	return info, nil
}
