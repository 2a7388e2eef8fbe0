package archive_test

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"testing"
)

// explorer visits every world of a scenario, breadth first.
type explorer struct {
	scenario
	states    *stateCache
	processes *processCache
	first     world
	writers   [len(clusterNames)]*process
	restores  [len(clusterNames)]*process
	pruners   [maxRecords]*process

	// visit gets each world that a move leads to. events is then what the move has done.
	visit  func(world)
	events []event
	// broken is the first violation, or empty.
	broken  string
	reached map[milestone]bool
}

// event is a line of a transcript.
type event struct {
	who, text string
	record    *storedRecord
	call      *call
	answer    answer
	// issued is the state after a commit that has landed.
	issued *logState
	// quiet leaves out a line that would tell nothing new.
	quiet bool
}

func (e event) String() string {
	switch s := e.issued; {
	case e.call != nil:
		return e.who + " " + e.call.describe(e.answer)
	case e.record != nil:
		return e.text + " " + e.record.String()
	case s != nil:
		return fmt.Sprintf("%s has, with the next commit, issued values %v and ticks %v", e.who, s.values, s.ticks)
	}
	return e.who + " " + e.text
}

func newExplorer(t *testing.T) *explorer {
	x := &explorer{states: newStateCache(t)}
	x.processes = &processCache{states: x.states, records: make(map[string]*storedRecord)}
	for c, name := range clusterNames {
		x.writers[c], x.restores[c] = x.processes.start(writing(name)), x.processes.start(restoring(name))
	}
	for base := range x.pruners {
		x.pruners[base] = x.processes.start(pruning(uint64(base)))
	}
	return x
}

// tell has an event precede all that then does.
func (x *explorer) tell(e event, then func()) {
	x.events = append(x.events, e)
	then()
	x.events = x.events[:len(x.events)-1]
}

func (x *explorer) reach(m milestone) { x.reached[m] = true }

func (x *explorer) fail(format string, args ...any) {
	if x.broken == "" {
		x.broken = fmt.Sprintf(format, args...)
	}
}

// findings is what an exploration has found.
type findings struct {
	worlds int
	// endings holds the worlds in which nothing is left to happen.
	endings map[uint64]bool
	// violation is empty if there is none. transcript is one of the shortest ways to it.
	violation, transcript string
}

// origin says how a world was first reached: by which move from which earlier world.
type origin struct{ world, move int32 }

// hashSeed differs from run to run, which matters only if two worlds have the same 64 bits. The
// chance of that is below one in 300,000 for ten million worlds.
var hashSeed = maphash.MakeSeed()

// hash leaves out the count of faults, since a world with fewer has all the futures of one with more.
func (w world) hash() uint64 {
	w.faults = 0
	return maphash.Comparable(hashSeed, w)
}

func (x *explorer) explore(s scenario) findings {
	x.scenario, x.broken, x.reached = s, "", make(map[milestone]bool)
	x.first = world{}
	x.first.clusters[0] = site{log: x.states.enabled(), claimed: true}
	x.first.clusters[0].actors[leader].view = x.first.clusters[0].log
	x.beginWrite(&x.first, 0)
	for c := 1; c < len(s.records); c++ {
		x.first.clusters[c].actors[leader].process = x.restores[c]
	}

	var (
		found        = findings{endings: make(map[uint64]bool)}
		fewestFaults = make(map[uint64]uint8)
		origins      = []origin{{}}
		level, next  = []world{x.first}, []world(nil)
		from         origin
		fatal        *origin
	)
	x.visit = func(w world) {
		hash := w.hash()
		if faults, seen := fewestFaults[hash]; x.broken != "" && fatal == nil {
			fatal = new(from)
		} else if !seen || w.faults < int(faults) {
			fewestFaults[hash], origins, next = uint8(w.faults), append(origins, from), append(next, w)
		}
		from.move++
	}
	for ; len(level) > 0; level, next = next, level[:0] {
		for i := range level {
			if x.eachMove(&level[i]); from.move == 0 {
				found.endings[level[i].hash()] = true
			}
			if fatal != nil {
				found.violation = x.broken
				found.transcript = x.transcribe(origins, *fatal)
				return found
			}
			from = origin{world: from.world + 1}
		}
	}
	found.worlds = len(fewestFaults)
	return found
}

// transcribe makes the moves that end with last again, and returns their events.
func (x *explorer) transcribe(origins []origin, last origin) string {
	path := []origin{last}
	for ; last.world != 0; path = append(path, last) {
		last = origins[last.world]
	}
	var text strings.Builder
	at := x.first
	for _, step := range slices.Backward(path) {
		from := at
		x.broken, x.visit = "", func(w world) {
			if step.move--; step.move == -1 {
				at = w
				for _, e := range x.events {
					if !e.quiet {
						fmt.Fprintln(&text, e)
					}
				}
			}
		}
		x.eachMove(&from)
	}
	return text.String()
}
