package alloc

import (
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestANewClusterBeginsDigestsWithItsFirstLongKey(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		short := Request{Sequence: "gapless", Count: 1, Key: strings.Repeat("k", 64)}
		long := Request{Sequence: "gapless", Count: 1, Key: strings.Repeat("k", ids.MaxKeyBytes)}
		if l.ask(short); l.leadership.State().Meta().KeepsDigests() {
			t.Error("a short key has raised the command version")
		}
		for range 2 {
			if got := l.ask(long, short); got[0].Range.First != 2 || got[1].Range.First != 1 {
				t.Errorf("got %+v", got)
			}
			if !l.leadership.State().Meta().KeepsDigests() {
				t.Error("a long key has not raised the command version")
			}
		}
	})
}
