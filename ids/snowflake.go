package ids

import (
	"fmt"
	"time"
)

// ClockPolicy is what a Snowflake generator does about a local clock that steps
// back. Under each it stays inside its lease, so none can repeat an ID.
type ClockPolicy uint8

// The values are stored on disk and never change.
const (
	// ClockSteady takes the time from the lease and advances it by the monotonic
	// clock, so it never sees a step. In a burst it borrows a little time ahead.
	ClockSteady ClockPolicy = iota
	// ClockWait follows the local clock. After a step back it waits up to
	// MaxWait, and otherwise fails with [ErrClock].
	ClockWait
	// ClockBits follows the local clock. After a step back it changes the
	// layout's rollback field, and waits if no value of that is free. Its IDs
	// do not always rise.
	ClockBits
)

var policyNames = [...]string{ClockSteady: "steady", ClockWait: "wait", ClockBits: "bits"}

// ParseClockPolicy is the inverse of [ClockPolicy.String].
func ParseClockPolicy(name string) (ClockPolicy, error) {
	for policy, known := range policyNames {
		if name == known {
			return ClockPolicy(policy), nil
		}
	}
	return 0, ErrInvalid.Errorf("unknown clock policy %q: use steady, wait or bits", name)
}

func (p ClockPolicy) String() string {
	if int(p) < len(policyNames) {
		return policyNames[p]
	}
	return fmt.Sprintf("policy(%d)", p)
}

// Bounds on a horizon.
const (
	minHorizon      = time.Second
	minHorizonTicks = 4
	maxHorizon      = 24 * time.Hour
)

// SnowflakeSettings is the part of a definition that only Snowflake sequences have.
type SnowflakeSettings struct {
	// Layout, ClockPolicy and MaxWait never change.
	Layout      Layout
	ClockPolicy ClockPolicy
	MaxWait     time.Duration

	// FirstWorker and LastWorker bound the workers that this sequence leases.
	FirstWorker, LastWorker Worker
	// Horizon is the longest lease. A client's leases grow to it with each renewal, and the
	// client can then mint through an outage of three quarters of it or more.
	Horizon time.Duration
}

// DefineSnowflake returns the default definition of a Snowflake sequence.
func DefineSnowflake(name string, layout Layout) Definition {
	d := DefineCounter(name)
	d.Kind = Snowflake
	d.Snowflake = SnowflakeSettings{Layout: layout, MaxWait: 5 * time.Millisecond, LastWorker: layout.Workers() - 1, Horizon: 10 * time.Minute}
	return d
}

func (s SnowflakeSettings) validate() error {
	l := s.Layout
	switch shortest := max(minHorizon, minHorizonTicks*l.tick); {
	case l == Layout{}:
		return ErrInvalid.Errorf("a Snowflake sequence needs a layout")
	case l.checkMintable() != nil:
		return l.checkMintable()
	case s.FirstWorker < 0 || s.FirstWorker > s.LastWorker || s.LastWorker >= l.Workers():
		return ErrInvalid.Errorf("workers %d-%d are not a range within the layout's, 0-%d", s.FirstWorker, s.LastWorker, l.Workers()-1)
	case s.Horizon < shortest || s.Horizon > maxHorizon:
		return ErrInvalid.Errorf("the horizon must be from %v to %v, not %v", shortest, maxHorizon, s.Horizon)
	case s.ClockPolicy > ClockBits:
		return ErrInvalid.Errorf("unknown clock %v: use steady, wait or bits", s.ClockPolicy)
	case s.ClockPolicy == ClockBits && l.rollback.bits == 0:
		return ErrInvalid.Errorf("the clock policy bits needs a rollback field in the layout, as in time:41,rollback:2,worker:8,sequence:12")
	case s.MaxWait < 0:
		return ErrInvalid.Errorf("the max wait, %v, is negative", s.MaxWait)
	}
	return nil
}

// Lease lets its holder, and nobody else, use the ticks from From up to but not
// including Until on one worker.
type Lease struct {
	// ID is random. Renewal and release name it.
	ID          string
	Worker      Worker
	From, Until Tick
	// Now is the cluster's time when it granted or renewed the lease.
	Now time.Time
}
