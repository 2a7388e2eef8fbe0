package check

import (
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
)

// noIncident: no node panics, exits by itself or refuses to start again.
func noIncident(run *history.Run, r *Result) {
	for _, incident := range run.Incidents {
		r.breach("incident", "", func() string {
			return fmt.Sprintf("node %s at %v: %s", incident.Node, incident.At.Round(time.Millisecond), incident.Detail)
		})
	}
}
