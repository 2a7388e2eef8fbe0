package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/idraft/idraft/ids"
)

// Next returns one ID. While IDs are buffered, or a Snowflake lease covers the
// present time, it neither blocks on the network nor looks at ctx. UUIDs, and a
// format that is not digits alone, need [Sequence.NextText].
//
// Successive calls on one handle return rising IDs within a period, except for scrambled
// IDs, and Snowflake IDs under [ids.ClockBits] or [Config.Unbuffered].
func (s *Sequence) Next(ctx context.Context) (int64, error) {
	// The fast path claims an ID from the buffer's open block with one atomic add.
	if b := s.buffer.open.Load(); b != nil && b.bare {
		if taken := b.taken.Add(1); taken <= b.Count {
			return b.At(taken - 1), nil
		}
	} else if b := s.buffer.current(); b != nil && b.definition.numeric {
		if number, ok := b.claim(ids.NoShardKey); ok {
			return b.definition.id(s.series(b.period), number), nil
		}
	}
	var one [1]int64
	if err := s.fill(ctx, nil, one[:]); err != nil {
		return 0, err
	}
	return one[0], nil
}

// NextSharded is [Sequence.Next] for a sequence with N shards: the ID equals shardKey
// modulo N. All keys draw on the handle's one runway or lease.
func (s *Sequence) NextSharded(ctx context.Context, shardKey int64) (int64, error) {
	if b := s.buffer.current(); b != nil && b.definition.Shards != 0 && shardKey >= 0 {
		if id, ok := b.claim(ids.ShardKey(shardKey)); ok {
			return id, nil
		}
	}
	var one [1]int64
	if err := s.fill(ctx, &shardKey, one[:]); err != nil {
		return 0, err
	}
	return one[0], nil
}

// NextN returns n IDs of one period, where n is from 1 to [ids.MaxListed]. After an
// error it returns none. They rise as those of [Sequence.Next] do, and need not be
// contiguous.
func (s *Sequence) NextN(ctx context.Context, n int) ([]int64, error) {
	if err := checkListed(n); err != nil {
		return nil, err
	}
	out := make([]int64, n)
	if err := s.fill(ctx, nil, out); err != nil {
		return nil, err
	}
	return out, nil
}

