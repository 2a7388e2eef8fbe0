package fsm

import (
	"time"

	"github.com/idraft/idraft/ids"
)

// The model's Snowflake sequence has 64 ticks of a second from modelEpoch.
const (
	leasedName = "ab"
	modelEpoch = Millis(5000)
	modelTicks = 64
)

func (g generator) leasedName() string  { return oneOf(g, leasedName, leasedName, leasedName, g.name()) }
func (g generator) leaseID() string     { return oneOf(g, "l1", "l2") }
func (g generator) clusterTime() Millis { return Millis(g.IntN(72_000)) }

func (g generator) snowflake() ids.Definition {
	layout, err := ids.NewLayout("time:6,worker:3,sequence:2", time.Second, modelEpoch.Time())
	if err != nil {
		panic(err)
	}
	d := ids.DefineSnowflake(leasedName, layout)
	d.Snowflake.FirstWorker = oneOf[ids.Worker](g, 0, 0, 2)
	d.Snowflake.LastWorker = oneOf[ids.Worker](g, 2, 7)
	d.Snowflake.Horizon = oneOf(g, 4*time.Second, 15*time.Second, time.Hour)
	return d
}

func modelTick(now Millis) ids.Tick { return ids.Tick((now - modelEpoch) / 1000) }

func (m *model) onLeased(name string, now Millis, do func(*modelSequence) outcome) outcome {
	return m.on(name, func(s *modelSequence) outcome {
		switch {
		case s.def.Kind != ids.Snowflake:
			return outcome{refused: ids.ErrInvalid}
		case now < modelEpoch:
			return outcome{refused: ids.ErrConflict}
		case modelTick(now) >= modelTicks:
			return outcome{refused: ids.ErrExhausted}
		}
		return do(s)
	})
}

func (m *model) acquire(s *modelSequence, cmd *Acquire) outcome {
	first, last, now := s.def.Snowflake.FirstWorker, s.def.Snowflake.LastWorker, modelTick(cmd.Now)
	for n := first; n <= last; n++ {
		if cmd.Request != "" && s.workers[n].lease.request == cmd.Request {
			return m.extend(s, s.workers[n], cmd.Now, firstLease)
		}
	}
	take := func(n ids.Worker) outcome {
		w := s.workers[n]
		next := worker{number: n, mark: max(w.mark, w.lease.until), lease: lease{id: cmd.ID, request: cmd.Request, from: now}}
		return m.extend(s, next, cmd.Now, firstLease)
	}
	uncovered := false
	for n := first; n <= last; n++ {
		if w, known := s.workers[n]; known && w.mark <= now && w.lease.until <= now {
			if m.covers(s, n, cmd.Now) {
				return take(n)
			}
			uncovered = true
		}
	}
	if uncovered {
		return outcome{refused: ids.ErrUnavailable}
	}
	soonest := worker{mark: modelTicks}
	for n := first; n <= last; n++ {
		w, known := s.workers[n]
		switch {
		case !known && !s.hasRoomFor(n):
			return outcome{refused: ids.ErrLimit}
		case !known && m.archive.url != "":
			return outcome{refused: ids.ErrUnavailable}
		case !known:
			return take(n)
		case w.firstUnused() <= soonest.firstUnused():
			soonest = w
		}
	}
	if soonest.lease.id == "" && soonest.mark <= now+2 {
		return outcome{refused: ids.ErrUnavailable}
	}
	return outcome{refused: ids.ErrLimit}
}

func (s *modelSequence) hasRoomFor(n ids.Worker) bool {
	return int(n-s.def.Snowflake.FirstWorker) < smallLimits.workersPerSequence && len(s.workers) < smallLimits.workers
}

func (m *model) renew(s *modelSequence, cmd *Renew) outcome {
	w, settings := s.workers[cmd.Worker], s.def.Snowflake
	if w.lease.id != cmd.ID || cmd.Worker < settings.FirstWorker || cmd.Worker > settings.LastWorker ||
		w.lease.from > modelTick(cmd.Now)+2 || w.lease.until > modelTick(cmd.Now)+2+ids.Tick(settings.Horizon/time.Second) ||
		!m.covers(s, cmd.Worker, cmd.Now) {
		return outcome{refused: ids.ErrConflict}
	}
	if cmd.Grow {
		return m.extend(s, w, cmd.Now, 2*w.lease.length)
	}
	return m.extend(s, w, cmd.Now, w.lease.length)
}

func (m *model) extend(s *modelSequence, w worker, now Millis, length time.Duration) outcome {
	w.lease.length = min(length, s.def.Snowflake.Horizon)
	w.lease.until = max(w.lease.until, min(m.leaseLimit(s, w.number), modelTick(now)+ids.Tick(w.lease.length/time.Second)))
	s.workers[w.number] = w
	return outcome{lease: ids.Lease{ID: w.lease.id, Worker: w.number, From: w.lease.from, Until: w.lease.until, Now: now.Time()}}
}

func (s *modelSequence) release(cmd *Release) {
	w := s.workers[cmd.Worker]
	switch {
	case w.lease.id != cmd.ID:
		return
	case cmd.Last >= w.lease.until:
		w.mark = w.lease.until
	case cmd.Last >= w.lease.from:
		w.mark = cmd.Last + 1
	}
	s.workers[cmd.Worker] = worker{number: w.number, mark: w.mark}
}
