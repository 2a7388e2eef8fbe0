package rig

import (
	"slices"
	"strings"

	"github.com/idraft/idraft/chaos/internal/history"
)

// maxAlarms is far more than the rewinds of a run explain, and bounds the history if a
// node repeats its claim without end.
const maxAlarms = 1 << 16

// claimIn returns what a log line claims, or "". Alarms are read from the log because
// polling a node's status would miss one that passes quickly.
func claimIn(line string) history.Claim {
	switch {
	case strings.Contains(line, `msg="this member's disk was put back`):
		return history.Rewound
	case strings.Contains(line, `msg="the cluster is halted`):
		return history.Halted
	}
	return ""
}

func (c *Cluster) raise(node string, claim history.Claim, line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.alarms) < maxAlarms {
		c.alarms = append(c.alarms, history.Alarm{Node: node, At: c.cfg.Now(), Claim: claim, Detail: line})
	}
}

// Alarms returns the members' alarms so far, right or false, in order of time.
func (c *Cluster) Alarms() []history.Alarm {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.alarms)
}
