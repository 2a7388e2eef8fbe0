package view

import (
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Series is one counter of a sequence that resets or is scoped.
type Series struct {
	Scope  string   `json:"scope,omitempty"`
	Period ids.Date `json:"period,omitempty"`
	// Mark, Ceiling, Held and LastReserved are as in [Sequence].
	Mark         uint64  `json:"mark,string"`
	Ceiling      *uint64 `json:"ceiling,string,omitempty"`
	Held         bool    `json:"held,omitempty"`
	LastReserved *int64  `json:"last_reserved,string"`
}

// HasSeries reports whether the sequence resets or is scoped.
func (s Sequence) HasSeries() bool { return s.Reset != ids.Never || s.Scoped }

// WithSeries returns s with a list of its series. more says that the list leaves some out.
func (s Sequence) WithSeries(list []*idraftv1.Series, more bool) Sequence {
	s.Series, s.MoreSeries = make([]Series, len(list)), more
	for i, m := range list {
		s.Series[i] = Series{
			Scope:        m.GetScope(),
			Period:       date(m.GetPeriod()),
			Mark:         m.GetMark(),
			Ceiling:      m.Ceiling,
			Held:         m.GetHeld(),
			LastReserved: s.lastBelow(m.GetMark()),
		}
	}
	return s
}

// date reads a date of a reply. A node writes only dates that exist, or the empty text.
func date(text string) ids.Date {
	d, _ := ids.ParseDate(text)
	return d
}
