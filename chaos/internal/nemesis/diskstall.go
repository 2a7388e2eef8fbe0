package nemesis

// stallDisk holds up the nodes' writes, for less than the time after which they would exit.
func stallDisk(s scene) (string, func() bool) {
	return "stall the disk of " + s.describe(s.targets), s.cluster.StallDisks(s.targets, s.length)
}
