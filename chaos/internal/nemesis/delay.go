package nemesis

import (
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
)

// delay slows the targets' links, at times by more than an election timeout.
func delay(s scene) (string, func() bool) {
	by := between(s.random, 5*time.Millisecond, 60*time.Millisecond)
	if !s.opening && s.random.IntN(3) == 0 {
		by *= 8
	}
	return fmt.Sprintf("%v to and from %s", by, s.describe(s.targets)), s.cluster.Impose(rig.Rule{
		Match: func(f rig.Flow) bool { return has(s.targets, f.From) || has(s.targets, f.To) },
		Delay: by,
	})
}
