package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// awaitLog waits for text to appear in the log, past its first offset bytes.
func (n *node) awaitLog(offset int, text string) {
	n.t.Helper()
	eventually(n.t, "the log of "+n.name, func() error {
		if !strings.Contains(n.log()[offset:], text) {
			return fmt.Errorf("it does not say %q", text)
		}
		return nil
	})
}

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
