package sim

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// Each client takes a few IDs and exits, and the leader is killed under every fourth.
func TestASmallSequenceIsUsedToItsEndThroughFailoversAndRestarts(t *testing.T) {
	t.Parallel()
	counter := func(last int64) ids.Definition {
		def := ids.DefineCounter("small")
		def.Max = last
		return def
	}
	for name, test := range map[string]struct {
		def     ids.Definition
		archive bool
	}{
		"counter":         {counter(299), false},
		"scrambled":       {ids.DefineScrambledDigits("small", 2), false},
		"with an archive": {counter(60), true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes := sim.form(3)
				if test.archive {
					sim.enableArchive(nodes, time.Minute, time.Second)
				}
				must.Succeed(sim, sim.client(observer, nodes...).Ensure(sim.Context(), test.def))
				issued := map[int64]bool{}
				for start, more := 1, true; more; start++ {
					more = sim.takeAndExit(nodes, issued, start%4 == 0)
				}
				if all := int(test.def.Capacity()); len(issued) < all*9/10 {
					sim.Errorf("only %d of %d IDs were issued", len(issued), all)
				}
				if test.def.Kind == ids.Counter && !issued[test.def.Max] {
					sim.Error("the last ID was not issued")
				}
			})
		})
	}
}

// takeAndExit adds the IDs of one short-lived, buffered client of "small" to issued. It
// reports false once the sequence is exhausted.
func (sim *simulation) takeAndExit(nodes []*node, issued map[int64]bool, failOver bool) bool {
	cfg := sim.roaming(nodes)
	cfg.Unbuffered, cfg.Timeout = false, must.Timeout
	c, err := client.New(cfg)
	must.Succeed(sim, err)
	defer c.Close()
	for i := range 12 {
		if failOver && i == 6 {
			leader := sim.leader()
			leader.kill()
			defer func() {
				leader.start()
				sim.awaitReady(nodes)
			}()
		}
		id, err := c.Sequence("small").Next(sim.Context())
		if errors.Is(err, ids.ErrExhausted) {
			return false
		}
		must.Succeed(sim, err)
		if issued[id] {
			sim.Fatalf("%d was issued twice", id)
		}
		issued[id] = true
	}
	return true
}

// The last range lies far above the ceiling, which leaves 1/64 of the values as headroom.
func TestTheShortLastRangePassesTheCeilingAndOutlivesItsLeader(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		sim.enableArchive(nodes, time.Minute, time.Second)
		c, want := sim.client(application, nodes...), ids.Range{First: 2147483000, Count: 648, Increment: 1}
		check := func(got ids.Range, err error) {
			sim.Helper()
			if err != nil || got != want {
				sim.Fatalf("got %+v, %v, want %+v", got, err, want)
			}
		}
		create := func(mode ids.Mode) *client.Sequence {
			def := ids.DefineCounter(fmt.Sprint("int32-", mode))
			def.Mode, def.Start, def.Max = mode, want.First, want.Last()
			must.Succeed(sim, c.Ensure(sim.Context(), def))
			return c.Sequence(def.Name)
		}
		check(create(ids.Unique).Range(sim.Context(), 0))
		check(create(ids.Ordered).Range(sim.Context(), 0))
		gapless := create(ids.Gapless)
		check(gapless.RangeWithKey(sim.Context(), "last", 0))
		sim.leader().kill()
		check(gapless.RangeWithKey(sim.Context(), "last", 0))
		_, err := gapless.RangeWithKey(sim.Context(), "more", 0)
		sim.wantError(err, ids.ErrExhausted)
	})
}
