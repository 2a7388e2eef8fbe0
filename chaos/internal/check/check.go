package check

import (
	"cmp"
	"math"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// History checks h against every rule, and returns the verdict. It may reorder h.Ops.
func History(h *history.History) Result {
	r := countFigures(h)
	slices.SortFunc(h.Ops, byRequest)
	for ops := range groupBy(h.Ops, func(op *history.Op) uint16 { return op.Sequence }) {
		s := newSequence(&h.Run, ops, &r)
		for _, rule := range rulesFor(s.Definition) {
			rule(s)
		}
		r.Coverage.cover(s)
		for _, g := range s.grants {
			r.IDs += min(g.op.Count, math.MaxInt64-r.IDs)
		}
	}
	noIncident(&h.Run, &r)
	rewindsNoticed(&h.Run, &r)
	takeoverNoticed(&h.Run, &r)
	noFalseAlarm(&h.Run, &r)
	resumedEqual(&h.Run, &r)
	recovered(&h.Run, &r)
	enoughSuccesses(h, &r)
	everyClientSucceeded(h, &r)
	workersReused(h, &r)
	faultsTookEffect(&h.Run, &r)
	takeoverShown(h, &r)
	enoughCoverage(&h.Run, &r)
	if !h.Complete {
		r.inconclusive("the run was interrupted")
	}

	switch {
	case len(r.Violations) > 0:
		r.Verdict, r.TooShort = Violated, false
	case len(r.WhyInconclusive) > 0:
		r.Verdict = Inconclusive
	default:
		r.Verdict = Valid
	}
	return r
}

func rulesFor(def ids.Definition) []func(*sequence) {
	rules := []func(*sequence){wellFormed, eachSeries(noOverlap, rising), neverBackwards, haltHolds, archiveHalts}
	if def.Mode == ids.Ordered || def.Mode == ids.Gapless {
		rules = append(rules, eachSeries(realTimeOrder, advanceHolds))
	}
	if def.Kind == ids.Snowflake {
		rules = append(rules, oneHolder)
	}
	if def.Mode == ids.Gapless {
		rules = append(rules, sameAnswer, eachSeries(noHole), heldUntilTheBooks)
	}
	if def.Mode == ids.Gapless && def.HasSeries() {
		rules = append(rules, heldUntilReleased)
	}
	if def.Reset != ids.Never {
		rules = append(rules, rightPeriod, periodEnds, todayStaysOpen)
	}
	if def.Reset != ids.Never && def.Mode != ids.Unique {
		rules = append(rules, staysClosed)
	}
	if def.TextFormat != "" {
		rules = append(rules, distinctTexts)
	}
	if def.Ledger {
		rules = append(rules, ledgerMatches, voidHolds)
	}
	if def.Shards != 0 {
		rules = append(rules, rightShard)
	}
	return rules
}

// eachSeries returns a rule that holds each series of a sequence to the given ones.
func eachSeries(rules ...func(*counter)) func(*sequence) {
	return func(s *sequence) {
		for c := range s.counters() {
			for _, rule := range rules {
				rule(c)
			}
		}
	}
}

// byRequest orders operations by sequence, key, period and range received, and end. The calls of
// one request are then adjacent, and so are its equal answers, the earliest first.
func byRequest(a, b history.Op) int {
	switch {
	case a.Sequence != b.Sequence:
		return cmp.Compare(a.Sequence, b.Sequence)
	case a.Key != b.Key:
		return cmp.Compare(a.Key, b.Key)
	case a.Period != b.Period:
		return cmp.Compare(a.Period, b.Period)
	case a.First != b.First:
		return cmp.Compare(a.First, b.First)
	case a.Count != b.Count:
		return cmp.Compare(a.Count, b.Count)
	}
	return cmp.Compare(a.End, b.End)
}

// countFigures returns a Result with the figures of h, except IDs, and no verdict yet.
func countFigures(h *history.History) Result {
	r := Result{
		Seed: h.Seed, Nodes: len(h.Nodes), Seconds: h.Duration.Seconds(),
		Operations: int64(len(h.Ops)), Faults: len(h.Faults),
		// Lists are never nil, so that JSON never has null for them.
		Violations: []Violation{}, WhyInconclusive: []string{}, Notes: append([]string{}, h.Notes...),
	}
	for i := range h.Ops {
		switch h.Ops[i].Outcome {
		case history.OK:
			r.OK++
		case history.Failed, history.Backwards, history.Wrong, history.Held, history.Closed, history.Voided:
			r.Failed++
		default:
			r.Unknown++
		}
	}
	for _, fault := range h.Faults {
		if fault.TookEffect {
			r.FaultsTook++
		}
	}
	terms := map[uint64]bool{}
	for _, leadership := range h.Leaderships {
		terms[leadership.Term] = true
	}
	r.Terms = len(terms)
	return r
}
