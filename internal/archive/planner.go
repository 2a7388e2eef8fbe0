package archive

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

const (
	// slackDivisor lifts a ceiling an eighth further than the headroom needs, so that it need
	// not be lifted with every record.
	slackDivisor = 8
	// maxRateSpan is the longest time over which the rate of a burst is averaged.
	maxRateSpan = time.Minute
	// maxRelaxed bounds the counters that are watched although their ceilings are far off. The
	// limit on sequences bounds the others.
	maxRelaxed = 10_000
	// reviewBatch is how many counters a review reads before it lets commits go on.
	reviewBatch = 1024
	// forever is the longest headroom that is reported.
	forever = 100 * 365 * 24 * time.Hour
)

// planner chooses the ceilings. It lives in the leader's memory, and knows the sequences from
// one scan and from the results of the commands since. No choice of its can repeat an ID: a
// ceiling that is too low makes callers wait, and one that is too high makes a restore skip more.
type planner struct {
	state *fsm.FSM
	// now is the leader's wall clock, by which the FSM has measured the sequences' rates.
	now func() time.Time

	mu       sync.Mutex
	counters map[string]*counter
	// families holds every sequence that has a ceiling for each period.
	families map[string]*family
	// snowflakes holds every Snowflake sequence, with whether it has been asked for a lease since
	// it was last reviewed.
	snowflakes map[string]bool
	held       map[string]struct{}
	// urgent is whether a counter has needed a record since the last review.
	urgent bool
}

func newPlanner(state *fsm.FSM, now func() time.Time) *planner {
	return &planner{
		state: state, now: now,
		counters: make(map[string]*counter), families: make(map[string]*family), snowflakes: make(map[string]bool), held: make(map[string]struct{}),
	}
}

// counter is a sequence with a ceiling, and the demand for its values.
type counter struct {
	fsm.Sequence
	burst
	// wanted is the highest position that a request has had to wait for.
	wanted ids.Position
}

func rateSpan(s fsm.ArchiveSettings) time.Duration { return min(maxRateSpan, s.Headroom/slackDivisor) }

// burst is the demand of the last moments.
type burst struct {
	// recent is how many values had lately been reserved at the time at. It fades with time.
	recent float64
	at     time.Time
}

func (b burst) faded(s fsm.ArchiveSettings) float64 {
	return b.recent * math.Exp(-float64(time.Since(b.at))/float64(rateSpan(s)))
}

func (b *burst) add(s fsm.ArchiveSettings, reserved ids.Position) {
	b.recent, b.at = b.faded(s)+float64(reserved), time.Now()
}

// rate is in values per second.
func (b burst) rate(s fsm.ArchiveSettings) float64 { return b.faded(s) / rateSpan(s).Seconds() }

// valuesFor returns how many values a ceiling should leave for a rate.
func valuesFor(s fsm.ArchiveSettings, rate float64) ids.Position {
	return ids.Position(min(rate*(s.Headroom+s.Interval).Seconds(), 1<<62))
}

// outlook is how a counter stands to its ceiling.
type outlook struct {
	// rate is in values per second: that of the last days, or of the last minute if it is higher.
	rate float64
	// lift is the ceiling that the next record should hold, or 0 if the present one will do.
	lift ids.Position
	// urgent is whether that cannot wait for the end of the interval.
	urgent bool
}

func (c *counter) outlook(s fsm.ArchiveSettings, now time.Time) outlook {
	rate := max(c.Rate(now), c.rate(s))
	o := liftFor(c.Mark, c.PlannedCeiling(), c.wanted, c.Headroom(valuesFor(s, rate)))
	o.rate = rate
	return o
}

// liftFor returns the outlook of a ceiling that should lie need above a mark, and reach wanted.
func liftFor(mark, ceiling, wanted, need ids.Position) (o outlook) {
	if ceiling < mark+need || ceiling < wanted {
		o.lift = max(mark, wanted) + need + need/slackDivisor
		o.urgent = ceiling <= mark+need/2 || ceiling < wanted
	}
	return o
}

