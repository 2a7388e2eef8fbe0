package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

const (
	// callInterval paces the callers, to leave CPU for other tests on a small machine.
	callInterval = 8 * time.Millisecond
	maxCalls     = 20_000
	// progressCalls is more than a buffer of the load holds, given its runway
	// and range size, so buffered callers too need the cluster to make progress.
	progressCalls = 20
	loadRunway    = 2 * callInterval
	loadRangeSize = 5
	// keyedTimeout is shorter than an election, so that callers give up on
	// requests that may have committed, and come back with the same key.
	keyedTimeout = 300 * time.Millisecond
	replayedKeys = 20
)

// load is a set of callers that take IDs until finish, through a buffered and an
// unbuffered client. There is one sequence for each mode, named after the mode.
// No call may fail, since each has enough time to wait out a failover.
type load struct {
	t       testing.TB
	checker *client.Client
	quit    chan struct{}
	callers sync.WaitGroup

	mu sync.Mutex
	// calls counts the completed calls of each caller.
	calls   map[string]int
	grants  map[ids.Mode][]grant
	highest map[ids.Mode]int64
	failure error
}

// grant is the IDs of one call.
type grant struct {
	ids.Range
	caller, key string
	// floor is the highest ID that any call had returned when this one began.
	floor int64
}

// call makes a caller's nth call.
type call func(ctx context.Context, s *client.Sequence, caller string, nth int) (grant, error)

// startLoad returns once every caller has been served.
func (c *cluster) startLoad() *load {
	c.t.Helper()
	// The clients try the endpoints in opposite orders, so at least one begins at a follower.
	reversed := c.endpoints()
	slices.Reverse(reversed)
	clients := map[string]*client.Client{
		"buffered":   c.client(client.Config{Runway: loadRunway}),
		"unbuffered": c.client(client.Config{Unbuffered: true, Endpoints: reversed}),
	}
	l := &load{
		t: c.t, checker: c.client(client.Config{}), quit: make(chan struct{}),
		calls: map[string]int{}, grants: map[ids.Mode][]grant{}, highest: map[ids.Mode]int64{},
	}
	c.t.Cleanup(l.callers.Wait) // the test's context has ended by then
	for mode, bulk := range map[ids.Mode]call{ids.Unique: takeRange, ids.Ordered: takeRange, ids.Gapless: takeKeyed} {
		definition := ids.DefineCounter(mode.String())
		definition.Mode, definition.RangeSize = mode, loadRangeSize
		must.Succeed(c.t, l.checker.Ensure(callContext(c.t), definition))
		for kind, cl := range clients {
			l.spawn(fmt.Sprint(mode, "/", kind, "/next"), mode, cl, takeNext)
			l.spawn(fmt.Sprint(mode, "/", kind, "/range"), mode, cl, bulk)
		}
	}
	l.progress()
	return l
}

func takeNext(ctx context.Context, s *client.Sequence, _ string, _ int) (grant, error) {
	id, err := s.Next(ctx)
	return grant{Range: ids.Range{First: id, Count: 1, Increment: 1}}, err
}

func takeRange(ctx context.Context, s *client.Sequence, _ string, nth int) (grant, error) {
	r, err := s.Range(ctx, int64(1+nth%50))
	return grant{Range: r}, err
}

func takeKeyed(ctx context.Context, s *client.Sequence, caller string, nth int) (g grant, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	g.key = fmt.Sprint(caller, "/", nth)
	for {
		attempt, cancel := context.WithTimeout(ctx, keyedTimeout)
		g.Range, err = s.RangeWithKey(attempt, g.key, int64(1+nth%5))
		cancel()
		if !errors.Is(err, ids.ErrUnavailable) || ctx.Err() != nil {
			return g, err
		}
	}
}

func (l *load) spawn(caller string, mode ids.Mode, cl *client.Client, take call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[caller] = 0
	l.callers.Go(func() {
		if err := l.run(caller, mode, cl.Sequence(mode.String()), take); err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.failure = errors.Join(l.failure, fmt.Errorf("%s: %w", caller, err))
		}
	})
}

func (l *load) run(caller string, mode ids.Mode, s *client.Sequence, take call) error {
	ticker := time.NewTicker(callInterval)
	defer ticker.Stop()
	for nth := range maxCalls {
		select {
		case <-l.quit:
			return nil
		case <-l.t.Context().Done():
			return nil
		case <-ticker.C:
		}
		l.mu.Lock()
		floor := l.highest[mode]
		l.mu.Unlock()

		g, err := take(l.t.Context(), s, caller, nth)
		if err != nil {
			return err
		}
		g.caller, g.floor = caller, floor

		l.mu.Lock()
		l.calls[caller]++
		l.grants[mode] = append(l.grants[mode], g)
		l.highest[mode] = max(l.highest[mode], g.Last())
		l.mu.Unlock()
	}
	return errors.New("the test has outlasted its load")
}

