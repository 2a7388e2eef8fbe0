package view

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Sequence is a definition and how far it has been used. Settings that its kind
// does not have are left out.
//
// With a format, Start, Max and LastReserved are numbers within IDs. With series, Mark,
// LastReserved, Used and ExhaustTime are those of the fullest one.
type Sequence struct {
	Name string `json:"name"`
	// Kind is counter, scrambled, snowflake or uuid.
	Kind         string `json:"kind"`
	Mode         string `json:"mode"`
	Start        *int64 `json:"start,string,omitempty"`
	Increment    int64  `json:"increment,omitempty"`
	Max          *int64 `json:"max,string,omitempty"`
	RangeSize    int64  `json:"range_size,omitempty"`
	MaxRange     int64  `json:"max_range,omitempty"`
	KeyRetention string `json:"key_retention,omitempty"`
	Description  string `json:"description"`
	Prefix       string `json:"prefix,omitempty"`
	Width        int32  `json:"width,omitempty"`
	Format       string `json:"format,omitempty"`
	Shards       int64  `json:"shards,omitempty"`

	Reset        ids.Reset `json:"reset,omitempty"`
	Zone         string    `json:"zone,omitempty"`
	KeepPeriods  int32     `json:"keep_periods,omitempty"`
	OldestPeriod ids.Date  `json:"oldest_period,omitempty"`
	Scoped       bool      `json:"scoped,omitempty"`
	MaxSeries    int64     `json:"max_series,omitempty"`
	// SeriesCount is nil unless the sequence resets or is scoped.
	SeriesCount *int64 `json:"series_count,omitempty"`
	// Series is nil unless they were asked for. MoreSeries is whether it leaves some out.
	Series     []Series `json:"series,omitzero"`
	MoreSeries bool     `json:"more_series,omitempty"`

	Ledger        bool   `json:"ledger,omitempty"`
	MaxLedgerRows int64  `json:"max_ledger_rows,omitempty"`
	LedgerRows    *int64 `json:"ledger_rows,omitempty"`

	ScrambleBits   int32      `json:"scramble_bits,omitempty"`
	ScrambleDigits int32      `json:"scramble_digits,omitempty"`
	UUIDVersion    int32      `json:"uuid_version,omitempty"`
	Snowflake      *Snowflake `json:"snowflake,omitempty"`
	// Leases is nil unless the holders of a Snowflake sequence were asked for.
	Leases []Lease `json:"leases,omitzero"`

	// Mark is how many values have been reserved, for the kinds that count.
	Mark *uint64 `json:"mark,string,omitempty"`
	// Ceiling is how far the mark may rise before the archive must store another record. It
	// is nil without an archive, for a gapless sequence, and where each period has its own.
	Ceiling *uint64 `json:"ceiling,string,omitempty"`
	// Held is whether a gapless sequence issues nothing until it is given its next ID.
	Held bool `json:"held,omitempty"`
	// LastReserved is the highest ID reserved from a counter, or nil if there is none.
	LastReserved *int64 `json:"last_reserved,string"`
	// Used is the share of all values, or of a layout's time, from 0 to 1.
	Used *float64 `json:"used,omitempty"`
	// Rate is in values reserved per second.
	Rate *float64 `json:"rate,omitempty"`
	// ExhaustTime is nil if the sequence is idle or will outlast the year 9999.
	ExhaustTime *time.Time `json:"exhaust_time"`
	CreateTime  *time.Time `json:"create_time"`
}

// NewSequence returns the JSON form of s.
func NewSequence(s *idraftv1.Sequence) Sequence {
	d := s.GetDefinition()
	kind := kindOf(d)
	v := Sequence{
		Name:           d.GetName(),
		Kind:           kind.String(),
		Mode:           enumName(d.GetMode().String(), "MODE_"),
		Description:    d.GetDescription(),
		Prefix:         d.GetPrefix(),
		Width:          d.GetWidth(),
		Format:         d.GetFormat(),
		Shards:         d.GetShards(),
		Reset:          ids.Reset(d.GetReset_()),
		Zone:           d.GetZone(),
		KeepPeriods:    d.GetKeepPeriods(),
		OldestPeriod:   date(s.GetOldestPeriod()),
		Scoped:         d.GetScoped(),
		MaxSeries:      d.GetMaxSeries(),
		Ledger:         d.GetLedger(),
		MaxLedgerRows:  d.GetMaxLedgerRows(),
		ScrambleBits:   d.GetScrambleBits(),
		ScrambleDigits: d.GetScrambleDigits(),
		UUIDVersion:    d.GetUuidVersion(),
		Snowflake:      newSnowflake(d),
		Held:           s.GetHeld(),
		CreateTime:     toSecond(s.GetCreateTime()),
	}
	if kind != ids.UUID {
		v.Used, v.ExhaustTime = new(s.GetUsed()), toSecond(s.GetExhaustTime())
	}
	if kind.Counts() {
		v.RangeSize, v.MaxRange = d.GetRangeSize(), d.GetMaxRange()
		v.Mark, v.Rate = new(s.GetMark()), new(s.GetRate())
		v.Ceiling = s.Ceiling
	}
	if kind == ids.Counter {
		v.Start, v.Increment, v.Max = new(d.GetStart()), d.GetIncrement(), new(d.GetMax())
		v.KeyRetention = d.GetKeyRetention().AsDuration().String()
		v.LastReserved = v.lastBelow(s.GetMark())
	}
	if v.HasSeries() {
		v.SeriesCount, v.Ceiling = new(s.GetSeriesCount()), nil
	}
	if v.Ledger {
		v.LedgerRows = new(s.GetLedgerRows())
	}
	return v
}

// counting returns the part of a counter's definition that maps positions to IDs.
func (s Sequence) counting() ids.Definition {
	return ids.Definition{Start: *s.Start, Increment: max(1, s.Increment), Max: *s.Max, Shards: s.Shards}
}

// lastBelow returns the highest ID of a counter below a mark or a ceiling, or nil if there is none.
func (s Sequence) lastBelow(position uint64) *int64 {
	if s.Start == nil || position == 0 {
		return nil
	}
	// A ceiling stays where it is when the max is lowered below it. With shards, a position owns
	// one ID for each of them.
	d := s.counting()
	return new(d.Value(min(ids.Position(position), d.Capacity())-1) + max(s.Shards-1, 0))
}

// CeilingID returns the highest ID of a counter that its ceiling allows, if there is one.
func (s Sequence) CeilingID() (id int64, ok bool) {
	if s.Ceiling == nil {
		return 0, false
	}
	if last := s.lastBelow(*s.Ceiling); last != nil {
		return *last, true
	}
	return 0, false
}

// Exhausted says that the sequence, or one of its series, has nothing left to reserve. Otherwise
// it returns the empty text.
func (s Sequence) Exhausted() string {
	full := s.Start != nil && ids.Position(*s.Mark) >= s.counting().Capacity() || s.Kind == ids.Scrambled.String() && *s.Used >= 1
	switch {
	case !full:
		return ""
	case s.HasSeries():
		return "a series is all reserved"
	}
	return "all reserved"
}

// NewSequenceInFull is [NewSequence] with who holds which worker.
func NewSequenceInFull(reply *idraftv1.GetSequenceResponse) Sequence {
	v := NewSequence(reply.GetSequence())
	if v.Snowflake != nil {
		v.Leases = newLeases(reply.GetLeases())
	}
	return v
}

func kindOf(d *idraftv1.Definition) ids.Kind {
	switch d.GetKind().(type) {
	case *idraftv1.Definition_ScrambleBits, *idraftv1.Definition_ScrambleDigits:
		return ids.Scrambled
	case *idraftv1.Definition_Snowflake:
		return ids.Snowflake
	case *idraftv1.Definition_UuidVersion:
		return ids.UUID
	}
	return ids.Counter
}

// Sequences lists sequences.
type Sequences struct {
	Sequences []Sequence `json:"sequences"`
}

func enumName(constant, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(constant, prefix))
}

func toSecond(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime().Truncate(time.Second))
}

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
	Token     string    `json:"token,omitempty"`
	StartTime time.Time `json:"start_time"`
	EndTime   time.Time `json:"end_time"`
}

func newLeases(list []*idraftv1.LeaseStatus) []Lease {
	leases := make([]Lease, len(list))
	for i, h := range list {
		leases[i] = Lease{
			Worker:    h.GetWorker(),
			Holder:    h.GetHolder(),
			Token:     h.GetToken(),
			StartTime: h.GetStartTime().AsTime().Truncate(time.Second),
			EndTime:   h.GetEndTime().AsTime().Truncate(time.Second),
		}
	}
	return leases
}