// timeUntil returns how long a mark of s takes to reach a ceiling, at a rate.
func timeUntil(s *fsm.Sequence, mark, ceiling ids.Position, rate float64) time.Duration {
	if rate == 0 || ceiling >= s.Capacity() {
		return forever
	}
	return time.Duration(min(float64(max(ceiling, mark)-mark)/rate*float64(time.Second), float64(forever)))
}

// isWorthWatching reports whether a counter must be looked at again, even if nobody uses it.
// The caller holds p.mu.
func (p *planner) isWorthWatching(s fsm.ArchiveSettings, c *counter, o outlook) bool {
	lasts := timeUntil(&c.Sequence, c.Mark, c.PlannedCeiling(), o.rate)
	return o.lift != 0 || lasts < 2*s.Headroom || lasts < forever && len(p.counters) <= maxRelaxed
}

// scan finds the sequences that need watching. It stops early if stop says so.
func (p *planner) scan(s fsm.ArchiveSettings, stop func() bool) {
	for sequence := range p.state.All() {
		if stop() {
			return
		}
		if sequence.Kind == ids.Snowflake || sequence.Held || sequence.HasPeriodCeilings() || sequence.HasCeiling() && sequence.Mark > 0 {
			p.scanOne(s, sequence)
		}
	}
}

func (p *planner) scanOne(s fsm.ArchiveSettings, sequence fsm.Sequence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := (counter{Sequence: sequence}); c.HasCeiling() && !p.isWorthWatching(s, &c, c.outlook(s, p.now())) {
		return
	}
	// The scan's copy may be older than one that observe has seen, so it is read again.
	if sequence, err := p.state.Sequence(sequence.Name); err == nil {
		p.watch(s, sequence, 0, 0)
	}
}

// want notes that a request waits for the ceiling of a sequence or a period to reach a position.
func (p *planner) want(s fsm.ArchiveSettings, name string, period ids.Date, to ids.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch sequence, err := p.state.Sequence(name); {
	case err != nil:
	case sequence.HasPeriodCeilings():
		p.wantPeriod(name, period, to)
	default:
		p.watch(s, sequence, 0, to)
	}
}

// observe takes in the results of an entry, and reports whether a record may be needed at once.
func (p *planner) observe(s fsm.ArchiveSettings, commands []fsm.Command, results []fsm.Result) (wake bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, cmd := range commands {
		r := &results[i]
		switch cmd := cmd.(type) {
		case *fsm.Grant, *fsm.Renew:
		case *fsm.Acquire:
			if _, known := p.snowflakes[cmd.Name]; known {
				p.snowflakes[cmd.Name], wake = true, true
			}
		case *fsm.Reserve, *fsm.Raise:
			switch {
			case r.Err != nil:
			case r.Sequence.HasPeriodCeilings():
				p.watchMark(s, r)
			default:
				p.watch(s, r.Sequence, r.To-r.From, 0)
			}
		case *fsm.ChangeArchive:
			for _, f := range p.families {
				f.stale = true
			}
		case *fsm.Update:
			if r.Err == nil {
				p.watch(s, r.Sequence, 0, 0)
				wake = true
			}
		default:
			if r.Err == nil && r.Sequence.Name != "" {
				p.watch(s, r.Sequence, 0, 0)
			}
		}
	}
	return wake || p.urgent
}

// watch takes in the present state of a sequence, of which some values have just been reserved.
// The caller holds p.mu.
func (p *planner) watch(s fsm.ArchiveSettings, sequence fsm.Sequence, reserved, wanted ids.Position) {
	name := sequence.Name
	delete(p.held, name)
	switch {
	case sequence.Deleted():
		delete(p.counters, name)
		delete(p.families, name)
		delete(p.snowflakes, name)
	case sequence.Held:
		p.held[name] = struct{}{}
	case sequence.Kind == ids.Snowflake:
		p.snowflakes[name] = true
	case sequence.HasPeriodCeilings():
		p.watchFamily(name)
	case sequence.HasCeiling():
		c := p.counters[name]
		if c == nil {
			c = new(counter)
		}
		c.add(s, reserved)
		c.Sequence, c.wanted = sequence, min(max(c.wanted, wanted), sequence.Capacity())
		o := c.outlook(s, p.now())
		if p.counters[name] = c; !p.isWorthWatching(s, c, o) {
			delete(p.counters, name)
		}
		p.urgent = p.urgent || o.urgent
	}
}

