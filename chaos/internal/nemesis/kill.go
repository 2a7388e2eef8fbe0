package nemesis

// kill ends processes without warning. What they wrote survives, synced or not.
func kill(s scene) (string, func() bool) {
	return "SIGKILL " + s.describe(s.targets), healing(s.cluster.Kill(s.targets))
}
