package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// definition is a checked reply to Describe, with what turns the values of a range into IDs. It
// never changes once it is stored.
type definition struct {
	ids.Definition
	formatter *ids.Formatter
	// numeric says that the IDs are numbers, and not only text.
	numeric bool
	// scrambler is nil unless the sequence is scrambled.
	scrambler *ids.Scrambler
}

// number returns the number that a value of a range stands for. That is the ID itself, unless
// the sequence has a format.
func (d *definition) number(value int64, key ids.ShardKey) int64 {
	switch {
	case d.scrambler != nil:
		return d.scrambler.Scramble(value)
	case d.Shards != 0:
		return d.Shard(value, key)
	}
	return value
}

// id returns the numeric ID of a number. The IDs must be numeric.
func (d *definition) id(series ids.Series, number int64) int64 {
	if d.TextFormat == "" {
		return number
	}
	return d.formatter.Number(series, number)
}

// toIDs replaces each number with its numeric ID.
func (d *definition) toIDs(series ids.Series, numbers []int64) {
	if d.TextFormat != "" {
		for i, number := range numbers {
			numbers[i] = d.formatter.Number(series, number)
		}
	}
}

// sameIDs reports whether two definitions give the same number the same numeric or formatted ID.
func (d *definition) sameIDs(other *definition) bool {
	return d.Kind == other.Kind && d.Start == other.Start && d.Increment == other.Increment && d.Shards == other.Shards &&
		d.Reset == other.Reset && d.Scoped == other.Scoped && d.TextFormat == other.TextFormat
}

// canWrite reports whether a number has an ID that reads back as that number. In a format of
// digits alone, one that is too wide would run into the date, and repeat another period's ID.
func (d *definition) canWrite(series ids.Series, number int64) bool {
	if d.TextFormat == "" {
		return true
	}
	_, parsed, err := d.formatter.Parse(d.formatter.Text(series, number))
	return err == nil && parsed == number
}

// shared is what all the handles of one sequence have in common, whatever their scope and date.
type shared struct {
	client *Client
	name   string
	// base is the handle with neither scope nor date. The others keep it alive through this
	// field, so that [Client.Sequence] leads to the same definition for as long as any is in use.
	base *Sequence

	definition atomic.Pointer[definition]
	// provisional is set while the sequence is a counter that is not known to have
	// issued an ID, and so may yet be deleted and created with another definition.
	// It is set before definition is first stored, and afterwards only cleared.
	provisional atomic.Bool
	// limitsFetched is when fetchLimits last succeeded, or nil.
	limitsFetched atomic.Pointer[time.Time]

	// mu guards fetching, which is the fetch of the definition that is in flight,
	// if any.
	mu       sync.Mutex
	fetching *future
}

// Definition returns the definition as this handle has fetched it. The settings
// that shape its IDs never change once one is issued; limits such as Max and the
// workers may be out of date. For a unique sequence with few IDs left, RangeSize is
// lowered to the number that a client may buffer.
func (s *Sequence) Definition(ctx context.Context) (ids.Definition, error) {
	ctx, cancel := s.withColdTimeout(ctx)
	defer cancel()
	d, err := s.loadDefinition(ctx)
	if err != nil {
		return ids.Definition{}, err
	}
	return d.Definition, nil
}

// loadDefinition returns the definition, and fetches it on first use. Of concurrent
// callers, one fetches and the others wait for it. An error is not cached, so a
// sequence that is created later is found.
func (s *shared) loadDefinition(ctx context.Context) (*definition, error) {
	if s.client.tasks.stopped() {
		return nil, ErrClosed
	}
	if d := s.definition.Load(); d != nil {
		if s.provisional.Load() {
			return s.replaceProvisional(ctx)
		}
		return d, nil
	}
	if err := ids.CheckName(s.name); err != nil {
		return nil, err
	}
	for waited := false; ; waited = true {
		s.mu.Lock()
		if d := s.definition.Load(); d != nil {
			s.mu.Unlock()
			return d, nil
		}
		f := s.fetching
		if f == nil {
			f = newFuture()
			s.fetching = f
			s.mu.Unlock()
			return s.fetchDefinition(ctx, f)
		}
		s.mu.Unlock()
		if err := s.client.await(ctx, f); err != nil {
			return nil, err
		}
		// The first fetch that this caller waited for may have been sent before it
		// arrived, so only the refusal of a later one applies to it. See future.
		if waited && f.refusal != nil {
			return nil, f.refusal
		}
	}
}