// review is what the planner finds at one moment.
type review struct {
	// lifts are the commands that must precede the next plan. Those in optional should too, but their
	// sequences have enough headroom to wait for a later one.
	lifts, optional []fsm.Command
	// urgent is whether that plan cannot wait for the end of the interval.
	urgent bool
	// headroom is the least time that a sequence has until its ceiling, and tightest names it.
	headroom time.Duration
	tightest string
	held     int
}

// addLift adds the lift that an outlook calls for.
func (r *review) addLift(name string, period ids.Date, o outlook) {
	lift := &fsm.LiftCeiling{Name: name, Period: period, To: o.lift}
	if o.urgent {
		r.lifts, r.urgent = append(r.lifts, lift), true
	} else {
		r.optional = append(r.optional, lift)
	}
}

func (r *review) noteHeadroom(name string, headroom time.Duration) {
	if headroom < r.headroom {
		r.headroom, r.tightest = headroom, name
	}
}

// review looks at all the sequences that are watched. clusterTime is what leases and periods go by.
func (p *planner) review(a fsm.Archive, clusterTime time.Time) review {
	r := p.reviewSnowflakes(a.ArchiveSettings, clusterTime, true)
	p.reviewCounters(&r, a)
	p.reviewFamilies(&r, a, clusterTime)
	return r
}

func (p *planner) reviewCounters(r *review, a fsm.Archive) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.urgent, r.held = false, len(p.held)
	now, reviewed := p.now(), 0
	for name, c := range p.counters {
		o := c.outlook(a.ArchiveSettings, now)
		if o.lift != 0 {
			r.addLift(name, 0, o)
		}
		r.noteHeadroom(name, timeUntil(&c.Sequence, c.Mark, a.Ceiling(&c.Sequence), o.rate))
		if !p.isWorthWatching(a.ArchiveSettings, c, o) {
			delete(p.counters, name)
		}
		if reviewed++; reviewed%reviewBatch == 0 {
			p.letCommitsIn()
		}
	}
}

// letCommitsIn releases p.mu for a moment, since every commit waits for it in observe.
func (p *planner) letCommitsIn() {
	p.mu.Unlock()
	defer p.mu.Lock()
	runtime.Gosched()
}

// isUrgent is review's urgent, by what has happened since the last review alone.
func (p *planner) isUrgent(s fsm.ArchiveSettings, clusterTime time.Time) bool {
	urgent := p.reviewSnowflakes(s, clusterTime, false).urgent
	p.mu.Lock()
	defer p.mu.Unlock()
	return urgent || p.urgent
}

// dueSnowflakes names the sequences for reviewSnowflakes, in order.
func (p *planner) dueSnowflakes(all bool) (names []string) {
	p.mu.Lock()
	seen := 0
	for name, asked := range p.snowflakes {
		if all || asked {
			p.snowflakes[name], names = false, append(names, name)
		}
		if seen++; seen%reviewBatch == 0 {
			p.letCommitsIn()
		}
	}
	p.mu.Unlock()
	slices.Sort(names)
	return names
}

// reviewSnowflakes reviews all Snowflake sequences, or those that have been asked for a lease.
func (p *planner) reviewSnowflakes(s fsm.ArchiveSettings, clusterTime time.Time, all bool) review {
	r := review{headroom: forever}
	for _, name := range p.dueSnowflakes(all) {
		sequence, err := p.state.Sequence(name)
		if err != nil || sequence.Snowflake.Layout.CheckTime(clusterTime) != nil {
			continue
		}
		if workers, err := p.state.Workers(sequence); err == nil {
			r.addWorkers(s, sequence.Definition, workers, clusterTime)
		}
	}
	return r
}
