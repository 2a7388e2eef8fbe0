package view

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// Sequence is a definition and how far it has been used.
type Sequence struct {
	Name         string `json:"name"`
	Mode         string `json:"mode"`
	Start        int64  `json:"start,string"`
	Increment    int64  `json:"increment"`
	Max          int64  `json:"max,string"`
	RangeSize    int64  `json:"range_size"`
	MaxRange     int64  `json:"max_range"`
	KeyRetention string `json:"key_retention"`
	Description  string `json:"description"`

	// Mark is how many values have been reserved.
	Mark uint64 `json:"mark,string"`
	// LastReserved is the highest ID reserved, or nil if there is none yet.
	LastReserved *int64 `json:"last_reserved,string"`
	// Used is the mark as a share of all values, from 0 to 1.
	Used float64 `json:"used"`
	// Rate is in values reserved per second.
	Rate float64 `json:"rate"`
	// ExhaustTime is nil if the sequence is idle or will outlast the year 9999.
	ExhaustTime *time.Time `json:"exhaust_time"`
	CreateTime  *time.Time `json:"create_time"`
}

// NewSequence returns the JSON form of s.
func NewSequence(s *idraftv1.Sequence) Sequence {
	d := s.GetDefinition()
	v := Sequence{
		Name:         d.GetName(),
		Mode:         enumName(d.GetMode().String(), "MODE_"),
		Start:        d.GetStart(),
		Increment:    d.GetIncrement(),
		Max:          d.GetMax(),
		RangeSize:    d.GetRangeSize(),
		MaxRange:     d.GetMaxRange(),
		KeyRetention: d.GetKeyRetention().AsDuration().String(),
		Description:  d.GetDescription(),
		Mark:         s.GetMark(),
		Used:         s.GetUsed(),
		Rate:         s.GetRate(),
		ExhaustTime:  toSecond(s.GetExhaustTime()),
		CreateTime:   toSecond(s.GetCreateTime()),
	}
	if v.Mark > 0 {
		v.LastReserved = new(v.Start + int64(v.Mark-1)*v.Increment)
	}
	return v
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
