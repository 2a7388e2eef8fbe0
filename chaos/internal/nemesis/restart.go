package nemesis

// restart stops nodes as an operator does, so that a leader hands over.
func restart(s scene) (string, func() bool) {
	return "SIGTERM " + s.describe(s.targets), healing(s.cluster.Terminate(s.targets))
}
