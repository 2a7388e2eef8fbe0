package conformance

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// createEveryKind creates the sequences of everyCall.
func (s *scenario) createEveryKind() {
	s.createModes()
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	must.Succeed(s, err)
	s.create(ids.DefineSnowflake("snowflake", layout), func(d *ids.Definition) { d.Shards = 3 })
	s.create(ids.DefineScrambledBits("scrambled", 40))
	s.create(ids.DefineCounter("sharded"), func(d *ids.Definition) { d.Shards = 7 })
	s.create(ids.DefineCounter("padded"), func(d *ids.Definition) { d.Prefix, d.Width, d.RangeSize = "P-", 8, 10 })
	for name, mode := range map[string]ids.Mode{"tickets": ids.Unique, "invoices": ids.Gapless} {
		s.create(ids.DefineCounter(name), func(d *ids.Definition) {
			d.Mode, d.Reset, d.Scoped, d.TextFormat = mode, ids.Daily, true, "{scope}-{yyyy}{mm}{dd}-{n:6}{check}"
		})
	}
}

// everyCall returns one call of each sort. Their keys are few, so that clients repeat each other's.
func everyCall(random *rand.Rand) []call {
	key := 1 + random.IntN(50)
	count, shardKey, scope := 1+random.IntN(5), fmt.Sprint(random.IntN(100)), history.Scope(1+key%3).String()
	return []call{
		{method: next, sequence: "unique", count: 100 * count},
		{method: nextN, sequence: "unique", count: 10 * count},
		{method: next, sequence: "ordered", count: 1},
		{method: nextN, sequence: "ordered", count: count},
		{method: next, sequence: "gapless", count: 1},
		{method: nextN, sequence: "gapless", count: count},
		{method: next, sequence: "gapless", count: 1, key: fmt.Sprint(key)},
		{method: next, sequence: "snowflake", count: count},
		{method: next, sequence: "snowflake", count: 1, shardKey: shardKey},
		{method: next, sequence: "scrambled", count: count},
		{method: nextN, sequence: "scrambled", count: count},
		{method: next, sequence: "sharded", count: count},
		{method: next, sequence: "sharded", count: count, shardKey: shardKey},
		{method: nextText, sequence: "padded", count: count},
		{method: nextText, sequence: "tickets", count: count, scope: scope},
		{method: nextText, sequence: "invoices", count: 1, scope: scope},
		{method: nextText, sequence: "invoices", count: 1, scope: scope, key: fmt.Sprint(key)},
	}
}

// load is several threads of each client that make everyCall again and again. No call may fail.
type load struct {
	scenario *scenario
	// rounds counts how often each thread has made them all.
	rounds  []*atomic.Int64
	running sync.WaitGroup
	stopped atomic.Bool
}

func (s *scenario) startLoad() *load {
	const threads = 3
	l := &load{scenario: s}
	for _, c := range s.callers {
		for range threads {
			rounds, random := new(atomic.Int64), rand.New(rand.NewPCG(1, uint64(len(l.rounds))))
			l.rounds = append(l.rounds, rounds)
			l.running.Go(func() { l.run(c, random, rounds) })
		}
	}
	s.Cleanup(l.stop)
	return l
}

func (l *load) run(c *caller, random *rand.Rand, rounds *atomic.Int64) {
	for ; !l.stopped.Load(); rounds.Add(1) {
		for _, call := range everyCall(random) {
			if _, err := c.take(call); err != nil {
				l.scenario.Errorf("%s: %v", c.name, err)
				return
			}
		}
	}
}

