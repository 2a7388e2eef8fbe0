//go:build unix

package main

import (
	"fmt"
	"time"
)

// stall is the shortest buffered call that counts as one. The scheduler alone can
// hold up a goroutine for a few milliseconds.
const stall = 10 * time.Millisecond

func (l *lab) printTargets() {
	fmt.Print("\n| measure | target | measured | |\n|---|---|--:|---|\n")
	for _, t := range []struct {
		ours, theirs row
		callers      int
		least        float64
	}{
		{uniqueClient, noopStream, manyCallers, 0.85},
		{uniqueClient, redisIncr, manyCallers, 3},
		{uniqueUnary, noopUnary, manyCallers, 0.85},
		{orderedClient, etcdPut, manyCallers, 15},
		{orderedClient, etcdPut, 1, 5},
		{gaplessClient, etcdPut, manyCallers, 2.5},
		{gaplessClient, etcdPut, 1, 1},
		{redisFront, redisIncr, manyCallers, 0.6},
	} {
		ours, theirs := l.rates[measure{t.ours, t.callers}].rate, l.rates[measure{t.theirs, t.callers}].rate
		verdict(fmt.Sprintf("%s; %d calling", t.ours.name, t.callers), fmt.Sprintf("at least %g × %s", t.least, t.theirs.name),
			fmt.Sprintf("%.2f", ours/theirs), ours > 0 && theirs > 0, ours >= t.least*theirs)
	}
	for _, goroutines := range []int{1, 2} {
		ours, theirs := l.loops[measure{bufferedNext, goroutines}], l.loops[measure{atomicAdd, goroutines}]
		verdict(fmt.Sprintf("%s; %d calling", bufferedNext.name, goroutines), "at most 1.5 × the time of an atomic add",
			fmt.Sprintf("%.2f", ours/theirs), ours > 0 && theirs > 0, ours <= 1.5*theirs)
	}
	kill, term, etcd := l.outages[idraftKill], l.outages[idraftTerm], l.outages[etcdKill]
	ratio := ms(kill.gap) / ms(etcd.gap)
	verdict("outage after kill -9", "at most 0.25 × etcd's", fmt.Sprintf("%.3f", ratio), etcd.gap > 0, ratio <= 0.25)
	ratio = ms(term.gap) / ms(etcd.gap)
	verdict("outage on SIGTERM", "under 0.1 × etcd's after kill -9, no error",
		fmt.Sprintf("%.3f, %d errors", ratio, term.errors), etcd.gap > 0, ratio < 0.1 && term.errors == 0)
	failed, longest := kill.bufferedErrors+term.bufferedErrors, max(kill.longestCall, term.longestCall)
	verdict("a buffered client during either", fmt.Sprintf("no error, every call under %.0f ms", ms(stall)),
		fmt.Sprintf("%d errors, %.2f ms", failed, ms(longest)), term.gap > 0, failed == 0 && longest < stall)
}

func verdict(what, target, value string, measured, met bool) {
	outcome := "missed"
	switch {
	case !measured:
		value, outcome = "", "not measured"
	case met:
		outcome = "met"
	}
	fmt.Printf("| %s | %s | %s | %s |\n", what, target, value, outcome)
}
