package archive

import (
	"maps"
	"math"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/calendar"
)

// maxUnusedPeriods bounds the periods without a series that are covered on either side of the
// current one. A request for any other waits for a record.
const maxUnusedPeriods = 31

// family is a sequence whose series share a ceiling in each period. Its periods are read again
// only when it has changed or a period has turned, so that an idle one costs a review nothing.
type family struct {
	// stale is whether it has changed since it was last reviewed.
	stale bool
	// That review holds while cluster time lies in [from, until). It found that the first ceiling
	// would be reached after headroom.
	from, until time.Time
	headroom    time.Duration
	periods     map[ids.Date]periodDemand
}

// periodDemand is the demand for the values of one period.
type periodDemand struct {
	// burst counts only the rises of highest, which is the period's highest mark.
	burst
	highest ids.Position
	// wanted is the highest position that a request has had to wait for.
	wanted ids.Position
	// urgentFrom is the mark from which the next record cannot wait.
	urgentFrom ids.Position
}

// watchFamily notes that a sequence with period ceilings has changed. The caller holds p.mu.
func (p *planner) watchFamily(name string) *family {
	f := p.families[name]
	if f == nil {
		f = &family{periods: make(map[ids.Date]periodDemand)}
		// Its periods may have no ceilings yet, and then every request for them would wait.
		p.families[name], p.urgent = f, true
	}
	f.stale = true
	return f
}

// watchMark takes in the result of a command that has moved the mark of a series. The caller
// holds p.mu.
func (p *planner) watchMark(s fsm.ArchiveSettings, r *fsm.Result) {
	f := p.watchFamily(r.Sequence.Name)
	d := f.periods[r.Series.Period]
	if r.To > d.highest {
		d.add(s, r.To-max(r.From, d.highest))
		d.highest = r.To
		f.periods[r.Series.Period] = d
	}
	p.urgent = p.urgent || r.To >= d.urgentFrom
}

// wantPeriod is [planner.want] for a period. The caller holds p.mu.
func (p *planner) wantPeriod(name string, period ids.Date, to ids.Position) {
	f := p.watchFamily(name)
	d := f.periods[period]
	d.wanted = max(d.wanted, to)
	f.periods[period] = d
}

// reviewFamilies adds the sequences with series to a review.
func (p *planner) reviewFamilies(r *review, a fsm.Archive, clusterTime time.Time) {
	for _, name := range p.dueFamilies(r, clusterTime) {
		var w span
		wanted := p.wantedPeriods(name)
		sequence, periods, err := p.state.Periods(name, func(s *fsm.Sequence) []ids.Date {
			w = spanAt(s, a.ArchiveSettings, clusterTime)
			return append(wanted, w.periods...)
		})
		if err == nil && sequence.HasPeriodCeilings() {
			p.reviewFamily(r, a, &sequence, periods, w)
		}
	}
}

// wantedPeriods returns the periods of a sequence for which a request has had to wait.
func (p *planner) wantedPeriods(name string) (periods []ids.Date) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.families[name]; f != nil {
		for period, d := range f.periods {
			if d.wanted > 0 {
				periods = append(periods, period)
			}
		}
	}
	return periods
}

// dueFamilies names the families that must be read again, and adds the others to a review.
func (p *planner) dueFamilies(r *review, clusterTime time.Time) (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := 0
	for name, f := range p.families {
		if f.stale || clusterTime.Before(f.from) || !clusterTime.Before(f.until) {
			// It is cleared before the state is read, so that no later change is missed.
			f.stale, names = false, append(names, name)
		} else {
			r.noteHeadroom(name, f.headroom)
		}
		if seen++; seen%reviewBatch == 0 {
			p.letCommitsIn()
		}
	}
	return names
}

// span is the periods of a sequence that are covered at some moment, whether or not they are in use.
type span struct {
	periods []ids.Date
	// current is the period of a request that names no date.
	current ids.Date
	// They stay the same while cluster time lies in [from, until).
	from, until time.Time
}

// spanAt returns the past periods that s keeps open, the current one and the next. It goes further
// if the headroom does, so that the archive can be down for that long.
func spanAt(s *fsm.Sequence, settings fsm.ArchiveSettings, now time.Time) span {
	c, err := calendar.For(s.Definition)
	if s.Reset == ids.Never || err != nil { // without its zone, this leader serves no period either
		return span{periods: []ids.Date{s.Floor()}, until: now.Add(forever)}
	}
	today, ahead := c.Period(now), c.Period(now.Add(settings.Headroom))
	w := span{current: max(today, s.Floor()), from: c.Start(today), until: c.End(today)}
	if turn := c.End(ahead).Add(-settings.Headroom); turn.Before(w.until) {
		w.until = turn
	}
	last := min(max(c.Next(w.current), ahead), s.Reset.Add(w.current, maxUnusedPeriods))
	period := max(s.Floor(), s.Reset.Add(w.current, -min(s.KeepPeriods, maxUnusedPeriods)))
	for ; period < last; period = s.Reset.Add(period, 1) {
		w.periods = append(w.periods, period)
	}
	w.periods = append(w.periods, last)
	return w
}

// reviewFamily adds the open periods of one sequence to a review.
func (p *planner) reviewFamily(r *review, a fsm.Archive, s *fsm.Sequence, periods []fsm.Period, w span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.families[s.Name]
	if f == nil { // it has just been deleted
		return
	}
	f.from, f.until, f.headroom = w.from, w.until, forever
	maps.DeleteFunc(f.periods, func(period ids.Date, _ periodDemand) bool { return period < s.Floor() })

	// The demand of the current period is expected of the next ones too.
	var proven ids.Position
	for _, period := range periods {
		proven = max(proven, period.Used())
	}
	expected := max(s.SeriesRate(p.now()), f.periods[w.current].rate(a.ArchiveSettings))
	for _, period := range periods {
		d := f.periods[period.First]
		rate := d.rate(a.ArchiveSettings)
		if period.First >= w.current {
			rate = max(rate, expected)
		}
		need := s.PeriodHeadroom(&period, valuesFor(a.ArchiveSettings, rate), proven+proven/slackDivisor)
		o := d.outlook(s, &period, need)
		f.periods[period.First] = d
		if o.lift != 0 {
			r.addLift(s.Name, period.First, o)
			f.stale = true // until the lift is committed
		}
		if ceiling := a.PeriodCeiling(s, &period); period.First <= w.current {
			f.headroom = min(f.headroom, timeUntil(s, period.Highest, ceiling, rate))
			f.stale = f.stale || ceiling < period.PlannedCeiling() // until the record is stored
		}
	}
	r.noteHeadroom(s.Name, f.headroom)
}

// outlook says how a period stands to its ceiling, if that should lie need above its highest mark.
func (d *periodDemand) outlook(s *fsm.Sequence, period *fsm.Period, need ids.Position) outlook {
	d.highest, d.wanted = max(d.highest, period.Highest), min(d.wanted, s.Capacity())
	o, ceiling := liftFor(min(period.Highest, s.Capacity()), period.PlannedCeiling(), d.wanted, need), period.PlannedCeiling()
	if d.urgentFrom = ceiling - min(need/2, ceiling); ceiling >= s.Capacity() {
		d.urgentFrom = math.MaxUint64
	}
	return o
}