// NextText returns one ID of any kind as text: in the sequence's format, or with its
// prefix and width. UUIDs are made in this process.
func (s *Sequence) NextText(ctx context.Context) (string, error) {
	if b := s.buffer.current(); b != nil {
		if number, ok := b.claim(ids.NoShardKey); ok {
			return b.definition.formatter.Text(s.series(b.period), number), nil
		}
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadChosen(ctx)
	if err != nil {
		return "", err
	}
	if d.Kind == ids.UUID {
		return d.NewUUID(), nil
	}
	var one [1]int64
	p, err := s.draw(ctx, d, options{shardKey: ids.NoShardKey}, one[:])
	if err != nil {
		return "", err
	}
	return d.formatter.Text(s.series(p), one[0]), nil
}

// NextTextN returns n IDs in the form of [Sequence.NextText], where n is from 1 to
// [ids.MaxListed]. After an error it returns none.
func (s *Sequence) NextTextN(ctx context.Context, n int) ([]string, error) {
	if err := checkListed(n); err != nil {
		return nil, err
	}
	issued, err := s.Issue(ctx, Request{Count: n})
	return issued.Texts, err
}

// Request holds the options of [Sequence.Issue]. The zero Request asks for one ID.
type Request struct {
	// Count is how many IDs to take, up to [ids.MaxListed]. Zero means one.
	Count int
	// Key is a request key for a gapless sequence; see [Sequence.RangeWithKey]. It belongs
	// to the handle's scope and to no period, so a retry gets the same IDs on any date.
	// Note is recorded with the IDs, if the sequence keeps a ledger.
	Key, Note string
	// ShardKey, unless nil, chooses the shard as in [Sequence.NextSharded].
	ShardKey *int64
}

// Issued holds the IDs of one call.
type Issued struct {
	// Numbers is nil for UUIDs, and for a format that is not digits alone.
	Numbers []int64
	// Texts holds the IDs as [Sequence.NextText] gives them.
	Texts []string
	// Period is the first day of the period of all the IDs, and PeriodEnd is the first
	// moment after that period. Both are zero unless the sequence resets.
	Period    ids.Date
	PeriodEnd time.Time
}

// Issue takes IDs of any kind, from the same source as [Sequence.Next]. An option that
// the sequence does not take is refused with [ids.ErrInvalid], and costs no ID.
func (s *Sequence) Issue(ctx context.Context, req Request) (Issued, error) {
	n := cmp.Or(req.Count, 1)
	if err := checkListed(n); err != nil {
		return Issued{}, err
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadChosen(ctx)
	if err != nil {
		return Issued{}, err
	}
	opts, err := checkOptions(d, req.Key, req.Note, req.ShardKey)
	if err != nil {
		return Issued{}, err
	}
	issued := Issued{Texts: make([]string, n)}
	if d.Kind == ids.UUID {
		for i := range issued.Texts {
			issued.Texts[i] = d.NewUUID()
		}
		return issued, nil
	}
	numbers := make([]int64, n)
	p, err := s.draw(ctx, d, opts, numbers)
	if err != nil {
		return Issued{}, err
	}
	issued.Period, issued.PeriodEnd = p.first, p.end
	for i, number := range numbers {
		issued.Texts[i] = d.formatter.Text(s.series(p), number)
	}
	if d.numeric {
		d.toIDs(s.series(p), numbers)
		issued.Numbers = numbers
	}
	return issued, nil
}

func checkListed(n int) error {
	if n < 1 || n > ids.MaxListed {
		return ids.ErrInvalid.Errorf("count must be from 1 to %d, not %d; for more of a counter, take a range", ids.MaxListed, n)
	}
	return nil
}

// options are those of a [Request], checked against the sequence's definition.
type options struct {
	key, note string
	shardKey  ids.ShardKey
}

// checkOptions refuses what the sequence does not take. That cannot be left to the cluster: a
// buffer never asks it, and a node of the first release ignores a note or a shard key.
func checkOptions(d *definition, key, note string, shardKey *int64) (options, error) {
	opts := options{key: key, note: note, shardKey: ids.NoShardKey}
	var keyErr, noteErr, shardErr error
	switch {
	case key != "" && d.Mode != ids.Gapless:
		keyErr = ids.ErrInvalid.Errorf("sequence %q is %v, and only a gapless sequence takes a request key", d.Name, d.Mode)
	case key != "":
		keyErr = ids.CheckKey(key)
	}
	switch {
	case note != "" && !d.Ledger:
		noteErr = ids.ErrInvalid.Errorf("sequence %q keeps no ledger: leave the note out", d.Name)
	case note != "":
		noteErr = ids.CheckNote(note)
	}
	if shardKey != nil {
		opts.shardKey, shardErr = ids.ShardKey(*shardKey), d.CheckShardKey(*shardKey)
	}
	return opts, cmp.Or(keyErr, noteErr, shardErr)
}

// fill fills out with numeric IDs.
func (s *Sequence) fill(ctx context.Context, shardKey *int64, out []int64) error {
	if g := s.generator.Load(); g != nil && shardKey == nil {
		return g.fill(ctx, ids.NoShardKey, out)
	}
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadChosen(ctx)
	if err != nil {
		return err
	}
	opts, err := checkOptions(d, "", "", shardKey)
	switch {
	case err != nil:
		return err
	case d.Kind == ids.UUID:
		return ids.ErrInvalid.Errorf("sequence %q issues UUIDs, which are not numbers: use NextText or NextTextN", s.name)
	case !d.numeric:
		return ids.ErrInvalid.Errorf("sequence %q has the format %q, whose IDs are not numbers: use NextText, NextTextN or Issue", s.name, d.TextFormat)
	}
	p, err := s.draw(ctx, d, opts, out)
	if err == nil {
		d.toIDs(s.series(p), out)
	}
	return err
}

// draw fills out with numbers, to which the format is still to be applied, and returns their
// period. They come from the source that the sequence's kind and mode call for: a Snowflake
// generator, the buffer, or a request to the cluster.
func (s *Sequence) draw(ctx context.Context, d *definition, opts options, out []int64) (p period, err error) {
	switch {
	case d.Kind == ids.Snowflake:
		return period{}, s.fillSnowflake(ctx, &d.Definition, opts.shardKey, out)
	case d.Mode == ids.Unique && !s.client.config.Unbuffered:
		if p, err = s.drawUnique(ctx, d, out); err != nil {
			return period{}, err
		}
		if latest := s.definition.Load(); latest != d && !d.sameIDs(latest) {
			return period{}, ids.ErrConflict.Errorf("sequence %q was created again, in another way, during this call: try again", s.name)
		}
	default:
		granted, err := s.request(ctx, d, rangeRequest{count: int64(len(out)), key: opts.key, note: opts.note})
		if err != nil {
			return period{}, err
		}
		p = granted.period
		writeIDs(out, granted.Range)
	}
	if d.scrambler != nil || d.Shards != 0 {
		for i, value := range out {
			out[i] = d.number(value, opts.shardKey)
		}
	}
	return p, nil
}

// drawUnique fills out with values from the buffer or, for a period that it does not hold, from the cluster.
func (s *Sequence) drawUnique(ctx context.Context, d *definition, out []int64) (period, error) {
	if p, err := s.buffer.take(ctx, out); !errors.Is(err, errNotBuffered) {
		return p, err
	}
	granted, err := s.request(ctx, d, rangeRequest{count: int64(len(out))})
	if err != nil {
		return period{}, err
	}
	s.buffer.follow(d, granted)
	writeIDs(out, granted.Range)
	return granted.period, nil
}

// writeIDs fills out with the first IDs of r.
func writeIDs(out []int64, r ids.Range) {
	for i := range out {
		out[i] = r.At(int64(i))
	}
}
