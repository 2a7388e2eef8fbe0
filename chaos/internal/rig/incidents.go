package rig

import (
	"slices"
	"strings"

	"github.com/idraft/idraft/chaos/internal/history"
)

// maxIncidents keeps a node that fails at every start from flooding the report.
const maxIncidents = 32

// Incidents returns what the nodes have done so far that they never should.
func (c *Cluster) Incidents() []history.Incident {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.incidents)
}

// Report records an incident.
func (c *Cluster) Report(node, detail string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := slices.ContainsFunc(c.incidents, func(i history.Incident) bool { return i.Node == node && i.Detail == detail })
	if !known && len(c.incidents) < maxIncidents {
		c.incidents = append(c.incidents, history.Incident{Node: node, At: c.cfg.Now(), Detail: detail})
	}
}

// alarming reports whether a log line tells of a crash, a recovered panic or a race.
func alarming(line string) bool {
	return strings.Contains(line, "panic") ||
		strings.HasPrefix(line, "fatal error: ") || strings.Contains(line, "WARNING: DATA RACE")
}
