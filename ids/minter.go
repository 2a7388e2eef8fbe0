package ids

import (
	"errors"
	"math/rand/v2"
	"time"
)

const (
	// borrowLimit is how far ahead of its clock a steady minter runs in a burst.
	borrowLimit = 50 * time.Millisecond
	// spread is how many values a tick's sequence field may start at. It spreads IDs
	// evenly modulo every power of two up to it, for users who shard by ID.
	spread = 1024
	// maxClockAhead is how far a local clock may be ahead of cluster time at the
	// start of a lease and still be used as it is.
	maxClockAhead = time.Second
	// A lease is due for renewal when 1/renewalShare of it has passed.
	renewalShare = 4
)

// ErrNoLease tells the owner of a [Minter] to renew its lease, or get a new one.
var ErrNoLease = errors.New("no lease covers this moment")

// Clock is the two clocks that a [Minter] reads.
type Clock struct {
	// Wall is the local time, which may step.
	Wall func() time.Time
	// Monotonic is the time since any fixed moment.
	Monotonic func() time.Duration
}

// Minter turns leases into Snowflake IDs. Whatever its clocks say, it uses only
// ticks of the lease that it holds, and never one combination twice. It is not
// safe for concurrent use.
type Minter struct {
	settings SnowflakeSettings
	clock    Clock
	// borrow is borrowLimit in ticks.
	borrow Tick

	lease Lease
	// adopted is when the lease was granted or renewed, on the monotonic clock.
	adopted time.Duration
	// aheadBy is how far the steady clock was ahead of cluster time at that moment. It
	// is above zero if cluster time has stepped back; see steadyElapsed.
	aheadBy time.Duration
	// offsetMillis is added to a wall clock that is too far from cluster time to use.
	offsetMillis int64

	// lanes has one lane for each value of the rollback field, and lane is the one in
	// use. All policies but ClockBits stay in lane 0.
	lanes []lane
	lane  int
	// turn, modulo the number of shards, is the shard of the next ID that has no key.
	turn uint64
}

// lane is how far minting has come under one value of the rollback field.
type lane struct {
	tick Tick
	// The sequence values from first up to next are used in tick.
	first, next int64
	// starved is set if the values of tick ran out before the tick was over.
	starved bool
}

// NewMinter returns a minter that has no lease yet.
func NewMinter(settings SnowflakeSettings, clock Clock) *Minter {
	m := &Minter{settings: settings, clock: clock, borrow: max(1, Tick(borrowLimit/settings.Layout.tick)), turn: uint64(rand.Uint32())}
	m.lanes = make([]lane, settings.Layout.rollback.size())
	if settings.ClockPolicy != ClockBits {
		m.lanes = m.lanes[:1]
	}
	for i := range m.lanes {
		m.lanes[i].tick = -1
	}
	return m
}

// Lease returns the lease held, whose ID is empty if there is none.
func (m *Minter) Lease() Lease { return m.lease }

// Adopt takes a new or renewed lease. If a new lease ends before the ticks that have
// already been used, Adopt keeps it but fails with [ErrClock], since IDs would have
// to fall. It refuses a lease outside the layout, whose IDs would wrap onto others.
func (m *Minter) Adopt(lease Lease) error {
	layout := &m.settings.Layout
	if lease.Worker < 0 || lease.Worker >= layout.Workers() || lease.Until > layout.Ticks() {
		return ErrInvalid.Errorf("a lease on worker %d until tick %d lies outside the layout %s", lease.Worker, lease.Until, layout.fields)
	}
	renewed, now := lease.ID == m.lease.ID, m.clock.Monotonic()
	aheadBy := time.Duration(0)
	if renewed {
		// The steady clock must not step back over ticks that were used, so it stays
		// ahead of cluster time, but only as far as those ticks reach. Any further, and
		// it could stay past the end of every renewed lease.
		steady := m.lease.Now.Add(m.steadyElapsed(now))
		aheadBy = max(0, min(steady.Sub(lease.Now), layout.Time(m.Unused()).Sub(lease.Now)))
	} else {
		// Mark the last tick as full. The new worker may have a lower number, and an ID
		// in the same tick would then be lower than the one before.
		for i := range m.lanes {
			m.lanes[i] = lane{tick: m.lanes[i].tick, first: layout.sequence.size(), next: layout.sequence.size()}
		}
	}
	m.lease, m.adopted, m.aheadBy = lease, now, aheadBy

	// The other policies mint by the wall clock. Shift it to cluster time if it lies outside
	// the lease, as it does after a jump, or is too far ahead when a new lease begins.
	if m.settings.ClockPolicy != ClockSteady {
		wall := m.clock.Wall().UnixMilli()
		tick, drift := layout.tickAt(wall+m.offsetMillis), wall+m.offsetMillis-lease.Now.UnixMilli()
		if tick < lease.From || tick >= lease.Until || !renewed && drift > maxClockAhead.Milliseconds() {
			m.offsetMillis = lease.Now.UnixMilli() - wall
		}
	}
	if next := m.lanes[m.earliestLane()].tick + 1; next >= lease.Until && !renewed {
		return ErrClock.Errorf("this generator has minted IDs up to %s and cluster time is %s, so a majority of the nodes' clocks "+
			"must have been ahead: restart this process to go on with lower IDs",
			layout.Time(next).Format(time.RFC3339), lease.Now.UTC().Format(time.RFC3339))
	}
	return nil
}

// Drop stops minting under the lease. Call it before releasing the lease.
func (m *Minter) Drop() { m.lease = Lease{} }

