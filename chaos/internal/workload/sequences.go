package workload

import (
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/calendar"
)

// role is what a run does with a sequence.
type role string

const (
	// busy takes most of the load.
	busy role = "busy"
	// churned is advanced, deleted and revived under load.
	churned role = "churned"
	// idle is unused for long periods, so that its mark leaves the log and survives
	// only in snapshots.
	idle role = "idle"
	// late is created while faults go on, or in a drill after the backup.
	late role = "late"
	// serial has series, and sharded is a counter with shards. Both have callers of their own.
	serial  role = "series"
	sharded role = "sharded"
)

var modes = []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless}

// sequence is one sequence of the run, and what its callers share about it.
type sequence struct {
	ids.Definition
	index uint16
	role  role
	// created is set once the sequence is known to have existed.
	created atomic.Bool
	// latest is a recently received ID, from which advances are measured.
	latest   atomic.Int64
	requests requests
	// noFreeWorkerSince is the time, on the history's clock, since when no Snowflake
	// worker has been free. It is 0 if the last lease was granted.
	noFreeWorkerSince atomic.Int64
	// advanced is the highest target of any advance sent, whatever its outcome.
	advanced atomic.Int64
	// aboveReceived is the value after the highest range received.
	aboveReceived atomic.Int64
	// mayBeHeld is set for a gapless sequence of a cluster that is recovered from its archive.
	mayBeHeld bool
	// leasesMayWait is set around a restore, and from a resume on. The cluster then refuses
	// Snowflake leases with ErrConflict until all earlier ones must have expired.
	leasesMayWait atomic.Bool

	// These are used only if the sequence has series.
	calendar  calendar.Calendar
	formatter *ids.Formatter
	books     books
}

func newSequences(cfg Config) ([]*sequence, error) {
	// Each run has new names, since a deleted sequence keeps its mark and a gapless one
	// would then begin with a hole.
	prefix := "chaos-" + strings.ToLower(cryptorand.Text()[:8])
	var sequences []*sequence
	add := func(def ids.Definition, role role) {
		def.RangeSize, def.Description = 20, "made by idraft chaos"
		if def.Mode == ids.Gapless {
			def.KeyRetention = keyRetention(cfg.Duration)
		}
		sequences = append(sequences, &sequence{Definition: def, index: uint16(len(sequences)), role: role})
	}
	for _, mode := range modes {
		for _, role := range []role{busy, churned, idle, late} {
			def := ids.DefineCounter(fmt.Sprintf("%s/%v/%s", prefix, mode, role))
			def.Mode = mode
			if role == churned {
				// The leader reserves only a fraction of the values left, so a low max
				// gives small windows, which must be extended all the time.
				def.Start, def.Increment, def.Max = 2, 3, (1+int64(cfg.Duration/(10*time.Minute)))<<29
			}
			add(def, role)
		}
	}
	if cfg.Halts {
		for _, b := range []Branch{OldBranch, NewBranch} {
			def := ids.DefineCounter(fmt.Sprintf("%s/%v/%s", prefix, ids.Ordered, b))
			def.Mode = ids.Ordered
			add(def, role(b))
		}
	}
	add(ids.DefineScrambledDigits(prefix+"/scrambled", 12), busy)
	for _, policy := range []ids.ClockPolicy{ids.ClockSteady, ids.ClockWait, ids.ClockBits} {
		def, err := newSnowflake(fmt.Sprintf("%s/snowflake/%v", prefix, policy), policy, len(cfg.Client.Endpoints))
		if err != nil {
			return nil, err
		}
		if policy == ids.ClockSteady && !cfg.External {
			def.Shards = snowflakeShards
		}
		add(def, busy)
	}
	if cfg.External {
		return sequences, nil
	}
	for _, def := range defineSharded(prefix) {
		add(def, sharded)
	}
	for _, def := range defineSeries(prefix) {
		add(def, serial)
		s := sequences[len(sequences)-1]
		var err error
		if s.calendar, err = calendar.For(def); err != nil {
			return nil, err
		}
		s.formatter = def.Formatter()
	}
	return sequences, nil
}

// lasting reports whether s has been created and is never deleted. "Not found" is then
// a wrong answer to any call that starts afterwards.
func (s *sequence) lasting() bool { return s.role != churned && s.created.Load() }

func (w *Workload) find(mode ids.Mode, role role) *sequence {
	for _, s := range w.sequences {
		if s.Kind == ids.Counter && s.Mode == mode && s.role == role {
			return s
		}
	}
	return nil
}

func (w *Workload) ofKind(kind ids.Kind) []*sequence {
	return slices.DeleteFunc(slices.Clone(w.sequences), func(s *sequence) bool { return s.Kind != kind })
}

func (w *Workload) withRole(role role) []*sequence {
	return slices.DeleteFunc(slices.Clone(w.sequences), func(s *sequence) bool { return s.role != role })
}

// pick chooses a counter of the given mode for one call through c. The caller must call
// done after that call.
func (w *Workload) pick(random *rand.Rand, c *connection, mode ids.Mode) (s *sequence, done func()) {
	switch s, roll := w.find(mode, late), random.IntN(10); {
	// A late sequence must not be used during a restore. So in a drill, buffered
	// clients never get one: they refill in the background, outside the lock.
	case roll == 0 && s.created.Load() && (!w.cfg.Drill || !c.buffered) && w.restoring.TryRLock():
		return s, w.restoring.RUnlock
	case roll < 4:
		return w.find(mode, churned), func() {}
	}
	return w.find(mode, busy), func() {}
}

func anyOf[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }
