package fsm

// MostScopes returns how many series the fullest open period of s has. That is what its max
// series limits.
func (f *FSM) MostScopes(s *Sequence) (most int) {
	_ = f.view(func(t *txn) { // a fault stops the node
		for p := range t.periods(s.Name, s.Floor()) {
			most = max(most, p.Count)
		}
	})
	return most
}
