package alloc

import (
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestListScramblesWithTheKeyOfTheSequence(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.create(ids.DefineScrambledBits("scrambled", 32))
		s, err := l.Sequence(t.Context(), "scrambled")
		must.Succeed(t, err)
		scrambler, err := s.Scrambler()
		must.Succeed(t, err)
		list, err := l.List(t.Context(), "scrambled", 3, "")
		must.Succeed(t, err)
		for position := range ids.Position(3) {
			if got, want := list.Numbers[position], scrambler.Scramble(s.Value(position)); got != want {
				t.Errorf("ID %d is %d, want %d", position, got, want)
			}
		}
	})
}
