package client

import (
	"slices"
	"testing"
	"testing/synctest"
)

func TestANodeIsAskedForNoMoreThanItCanMintInOneAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for layout, want := range map[string][]int64{
			"twitter":   {32768, 7232},
			"sonyflake": {6400, 6400, 6400, 6400, 6400, 6400, 1600}, // 25,600 a second
		} {
			n := startFlakes(t, layout, nil)
			_, err := connect(t, Config{Unbuffered: true}, n).Sequence("flakes").NextN(t.Context(), 40_000)
			check(t, err)
			if got := n.leased().minted; !slices.Equal(got, want) {
				t.Errorf("%s: calls for %v, want %v", layout, got, want)
			}
		}
	})
}
