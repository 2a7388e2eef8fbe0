package client

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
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

func TestCallersKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := connect(t, Config{}, newFakeCluster().start(t)), t.Context()
		s := c.Sequence("gapless")
		_, err := s.Lookup(ctx, "k")
		wantError(t, err, ids.ErrNotFound)
		first, err := s.RangeWithKey(ctx, "k", 5)
		check(t, err)
		equal(t, "next", next(t, s), 6)
		again, err := s.RangeWithKey(ctx, "k", 5)
		check(t, err)
		equal(t, "repeated range", again, first)
		found, err := s.Lookup(ctx, "k")
		check(t, err)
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
		check(t, err)
		for _, unbuffered := range []bool{false, true} {
			s := connect(t, Config{Unbuffered: unbuffered}, startScrambled(t, 8)).Sequence("scrambled")
			got, err := s.NextN(t.Context(), 100)
			check(t, err)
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
		n.setScript(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Range: &idraftv1.Range{First: 255, Count: 2, Increment: 1}}}}, nil
		})
		if err := nextError(t.Context(), connect(t, Config{}, n).Sequence("scrambled")); err == nil || !strings.Contains(err.Error(), "bad reply") {
			t.Errorf("got %v, want a bad reply", err)
		}
	})
}

func TestRepeatedScrambledRangeIsRefusedWithoutShowingTheCounter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startScrambled(t, 8)
		n.setScript(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Range: &idraftv1.Range{First: 77, Count: 1, Increment: 1}}}}, nil
		})
		s := connect(t, Config{Unbuffered: true}, n).Sequence("scrambled")
		next(t, s)
		err := nextError(t.Context(), s)
		wantError(t, err, ids.ErrBackwards)
		equal(t, "counter value shown", strings.Contains(err.Error(), "77"), false)
	})
}
