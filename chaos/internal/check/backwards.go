package check

import "github.com/idraft/idraft/chaos/internal/history"

// neverBackwards: no client finds the cluster behind what it has already seen.
func neverBackwards(s *sequence) {
	for i := range s.ops {
		if op := &s.ops[i]; op.Outcome == history.Backwards {
			s.breach("backwards", func() string {
				return s.client(op) + " found that the cluster has gone backwards"
			}, op)
		}
	}
}
