package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// Archive is a cluster's archive as one node sees it.
type Archive struct {
	URL      string `json:"url"`
	Headroom Span   `json:"headroom_seconds"`
	Interval Span   `json:"interval_seconds"`
	Keep     Span   `json:"keep_seconds"`
	// Record is the number of the newest record. Before the first it is 0, and RecordTime and
	// RecordAge are nil.
	Record     uint64     `json:"record"`
	RecordTime *time.Time `json:"record_time"`
	RecordAge  *Span      `json:"record_age_seconds"`
	// FromLeader is whether the leader has answered. The fields below come from it.
	FromLeader bool `json:"from_leader"`
	// LeastHeadroom is how long LeastHeadroomSequence would take to reach its ceiling if no
	// record were stored. It is nil if no sequence is moving towards one.
	LeastHeadroom         *Span  `json:"least_headroom_seconds"`
	LeastHeadroomSequence string `json:"least_headroom_sequence,omitempty"`
	// Held counts the gapless sequences that wait to be given their next ID.
	Held int64 `json:"held"`
	// Problem says why the leader stores no records.
	Problem string `json:"problem,omitempty"`
}

// NewArchive returns the JSON form of a at the time now, or nil if a is nil.
func NewArchive(a *idraftv1.ArchiveStatus, now time.Time) *Archive {
	if a == nil {
		return nil
	}
	settings := a.GetSettings()
	v := &Archive{
		URL:                   settings.GetUrl(),
		Headroom:              NewSpan(settings.GetHeadroom().AsDuration()),
		Interval:              NewSpan(settings.GetInterval().AsDuration()),
		Keep:                  NewSpan(settings.GetKeep().AsDuration()),
		Record:                a.GetRecord(),
		RecordTime:            toSecond(a.GetRecordTime()),
		FromLeader:            a.GetFromLeader(),
		LeastHeadroomSequence: a.GetLeastHeadroomSequence(),
		Held:                  a.GetHeld(),
		Problem:               a.GetProblem(),
	}
	if made := a.GetRecordTime(); made != nil {
		v.RecordAge = new(NewSpan(now.Sub(made.AsTime())))
	}
	if least := a.GetLeastHeadroom(); least != nil {
		v.LeastHeadroom = new(NewSpan(least.AsDuration()))
	}
	return v
}

// ArchiveProblems says why the leader stores no records, and why members cannot use the
// archive. Members that have the same problem share a line.
func (s Status) ArchiveProblems() (lines []string) {
	if s.Archive == nil {
		return nil
	}
	if s.Archive.Problem != "" {
		lines = append(lines, "No record is being stored: "+s.Archive.Problem)
	}
	var problems []string
	members := make(map[string][]string)
	for _, m := range s.Members {
		if problem := m.ArchiveProblem; problem != "" && problem != s.Archive.Problem {
			if members[problem] == nil {
				problems = append(problems, problem)
			}
			members[problem] = append(members[problem], m.Name)
		}
	}
	for _, problem := range problems {
		lines = append(lines, strings.Join(members[problem], ", ")+" cannot use the archive: "+problem)
	}
	return lines
}

// Span is a length of time in seconds.
type Span float64

// NewSpan returns d to the millisecond. A negative d, as between two clocks, becomes 0.
func NewSpan(d time.Duration) Span { return Span(max(0, d).Milliseconds()) / 1000 }

// String gives the span's two largest units, rounded down, such as 3d4h or 1m30s. Days begin
// at 48 hours.
func (s Span) String() string {
	const day = 24 * 60 * 60
	two := func(large, small int64, largeName, smallName string) string {
		text := fmt.Sprint(int64(s)/large, largeName)
		if rest := int64(s) % large / small; rest > 0 {
			text += fmt.Sprint(rest, smallName)
		}
		return text
	}
	switch {
	case s >= 2*day:
		return two(day, 3600, "d", "h")
	case s >= 3600:
		return two(3600, 60, "h", "m")
	case s >= 60:
		return two(60, 1, "m", "s")
	case s >= 1 || s == 0:
		return fmt.Sprint(int64(s), "s")
	}
	return fmt.Sprintf("%.0fms", float64(s)*1000)
}