// progress waits until every caller has completed calls that began after now.
func (l *load) progress() {
	l.t.Helper()
	goals := make(map[string]int)
	must.Eventually(l.t, "service", func() (err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.failure != nil {
			l.t.Fatal(l.failure)
		}
		for caller, calls := range l.calls {
			goals[caller] = cmp.Or(goals[caller], calls+progressCalls)
			if calls < goals[caller] {
				err = errors.Join(err, fmt.Errorf("%s is at call %d of %d", caller, calls, goals[caller]))
			}
		}
		return err
	})
}

// finish waits for further progress, stops the callers and checks all the IDs they got.
func (l *load) finish() {
	l.t.Helper()
	l.progress()
	close(l.quit)
	l.callers.Wait()
	must.Succeed(l.t, l.failure)
	for mode, grants := range l.grants {
		must.Succeed(l.t, checkHistory(mode, grants))
	}
	l.checkGapless()
}

// checkHistory checks the promises of a mode for a sequence that issues 1, 2, 3, ….
// The grants must be in the order in which their calls returned.
func checkHistory(mode ids.Mode, grants []grant) error {
	previous := make(map[string]grant)
	for _, g := range grants {
		if g.First <= previous[g.caller].Last() {
			return fmt.Errorf("one caller's IDs fell: %+v after %+v", g, previous[g.caller])
		}
		if mode != ids.Unique && g.First <= g.floor {
			return fmt.Errorf("out of real-time order: %+v", g)
		}
		previous[g.caller] = g
	}
	var below grant
	for _, g := range slices.SortedFunc(slices.Values(grants), func(a, b grant) int { return cmp.Compare(a.First, b.First) }) {
		if g.First <= below.Last() {
			return fmt.Errorf("duplicate: %+v overlaps %+v", g, below)
		}
		if mode == ids.Gapless && g.First != below.Last()+1 {
			return fmt.Errorf("hole between %+v and %+v", below, g)
		}
		below = g
	}
	return nil
}

// checkGapless replays a sample of the run's keys, the first included, and expects the
// same ranges. It then takes one more ID, to show that none was lost above the highest.
func (l *load) checkGapless() {
	l.t.Helper()
	ctx, s := callContext(l.t), l.checker.Sequence(ids.Gapless.String())
	keyed := slices.DeleteFunc(slices.Clone(l.grants[ids.Gapless]), func(g grant) bool { return g.key == "" })
	for some := range slices.Chunk(keyed, 1+len(keyed)/replayedKeys) {
		g := some[0]
		if r, err := s.Lookup(ctx, g.key); err != nil || r != g.Range {
			l.t.Fatalf("looking up %+v gave %+v, %v", g, r, err)
		}
		if r, err := s.RangeWithKey(ctx, g.key, g.Count); err != nil || r != g.Range {
			l.t.Fatalf("replaying %+v gave %+v, %v", g, r, err)
		}
	}
	if id, err := s.Next(ctx); err != nil || id != l.highest[ids.Gapless]+1 {
		l.t.Fatalf("the gapless ID after %d is %d, %v", l.highest[ids.Gapless], id, err)
	}
}

func TestTheHistoryCheckFindsEachViolation(t *testing.T) {
	g := func(caller string, first, count, floor int64) grant {
		return grant{Range: ids.Range{First: first, Count: count, Increment: 1}, caller: caller, floor: floor}
	}
	for _, c := range []struct {
		want   string
		mode   ids.Mode
		grants []grant
	}{
		{"duplicate", ids.Unique, []grant{g("a", 1, 5, 0), g("b", 5, 1, 0)}},
		{"fell", ids.Unique, []grant{g("a", 2, 1, 0), g("a", 1, 1, 0)}},
		{"real-time order", ids.Ordered, []grant{g("a", 9, 1, 0), g("b", 1, 1, 9)}},
		{"hole", ids.Gapless, []grant{g("a", 1, 2, 0), g("b", 4, 1, 2)}},
		{"hole", ids.Gapless, []grant{g("a", 2, 1, 0)}},
	} {
		wantText(t, fmt.Sprint(checkHistory(c.mode, c.grants)), c.want)
	}
}
