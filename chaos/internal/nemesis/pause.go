package nemesis

// pause freezes processes, so that a leader wakes up believing that it leads.
func pause(s scene) (string, func() bool) {
	return "SIGSTOP " + s.describe(s.targets), healing(s.cluster.Pause(s.targets))
}
