package ids

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Tick is a Snowflake timestamp: whole ticks since the layout's epoch.
type Tick int64

// Worker is a Snowflake worker number. With a datacenter field it is the whole
// number: the datacenter's bits above the worker's.
type Worker int64

// Layout says how a Snowflake ID is packed. Equal layouts compare equal.
type Layout struct {
	fields      string
	tick        time.Duration
	epochMillis int64
	time        field
	datacenter  field
	worker      field
	sequence    field
	rollback    field
	// bits is the width of an ID, without the sign.
	bits uint8
}

// field is a run of bits in an ID. A field that the layout lacks has 0 bits.
type field struct{ shift, bits uint8 }

func (f field) size() int64        { return 1 << f.bits }
func (f field) put(v int64) int64  { return v & (f.size() - 1) << f.shift }
func (f field) get(id int64) int64 { return id >> f.shift & (f.size() - 1) }

const (
	maxRollbackBits = 4
	maxFieldBits    = 62
	maxTick         = time.Minute
	// lastMillis is the end of the year 9999, past which no layout is used.
	lastMillis = 253402300800000 - 1
)

var namedLayouts = map[string]struct {
	fields string
	tick   time.Duration
	epoch  int64
}{
	"twitter":   {"time:41,datacenter:5,worker:5,sequence:12", time.Millisecond, 1288834974657},
	"discord":   {"time:42,worker:10,sequence:12", time.Millisecond, 1420070400000},
	"sonyflake": {"time:39,sequence:8,worker:16", 10 * time.Millisecond, 1409529600000},
	"baidu":     {"time:28,worker:22,sequence:13", time.Second, 1463673600000},
	"js53":      {"time:38,worker:7,sequence:8", 10 * time.Millisecond, defaultEpoch},
}

// defaultEpoch is the start of 2025 in UTC.
const defaultEpoch = 1735689600000

// NewLayout returns a named layout (twitter, discord, sonyflake, baidu or js53)
// or a custom one, whose fields are listed from high bits to low, as in
// "time:41,datacenter:5,worker:5,sequence:12". A zero tick or epoch means the
// named layout's own, or else 1 ms and the start of 2025.
func NewLayout(layout string, tick time.Duration, epoch time.Time) (Layout, error) {
	l, err := NewForeignLayout(layout, tick, epoch)
	if err == nil {
		err = l.checkMintable()
	}
	if err != nil {
		return Layout{}, err
	}
	return l, nil
}

// NewForeignLayout is [NewLayout] for reading the IDs of another system. Its fields may
// come in any order, and only time is required. A sequence cannot have a layout that
// NewLayout would refuse.
func NewForeignLayout(layout string, tick time.Duration, epoch time.Time) (Layout, error) {
	l := Layout{tick: time.Millisecond, epochMillis: defaultEpoch}
	if named, ok := namedLayouts[layout]; ok {
		layout, l.tick, l.epochMillis = named.fields, named.tick, named.epoch
	}
	if tick != 0 {
		l.tick = tick
	}
	if !epoch.IsZero() {
		l.epochMillis = epoch.UnixMilli()
	}
	switch {
	case l.tick < time.Millisecond || l.tick > maxTick || l.tick%time.Millisecond != 0:
		return Layout{}, ErrInvalid.Errorf("the tick must be whole milliseconds, from 1ms to %v, not %v", maxTick, l.tick)
	case l.epochMillis < 0 || l.epochMillis > lastMillis:
		return Layout{}, ErrInvalid.Errorf("the epoch must lie in the years 1970 to 9999")
	}
	if err := l.parseFields(layout); err != nil {
		return Layout{}, err
	}
	return l, nil
}

func (l *Layout) parseFields(layout string) error {
	byName := map[string]*field{
		"time": &l.time, "datacenter": &l.datacenter, "worker": &l.worker, "sequence": &l.sequence, "rollback": &l.rollback,
	}
	parts := strings.Split(layout, ",")
	total := 0
	for i, part := range slices.Backward(parts) {
		name, width, _ := strings.Cut(strings.TrimSpace(part), ":")
		bits, err := strconv.Atoi(width)
		f := byName[name]
		switch {
		case f == nil && len(parts) == 1:
			return ErrInvalid.Errorf("unknown layout %q: use twitter, discord, sonyflake, baidu, js53, or fields such as time:41,worker:10,sequence:12", layout)
		case f == nil:
			return ErrInvalid.Errorf("unknown field %q in the layout: use time, datacenter, worker, sequence or rollback", name)
		case f.bits != 0:
			return ErrInvalid.Errorf("the layout has the field %s twice", name)
		case err != nil || bits < 1 || bits > maxFieldBits:
			return ErrInvalid.Errorf("the field %s needs a width from 1 to %d bits, as in %s:10", name, maxFieldBits, name)
		}
		*f = field{shift: uint8(total), bits: uint8(bits)}
		parts[i] = name + ":" + strconv.Itoa(bits)
		if total += bits; total > 64 {
			return ErrInvalid.Errorf("the layout %q does not fit in 64 bits", layout)
		}
	}
	if l.time.bits == 0 {
		return ErrInvalid.Errorf("the layout %q has no time field", layout)
	}
	if l.time.shift+l.time.bits == 64 {
		l.time.bits-- // the top bit is the sign, so the layout ends before its time reaches it
	}
	l.fields, l.bits = strings.Join(parts, ","), uint8(min(total, 63))
	return nil
}

