package view

import (
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Snowflake is the settings of a Snowflake sequence.
type Snowflake struct {
	Layout string `json:"layout"`
	Tick   string `json:"tick"`
	Epoch  string `json:"epoch"`
	// EndTime is when the layout runs out of ticks.
	EndTime time.Time `json:"end_time"`
	// WorkerRate is how many IDs one worker can mint in a second.
	WorkerRate  float64 `json:"rate_per_worker"`
	FirstWorker int64   `json:"first_worker"`
	LastWorker  int64   `json:"last_worker"`
	Horizon     string  `json:"horizon"`
	ClockPolicy string  `json:"clock_policy"`
	// MaxWait is empty unless the policy is wait.
	MaxWait string `json:"max_wait,omitempty"`
}

// newSnowflake returns nil for another kind, and for a layout that this release cannot read.
func newSnowflake(message *idraftv1.Definition) *Snowflake {
	d, err := message.AsDefinition()
	if err != nil || d.Kind != ids.Snowflake {
		return nil
	}
	s := d.Snowflake
	v := &Snowflake{
		Layout:      s.Layout.Fields(),
		Tick:        s.Layout.Tick().String(),
		Epoch:       millisecondTime(s.Layout.Epoch()),
		EndTime:     s.Layout.End().Truncate(time.Second),
		WorkerRate:  s.Layout.Rate(),
		FirstWorker: int64(s.FirstWorker),
		LastWorker:  int64(s.LastWorker),
		Horizon:     s.Horizon.String(),
		ClockPolicy: s.ClockPolicy.String(),
	}
	if s.ClockPolicy == ids.ClockWait {
		v.MaxWait = s.MaxWait.String()
	}
	return v
}

// Lease says who holds a worker, and until when unless the lease is renewed.
type Lease struct {
	Worker    int64     `json:"worker"`
	Holder    string    `json:"holder"`
	StartTime time.Time `json:"start_time"`
	EndTime   time.Time `json:"end_time"`
}

func newLeases(list []*idraftv1.LeaseStatus) []Lease {
	leases := make([]Lease, len(list))
	for i, h := range list {
		leases[i] = Lease{
			Worker:    h.GetWorker(),
			Holder:    h.GetHolder(),
			StartTime: h.GetStartTime().AsTime().Truncate(time.Second),
			EndTime:   h.GetEndTime().AsTime().Truncate(time.Second),
		}
	}
	return leases
}