// Unused returns the first tick above all those that have been used.
func (m *Minter) Unused() Tick {
	highest := Tick(-1)
	for _, l := range m.lanes {
		highest = max(highest, l.tick)
	}
	return highest + 1
}

// RenewIn returns how long it is until the lease should be renewed. That is early in
// the lease, so that most of it is left if the cluster is then unavailable.
func (m *Minter) RenewIn() time.Duration {
	if m.lease.ID == "" {
		return 0
	}
	length := min(m.settings.Layout.Time(m.lease.Until).Sub(m.lease.Now), maxHorizon)
	return m.adopted + length/renewalShare - m.clock.Monotonic()
}

// Mint returns an ID; or how long to wait before trying again; or an error,
// which is [ErrNoLease] or matches [ErrClock].
func (m *Minter) Mint() (id int64, wait time.Duration, err error) { return m.mint(0, 0) }

// MintSharded is [Minter.Mint] for a sequence whose [Definition.Shards] is shards: the ID equals
// key modulo shards. With 0 shards it ignores the key.
//
// It skips to the next sequence value that gives the remainder, so it uses up to shards values.
func (m *Minter) MintSharded(shards int64, key ShardKey) (id int64, wait time.Duration, err error) {
	switch {
	case shards == 0:
		return m.Mint()
	case key >= 0:
		return m.mint(int64(key)%shards, shards)
	}
	if id, wait, err = m.mint(int64(m.turn%uint64(shards)), shards); wait == 0 && err == nil {
		m.turn++
	}
	return id, wait, err
}

// mint returns an ID in one of so many shards, or any ID if shards is 0.
func (m *Minter) mint(shard, shards int64) (id int64, wait time.Duration, err error) {
	if m.lease.ID == "" {
		return 0, 0, ErrNoLease
	}
	layout := &m.settings.Layout
	millis, borrow := m.read()
	now := layout.tickAt(millis)
	if m.settings.ClockPolicy == ClockBits && now < m.lanes[m.lane].tick {
		m.lane = m.earliestLane()
	}
	l := &m.lanes[m.lane]

	// next returns the parts of the lane's next ID in its tick. The sequence may lie past its field.
	next := func() Parts {
		p := Parts{Tick: l.tick, Worker: m.lease.Worker, Sequence: l.next, Rollback: int64(m.lane)}
		if shards != 0 {
			p.Sequence = layout.sequenceFor(p, shard, shards)
		}
		return p
	}
	parts, tick := next(), l.tick
	if parts.Sequence >= layout.sequence.size() {
		tick++
		l.starved = l.starved || now <= l.tick && l.next > l.first
	}
	tick = max(tick, now)
	switch {
	case m.settings.ClockPolicy == ClockWait && now < l.tick && m.timeUntil(l.tick, millis) > m.settings.MaxWait:
		return 0, 0, ErrClock.Errorf("the clock has stepped back by %v, and this sequence waits at most %v", m.timeUntil(l.tick, millis), m.settings.MaxWait)
	case tick < m.lease.From || tick >= m.lease.Until:
		return 0, 0, ErrNoLease
	case tick > now+borrow:
		return 0, m.timeUntil(tick-borrow, millis), nil
	case tick > l.tick:
		m.begin(l, tick, shards != 0)
		parts = next()
	}
	if parts.Sequence >= layout.sequence.size() {
		return 0, 0, ErrInvalid.Errorf("the layout %s cannot have %d shards", layout.fields, shards)
	}
	l.next = parts.Sequence + 1
	return layout.Encode(parts), 0, nil
}

// read returns the time by the policy's clock, and how many ticks may be borrowed.
func (m *Minter) read() (millis int64, borrow Tick) {
	if m.settings.ClockPolicy != ClockSteady {
		return m.clock.Wall().UnixMilli() + m.offsetMillis, 0
	}
	return m.lease.Now.UnixMilli() + m.steadyElapsed(m.clock.Monotonic()).Milliseconds(), m.borrow
}

// steadyElapsed returns the steady clock's time, as a span past lease.Now. While that
// clock is ahead of cluster time, it runs at half speed until cluster time has caught up.
// If it is 2 s ahead, it reads 2 s at first, 3 s after two seconds, and 4 s after four,
// when the two are level. A renewal meanwhile starts over from the gap that remains.
func (m *Minter) steadyElapsed(monotonic time.Duration) time.Duration {
	elapsed := monotonic - m.adopted
	return max(elapsed, min(m.aheadBy, maxHorizon)+elapsed/2)
}

// timeUntil returns how long it is from millis to the start of tick.
func (m *Minter) timeUntil(tick Tick, millis int64) time.Duration {
	return max(time.Millisecond, m.settings.Layout.Time(tick).Sub(time.UnixMilli(millis)))
}

// earliestLane returns the value of the rollback field that is free the soonest.
func (m *Minter) earliestLane() int {
	earliest := m.lane
	for i, l := range m.lanes {
		if l.tick < m.lanes[earliest].tick {
			earliest = i
		}
	}
	return earliest
}

// begin moves the lane to a new tick. If the sequence is the lowest field, it starts at
// a random value, since otherwise most IDs of a quiet generator would end in 0. After a
// busy tick it starts at 0, so that a busy generator loses no capacity. So it does with
// shards, since every shard must find a value in the tick.
func (m *Minter) begin(l *lane, tick Tick, sharded bool) {
	sequence := m.settings.Layout.sequence
	busy := tick == l.tick+1 && (l.starved || l.next-l.first > sequence.size()/2)
	*l = lane{tick: tick}
	if sequence.shift == 0 && !busy && !sharded {
		l.first = rand.Int64N(min(spread, sequence.size()))
		l.next = l.first
	}
}