// checkMintable reports why idraft cannot issue IDs of the layout.
func (l Layout) checkMintable() error {
	switch {
	case l.worker.bits == 0 || l.sequence.bits == 0:
		return ErrInvalid.Errorf("the layout %q needs the fields time, worker and sequence", l.fields)
	case !strings.HasPrefix(l.fields, "time:"):
		return ErrInvalid.Errorf("time must be the first field of the layout, or IDs would not rise")
	case l.rollback.bits > maxRollbackBits:
		return ErrInvalid.Errorf("the rollback field may have up to %d bits", maxRollbackBits)
	}
	return nil
}

func (l Layout) String() string {
	return l.fields + " with ticks of " + l.tick.String() + " from " + l.Epoch().Format(time.RFC3339Nano)
}

// Fields lists the fields, from high bits to low.
func (l Layout) Fields() string { return l.fields }

// Tick returns the length of one tick.
func (l Layout) Tick() time.Duration { return l.tick }

// Epoch returns the start of tick 0.
func (l Layout) Epoch() time.Time { return l.Time(0) }

// Ticks returns how many ticks the layout has.
func (l Layout) Ticks() Tick {
	return Tick(min(l.time.size(), (lastMillis-l.epochMillis)/l.tick.Milliseconds()))
}

// End returns when the layout runs out of ticks.
func (l Layout) End() time.Time { return l.Time(l.Ticks()) }

// Time returns the start of t, which must be from 0 to Ticks.
func (l Layout) Time(t Tick) time.Time {
	return time.UnixMilli(l.epochMillis + int64(t)*l.tick.Milliseconds()).UTC()
}

// TickAt returns the tick in which t lies. It is negative before the epoch.
func (l Layout) TickAt(t time.Time) Tick { return l.tickAt(t.UnixMilli()) }

func (l Layout) tickAt(millis int64) Tick {
	if millis < l.epochMillis {
		return -1
	}
	return Tick((millis - l.epochMillis) / l.tick.Milliseconds())
}

// Workers returns how many worker numbers there are.
func (l Layout) Workers() Worker { return Worker(l.datacenter.size() * l.worker.size()) }

// Datacenter returns the lowest and highest worker of one datacenter.
func (l Layout) Datacenter(n int64) (first, last Worker, err error) {
	if l.datacenter.bits == 0 {
		return 0, 0, ErrInvalid.Errorf("the layout %s has no datacenter field", l.fields)
	}
	if n < 0 || n >= l.datacenter.size() {
		return 0, 0, ErrInvalid.Errorf("datacenter %d is not among the layout's, 0 to %d", n, l.datacenter.size()-1)
	}
	return Worker(n << l.worker.bits), Worker((n+1)<<l.worker.bits - 1), nil
}

// Rate returns how many IDs one worker can mint in a second.
func (l Layout) Rate() float64 { return float64(l.sequence.size()) / l.tick.Seconds() }

// Max returns the highest ID that the layout can hold.
func (l Layout) Max() int64 { return math.MaxInt64 >> (63 - l.bits) }

// Parts is the content of a Snowflake ID.
type Parts struct {
	Tick     Tick
	Worker   Worker
	Sequence int64
	// Rollback is the value of the field that [ClockBits] changes.
	Rollback int64
}

// Encode packs parts, each of which must fit its field.
func (l Layout) Encode(p Parts) int64 {
	return l.time.put(int64(p.Tick)) | l.datacenter.put(int64(p.Worker)>>l.worker.bits) | l.worker.put(int64(p.Worker)) |
		l.sequence.put(p.Sequence) | l.rollback.put(p.Rollback)
}

// Decode is the inverse of Encode.
func (l Layout) Decode(id int64) (Parts, error) {
	if id < 0 || id > l.Max() || Tick(l.time.get(id)) >= l.Ticks() {
		return Parts{}, ErrInvalid.Errorf("%d is no ID of the layout %s", id, l.fields)
	}
	return Parts{
		Tick:     Tick(l.time.get(id)),
		Worker:   Worker(l.datacenter.get(id)<<l.worker.bits | l.worker.get(id)),
		Sequence: l.sequence.get(id),
		Rollback: l.rollback.get(id),
	}, nil
}

// CheckTime reports why the layout cannot be used at now.
func (l Layout) CheckTime(now time.Time) error {
	switch tick := l.TickAt(now); {
	case tick < 0:
		return ErrConflict.Errorf("the layout has not begun: its epoch, %s, is in the future", l.Epoch().Format(time.RFC3339))
	case tick >= l.Ticks():
		return ErrExhausted.Errorf("the layout is exhausted: it ended on %s; a new sequence needs a later epoch or more time bits", l.End().Format(time.DateOnly))
	}
	return nil
}
