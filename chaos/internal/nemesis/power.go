package nemesis

// power loses all that the nodes had not synced, which a kill never does.
func power(s scene) (string, func() bool) {
	detail := "cut power to " + s.describe(s.targets)
	restart, err := s.cluster.CutPower(s.targets)
	return detail + failure(err), healing(restart, err == nil)
}
