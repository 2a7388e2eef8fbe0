package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
)

// successSlots is the number of slots in a successLog. It makes a slot 7ms long in a
// run of 30 minutes.
const successSlots = 1 << 18

// successLog records when ordered and gapless calls succeeded. Only those need a quorum
// each time, so only they show an outage. Each slot of time keeps its first and last
// success, so every gap longer than a slot is measured exactly.
type successLog struct {
	width, loadEnd time.Duration
	slots          []slot
	// called is whether there was any such call, successful or not.
	called bool
}

type slot struct {
	first, last time.Duration
	used        bool
}

func newSuccessLog(span, loadEnd time.Duration) *successLog {
	return &successLog{width: span/successSlots + 1, loadEnd: loadEnd, slots: make([]slot, successSlots)}
}

func (s *successLog) add(end time.Duration, ok bool) {
	s.called = true
	if !ok {
		return
	}
	at := &s.slots[end/s.width]
	if !at.used {
		*at = slot{first: end, last: end, used: true}
	}
	at.first, at.last = min(at.first, end), max(at.last, end)
}

type outage struct {
	length time.Duration
	// measured is false if no call could have shown an outage.
	measured bool
	// open is whether the load ended before service resumed.
	open bool
}

func (o outage) String() string {
	switch {
	case !o.measured:
		return "–"
	case o.open:
		return "≥ " + formatDuration(o.length)
	default:
		return formatDuration(o.length)
	}
}

// outage returns the longest gap between successes that overlaps f. The gap counts from
// f's start at the earliest, and may outlast f.
func (s *successLog) outage(f history.Fault) outage {
	if !s.called {
		return outage{}
	}
	o, last := outage{measured: true}, f.Start
	for _, at := range s.slots[min(max(f.Start/s.width, 0), successSlots):] {
		if !at.used {
			continue
		}
		o.length, last = max(o.length, at.first-last), max(last, at.last)
		if last > max(f.Start, f.End) {
			return o
		}
	}
	if rest := s.loadEnd - last; rest > o.length {
		o.length, o.open = rest, true
	}
	o.measured = o.length > 0
	return o
}

type fault struct {
	history.Fault
	Lasted time.Duration
	Outage outage
}

func faults(h *history.History, s *successLog) []fault {
	all := make([]fault, len(h.Faults))
	for i, f := range h.Faults {
		all[i] = fault{Fault: f, Lasted: max(f.End-f.Start, 0), Outage: s.outage(f)}
	}
	slices.SortStableFunc(all, func(a, b fault) int { return cmp.Compare(a.Start, b.Start) })
	return all
}

// kind sums up the faults of one kind. Median and Worst count only the faults that took
// effect, since the others would make the outages look shorter.
type kind struct {
	Name          string
	Faults        []fault
	TookEffect    int
	Median, Worst outage
}

func kinds(faults []fault) []kind {
	byName := map[string][]fault{}
	for _, f := range faults {
		byName[f.Kind] = append(byName[f.Kind], f)
	}
	var all []kind
	for name, faults := range byName {
		k := kind{Name: name, Faults: faults}
		var outages []outage
		for _, f := range faults {
			if f.TookEffect {
				k.TookEffect++
			}
			if f.TookEffect && f.Outage.measured {
				outages = append(outages, f.Outage)
			}
		}
		if n := len(outages); n > 0 {
			slices.SortFunc(outages, func(a, b outage) int { return cmp.Compare(a.length, b.length) })
			low, high := outages[(n-1)/2], outages[n/2]
			k.Median = outage{length: (low.length + high.length) / 2, measured: true, open: low.open || high.open}
			k.Worst = outages[n-1]
		}
		all = append(all, k)
	}
	slices.SortFunc(all, func(a, b kind) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
