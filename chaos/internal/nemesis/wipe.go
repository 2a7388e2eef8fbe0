package nemesis

// wipe loses a node's disk. It comes back empty with the same flags, as under a supervisor.
func wipe(s scene) (string, func() bool) {
	restart, err := s.cluster.Wipe(s.targets[:1])
	restart()
	return "wipe and replace " + s.describe(s.targets[:1]) + failure(err), func() bool { return s.replace() && err == nil }
}
