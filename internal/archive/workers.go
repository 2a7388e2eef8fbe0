package archive

import (
	"slices"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

const (
	// minSpareWorkers is how many free workers are covered, if the sequence has enough.
	minSpareWorkers = 16
	// shortestCover is more than a new lease lasts, whatever the horizon is.
	shortestCover = 15 * time.Second
	// workersPerCommand keeps a command quick to apply.
	workersPerCommand = 64
)

// addWorkers adds the workers of one Snowflake sequence to a review.
func (r *review) addWorkers(s fsm.ArchiveSettings, def ids.Definition, workers []fsm.WorkerStatus, now time.Time) {
	layout := def.Snowflake.Layout
	tickIn := func(d time.Duration) ids.Tick { return min(layout.TickAt(now.Add(d))+1, layout.Ticks()) }
	// A lease that is renewed at the end of the headroom still reaches a whole horizon ahead.
	lease := max(def.Snowflake.Horizon, shortestCover)
	var (
		low  = tickIn(lease + s.Headroom/2)
		need = tickIn(lease + s.Headroom + s.Interval)
		lift = tickIn(lease + s.Headroom + s.Interval + s.Headroom/slackDivisor)
	)
	inUse, spare := chooseWorkers(def.Snowflake, workers, layout.TickAt(now))

	var due []ids.Worker
	for _, w := range slices.Concat(inUse, spare) {
		if w.Ceiling < need {
			due = append(due, w.Number)
		}
	}
	for chunk := range slices.Chunk(due, workersPerCommand) {
		r.lifts = append(r.lifts, &fsm.CoverWorkers{Name: def.Name, Workers: chunk, To: lift})
	}
	isLow := func(w fsm.WorkerStatus) bool { return w.Ceiling < low }
	r.urgent = r.urgent || slices.ContainsFunc(inUse, isLow) || slices.ContainsFunc(spare[:(len(spare)+1)/2], isLow)

	if len(inUse) == 0 {
		inUse = spare[:min(len(spare), 1)] // the next to be leased
	}
	for _, w := range inUse {
		if w.Ceiling < layout.Ticks() {
			r.noteHeadroom(def.Name, max(layout.Time(w.Ceiling).Sub(now), 0))
		}
	}
}

// chooseWorkers returns the workers to cover: those with a lease, and some free ones.
//
// A restored cluster cannot use a covered worker until its ceiling has passed. So the spare ones
// are those that are covered already, and they leave half the workers uncovered if they can.
func chooseWorkers(settings ids.SnowflakeSettings, workers []fsm.WorkerStatus, now ids.Tick) (inUse, spare []fsm.WorkerStatus) {
	usable := int(settings.LastWorker-settings.FirstWorker) + 1
	// A worker that has just been released is free within moments.
	soon := now + ids.Tick(time.Second/settings.Layout.Tick()) + 1
	var uncovered []fsm.WorkerStatus
	for _, w := range workers {
		switch {
		case w.Leased && w.FirstUnused > now:
			inUse = append(inUse, w)
		case w.FirstUnused > soon:
			usable-- // it is left from before a restore
		case w.Ceiling > now:
			spare = append(spare, w)
		default:
			uncovered = append(uncovered, w)
		}
	}
	count := min(max(minSpareWorkers, len(inUse)), usable/2-len(inUse))
	count = max(count, len(inUse)/slackDivisor, 1)

	spare = append(spare, uncovered...)
	for number := settings.FirstWorker; len(spare) < count && number <= settings.LastWorker; number++ {
		if len(workers) > 0 && workers[0].Number == number {
			workers = workers[1:]
		} else {
			spare = append(spare, fsm.WorkerStatus{Number: number})
		}
	}
	return inUse, spare[:min(count, len(spare))]
}
