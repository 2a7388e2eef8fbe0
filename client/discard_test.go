package client

import (
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
)

func TestDiscardBelow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("odd", func(d *ids.Definition) { d.Increment, d.RangeSize = 2, 100 })
		s := connect(t, Config{}, cluster.start(t)).Sequence("odd")
		equal(t, "first ID", next(t, s), 1)
		for _, step := range []struct{ floor, want int64 }{
			{3, 3}, {50, 51}, {10, 53}, {-1, 55}, {61, 61},
			{1000, 1001}, // past the runway, so later refills are dropped too
		} {
			s.DiscardBelow(step.floor)
			equal(t, "ID after a discard", next(t, s), step.want)
		}
	})
}

func TestLowerDiscardDoesNotUndoAHigherOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := connect(t, Config{}, newFakeCluster().start(t)).Sequence("unique")
		next(t, s)
		s.DiscardBelow(50)
		s.DiscardBelow(10)
		equal(t, "ID", next(t, s), 50)
	})
}
