package nemesis

// fillDisk fails the nodes' writes. Each must exit, and serve again once there is room.
func fillDisk(s scene) (string, func() bool) {
	return "no room on " + s.describe(s.targets), s.cluster.FillDisks(s.targets)
}