// progress waits until each thread has made every call anew.
func (l *load) progress() {
	for _, rounds := range l.rounds {
		before := rounds.Load()
		must.Eventually(l.scenario, "a round of calls", must.Hold(func() bool { return rounds.Load() > before+1 || l.scenario.Failed() }))
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

// testFailover disturbs the leader under load, twice. Each client must go on while that lasts.
func testFailover(t *testing.T, disturb func(*rig.Cluster, []*rig.Node) (heal func(), took bool)) {
	s := newScenario(t)
	s.createEveryKind()
	s.connect(must.Timeout, s.leaderFirst())
	load := s.startLoad()
	for range 2 {
		load.progress()
		heal, took := disturb(s.cluster, []*rig.Node{s.cluster.Nodes()[s.leader()]})
		if !took {
			t.Error("the fault had no effect")
		}
		load.progress()
		heal()
	}
	load.progress()
	load.stop()
	s.judge()
}

func TestAKilledLeader(t *testing.T) { testFailover(t, (*rig.Cluster).Kill) }
func TestAPausedLeader(t *testing.T) { testFailover(t, (*rig.Cluster).Pause) }

// A retry under a new key would leave a hole where the first attempt's number is.
func TestALostReplyLeavesNoGap(t *testing.T) {
	s := newScenario(t)
	s.createModes()
	members := s.leaderFirst()
	var mute atomic.Bool
	for i, m := range members {
		members[i].Endpoint, members[i].HTTP = relay(t, m.Endpoint, &mute), relay(t, m.HTTP, &mute)
	}
	s.connect(must.Timeout, members)
	s.each(func(c *caller) error { return c.next(2, "gapless") }) // after these, a call is one request

	issued := func() int {
		granted, err := s.peek("gapless")
		if err != nil {
			t.Error(err)
		}
		return int(granted)
	}
	want := 3 * len(s.callers)
	mute.Store(true)
	var unmuting sync.WaitGroup
	defer unmuting.Wait()
	unmuting.Go(func() {
		defer mute.Store(false)
		if err := poll.Until(t.Context(), must.Timeout, "a grant to each client", must.Hold(func() bool { return issued() >= want })); err != nil {
			t.Error(err)
		}
	})
	s.each(func(c *caller) error { return c.next(1, "gapless") })
	if got := issued(); got != want {
		t.Errorf("%d calls took %d numbers", want, got)
	}
	s.judge()
}

// relay returns an address that leads to target. While mute is set, it drops the replies.
func relay(t *testing.T, target string, mute *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(front net.Conn) {
		defer front.Close()
		back, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer back.Close()
		go func() { _, _ = io.Copy(muted{front, mute}, back) }()
		_, _ = io.Copy(back, front)
	}
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			go serve(front)
		}
	}()
	return listener.Addr().String()
}

type muted struct {
	io.Writer
	mute *atomic.Bool
}

func (m muted) Write(data []byte) (int, error) {
	if m.mute.Load() {
		return len(data), nil
	}
	return m.Writer.Write(data)
}

// awaitRunway waits until the cluster has granted at least size IDs of a sequence that its only
// client has not handed out. It takes a few meanwhile, since a failed refill may wait for a call.
func (c *caller) awaitRunway(sequence string, size int64) error {
	s := c.scenario
	return poll.Until(s.Context(), must.Timeout, "a long runway", func() error {
		numbers, err := c.take(call{method: next, sequence: sequence, count: 100})
		if err != nil {
			return err
		}
		granted, err := s.peek(sequence)
		if held := granted - numbers[len(numbers)-1]; err == nil && held < size {
			err = fmt.Errorf("it has %d IDs", held)
		}
		return err
	})
}

// peek returns the highest ID that a counter has granted.
func (s *scenario) peek(sequence string) (int64, error) {
	peeked, err := idraftv1.NewIDServiceClient(s.admin.Conn()).Peek(s.Context(), &idraftv1.PeekRequest{Sequence: sequence})
	return peeked.GetValue(), err
}

func TestAnOutage(t *testing.T) {
	const (
		used = 20_000
		// The range size is a tenth of this, so only a runway that follows demand is as long.
		duringOutage = 10_000
		// No runway is more than 20 times what was used.
		anyRunway = 100 * used
	)
	s := newScenario(t)
	s.createModes()
	s.connect(2*time.Second, s.leaderFirst())
	for _, c := range s.callers {
		s.create(ids.DefineCounter(c.name))
	}
	// With so short a timeout, a busy machine can fail a call.
	succeed := func(c *caller, count int, sequences ...string) error {
		return poll.Until(t.Context(), must.Timeout, "a success", func() error { return c.next(count, sequences...) })
	}
	s.each(func(c *caller) error {
		// The last call gives the reply to a refill time to arrive.
		return errors.Join(succeed(c, used, c.name), c.awaitRunway(c.name, 2*duringOutage), succeed(c, 1, "ordered"))
	})

	restart, _ := s.cluster.Kill(s.cluster.Nodes())
	s.each(func(c *caller) error {
		return errors.Join(c.next(duringOutage, c.name), c.wantError(ids.ErrUnavailable, anyRunway, c.name), c.wantError(ids.ErrUnavailable, 1, "ordered", "unique"))
	})
	restart()
	s.each(func(c *caller) error { return succeed(c, 10, c.name, "ordered", "unique") })
	s.judge()
}
