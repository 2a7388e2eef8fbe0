package client

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestBadInputIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c, ctx := connect(t, Config{}, n), t.Context()
		s := c.Sequence("gapless")
		errorOf := func(_ any, err error) error { return err }
		for _, err := range []error{
			nextError(ctx, c.Sequence("")),
			nextError(ctx, c.Sequence("\xff")),
			errorOf(s.NextN(ctx, 0)),
			errorOf(s.NextN(ctx, ids.MaxListed+1)),
			errorOf(s.Range(ctx, -1)),
			errorOf(s.RangeWithKey(ctx, "", 1)),
			errorOf(s.RangeWithKey(ctx, "\xff", 1)),
			errorOf(s.Lookup(ctx, "\n")),
			c.Ensure(ctx, ids.Definition{Name: "zero"}),
		} {
			wantError(t, err, ids.ErrInvalid)
		}
		equal(t, "calls", n.described()+len(n.received()), 0)
	})
}

func TestRangeWithKeyAndLookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := connect(t, Config{}, newFakeCluster().start(t)), t.Context()
		s := c.Sequence("gapless")
		_, err := s.Lookup(ctx, "k")
		wantError(t, err, ids.ErrNotFound)
		first, err := s.RangeWithKey(ctx, "k", 5)
		must.Succeed(t, err)
		equal(t, "next", next(t, s), 6)
		again, err := s.RangeWithKey(ctx, "k", 5)
		must.Succeed(t, err)
		equal(t, "repeated range", again, first)
		found, err := s.Lookup(ctx, "k")
		must.Succeed(t, err)
		equal(t, "range looked up", found, first)

		_, err = c.Sequence("ordered").RangeWithKey(ctx, "other", 1)
		wantError(t, err, ids.ErrInvalid)
	})
}

func startScrambled(t testing.TB, bits int) *fakeNode {
	t.Helper()
	c := newFakeCluster()
	c.define("scrambled", func(d *ids.Definition) { *d = ids.DefineScrambledBits(d.Name, bits) })
	return c.start(t)
}

func TestEveryPathScrambles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scrambler, err := ids.NewScrambler(ids.DefineScrambledBits("scrambled", 8), []byte(fakeKey))
		must.Succeed(t, err)
		for _, unbuffered := range []bool{false, true} {
			s := connect(t, Config{Unbuffered: unbuffered}, startScrambled(t, 8)).Sequence("scrambled")
			got, err := s.NextN(t.Context(), 100)
			must.Succeed(t, err)
			for len(got) < 255 {
				got = append(got, next(t, s))
			}
			for i, id := range got {
				equal(t, "ID", id, scrambler.Scramble(int64(i+1)))
			}
			wantError(t, nextError(t.Context(), s), ids.ErrExhausted)
		}
	})
}

func TestScrambledRangePastTheMaxIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startScrambled(t, 8)
		n.replyAlways(oneRange(255, 2, 1))
		wantErrorText(t, nextError(t.Context(), connect(t, Config{}, n).Sequence("scrambled")), "bad reply")
	})
}

func TestRepeatedScrambledRangeIsRefusedWithoutShowingTheCounter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startScrambled(t, 8)
		n.replyAlways(oneRange(77, 1, 1))
		s := connect(t, Config{Unbuffered: true}, n).Sequence("scrambled")
		next(t, s)
		err := nextError(t.Context(), s)
		wantError(t, err, ids.ErrBackwards)
		equal(t, "counter value shown", strings.Contains(err.Error(), "77"), false)
	})
}
