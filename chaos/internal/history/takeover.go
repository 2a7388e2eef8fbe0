package history

import "time"

// Takeover records a recovery from the archive: the restore of a standby site beside the
// old one, or the adoption of a cluster whose disks were all put back. A step that the
// run did not reach has the time 0.
type Takeover struct {
	// Replaced names the nodes of the old site. It is empty for an adoption.
	Replaced []string `json:"replaced,omitempty"`

	// Recorded is a time such that the archive holds everything answered before it.
	Recorded time.Duration `json:"recorded"`
	// Lost is when the old site was cut off from the archive, or a time at which the
	// members were down with their disks put back.
	Lost time.Duration `json:"lost"`
	// Began is when the restore or the adoption was requested, and Serving when it had
	// finished.
	Began   time.Duration `json:"began"`
	Serving time.Duration `json:"serving"`
	// Reachable is from when the nodes that must halt could read the record that tells them
	// so, and Halted when all of them had halted.
	Reachable time.Duration `json:"reachable"`
	Halted    time.Duration `json:"halted"`
	// Books is when the run began to give the gapless sequences their next IDs, and
	// Released when none was held any more.
	Books    time.Duration `json:"books"`
	Released time.Duration `json:"released"`
}

// InPlace reports whether the cluster was adopted, and not replaced by another.
func (t *Takeover) InPlace() bool { return len(t.Replaced) == 0 }