// fetchDefinition fetches and stores the definition, and then wakes the callers
// that wait on f. If ctx ends first, f has no refusal, and one of them takes over.
func (s *shared) fetchDefinition(ctx context.Context, f *future) (*definition, error) {
	latest, provisional, err := s.describe(ctx)
	if err == nil {
		s.provisional.Store(provisional)
		s.definition.Store(latest)
		s.client.handles.accept(s.base)
	} else if !errors.Is(err, ids.ErrUnavailable) {
		f.refusal = err
	}
	s.mu.Lock()
	s.fetching = nil
	s.mu.Unlock()
	close(f.done)
	return latest, err
}

// replaceProvisional fetches a provisional definition again. With an outdated one, the
// handle would give IDs the wrong prefix, or count its position from the wrong start and
// then report that the cluster has gone backwards.
func (s *shared) replaceProvisional(ctx context.Context) (*definition, error) {
	old := s.definition.Load()
	latest, provisional, err := s.describe(ctx)
	switch {
	case err != nil:
		return nil, err
	case latest.scrambler != nil:
		// A call that has loaded the old definition would leave its values unscrambled.
		return nil, ids.ErrConflict.Errorf("counter %q has been created again as a scrambled sequence: restart this client", s.name)
	}
	// Of concurrent replies the first is kept, so that a late one cannot undo a newer one.
	if s.definition.CompareAndSwap(old, latest) && !provisional {
		s.provisional.Store(false)
	}
	return s.definition.Load(), nil
}

// settle is called after a refill, since a sequence that has issued an ID keeps its definition. A
// provisional one may have been replaced just before the refill, so it is fetched a last time. If that
// fails, it stands: the buffer must serve through an outage, when no definition can be fetched.
func (s *shared) settle(ctx context.Context) {
	if !s.provisional.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, baseAttemptTimeout)
	defer cancel()
	if latest, _, err := s.describe(ctx); err == nil && latest.scrambler == nil {
		s.definition.Store(latest)
	}
	s.provisional.Store(false)
}

// fetchLimits brings the max and the range sizes of a fetched definition up to date.
func (s *shared) fetchLimits(ctx context.Context) error {
	latest, _, err := s.describe(ctx)
	if err != nil {
		return err
	}
	d := *s.definition.Load()
	if !d.sameIDs(latest) {
		return badReply("sequence %q has changed a setting that shapes its IDs", s.name)
	}
	d.Max, d.RangeSize, d.MaxRange, d.formatter = latest.Max, latest.RangeSize, latest.MaxRange, latest.formatter
	s.definition.Store(&d)
	s.limitsFetched.Store(new(time.Now()))
	return nil
}

// limitsAreFresh reports whether the limits were fetched within limitsMaxAge.
func (s *shared) limitsAreFresh() bool {
	fetched := s.limitsFetched.Load()
	return fetched != nil && time.Since(*fetched) < limitsMaxAge
}

// describe makes the Describe call and checks its reply. A counter that has issued no ID is
// provisional.
func (s *shared) describe(ctx context.Context) (_ *definition, provisional bool, _ error) {
	reply, err := idraftv1.NewIDServiceClient(s.client.conn).Describe(ctx, &idraftv1.DescribeRequest{Sequence: s.name})
	if err != nil {
		return nil, false, err
	}
	d := new(definition)
	switch d.Definition, err = reply.GetDefinition().AsDefinition(); {
	case err != nil:
		return nil, false, badReply("the definition of sequence %q: %v", s.name, err)
	case d.Name != s.name:
		return nil, false, badReply("sequence %q was described where %q was asked for", d.Name, s.name)
	case d.Kind == ids.Scrambled:
		if d.scrambler, err = ids.NewScrambler(d.Definition, reply.GetScrambleKey()); err != nil {
			return nil, false, badReply("the key of sequence %q: %v", s.name, err)
		}
	}
	d.formatter = d.Formatter()
	d.numeric = d.formatter.Numeric()
	return d, reply.GetProvisional() && d.Kind == ids.Counter, nil
}

// withColdTimeout applies the default timeout if the definition has not been
// fetched yet, so that the fetch and the request that follows it share one timeout.
// Once the definition is known it returns ctx as it is, which allocates nothing.
func (s *shared) withColdTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.definition.Load() != nil {
		return ctx, func() {}
	}
	return withDefaultTimeout(ctx, s.client.config.Timeout)
}
