package check

import "fmt"

// noOverlap: no ID is in two grants.
func noOverlap(s *sequence) {
	var highest *grant
	for i := range s.grants {
		g := &s.grants[i]
		if highest != nil && g.first <= highest.last {
			s.breach("no-overlap", func() string {
				return fmt.Sprintf("ID %d was issued twice: %s and %s", g.first, s.got(highest.op), s.got(g.op))
			}, highest.op, g.op)
		}
		if highest == nil || g.last > highest.last {
			highest = g
		}
	}
}
