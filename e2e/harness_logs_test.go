package e2e

import (
	"fmt"
	"regexp"
	"strconv"
)

// Raft says this once it has also compacted its log.
var snapshotTaken = regexp.MustCompile(`snapshot complete up to: index=(\d+)`)

// awaitSnapshot waits until the node has taken a snapshot that covers index. It
// needs --log-level debug.
func (n *node) awaitSnapshot(index int) {
	n.t.Helper()
	eventually(n.t, "a snapshot of "+n.name, func() error {
		for _, match := range snapshotTaken.FindAllStringSubmatch(n.log(), -1) {
			if covered, _ := strconv.Atoi(match[1]); covered >= index {
				return nil
			}
		}
		return fmt.Errorf("none covers entry %d", index)
	})
}
