package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
)

// recoveryResult is what every restore, resume and adoption prints.
type recoveryResult struct {
	Cluster   string `json:"cluster"`
	Members   int    `json:"members"`
	Sequences int    `json:"sequences"`
	// Record is the newest that was read, if the state came from an archive.
	Record          uint64     `json:"record,omitempty"`
	RecordTime      time.Time  `json:"record_time,omitzero"`
	RecordAge       *view.Span `json:"record_age_seconds,omitempty"`
	LeasesWaitUntil time.Time  `json:"leases_wait_until,omitzero"`
	Exhausted       []string   `json:"exhausted,omitempty"`
	Held            []string   `json:"held,omitempty"`
	// DetachedArchive is the archive that a backup names, and the new cluster does not use.
	DetachedArchive string `json:"detached_archive,omitempty"`
}

func newRecoveryResult(r operate.Restored) recoveryResult {
	result := recoveryResult{
		Cluster: r.Cluster, Members: r.Members, Sequences: r.Sequences,
		LeasesWaitUntil: r.LeasesWaitUntil.UTC(), Exhausted: r.Exhausted, Held: r.Held,
	}
	if r.Contents != nil {
		made := r.Contents.GetRecordTime().AsTime()
		result.Record, result.RecordTime, result.RecordAge = r.Contents.GetRecord(), made, new(view.NewSpan(time.Since(made)))
	}
	return result
}

func (r recoveryResult) rows(t table) {
	if r.RecordAge == nil {
		t.row("CLUSTER", "MEMBERS", "SEQUENCES")
		t.row(r.Cluster, r.Members, r.Sequences)
		return
	}
	t.row("CLUSTER", "MEMBERS", "SEQUENCES", "HELD", "RECORD", "AGE")
	t.row(r.Cluster, r.Members, r.Sequences, len(r.Held), r.Record, *r.RecordAge)
}

type restoreResult struct {
	recoveryResult
	Already bool `json:"already"`
}

type resumeResult struct {
	recoveryResult
	Merged  []string `json:"merged"`
	Missing []string `json:"missing,omitempty"`
}

func newResumeResult(r operate.Resumed) resumeResult {
	return resumeResult{newRecoveryResult(r.Restored), r.Merged, r.Missing}
}

func (o *output) printRecovery(result interface{ rows(table) }) error {
	return o.print(result, result.rows)
}

// noteHeld names the gapless sequences that a recovery holds. verb is "are" in some tense.
func noteHeld(p *process, verb string, r operate.Restored) {
	plain := slices.DeleteFunc(slices.Clone(r.Held), func(name string) bool {
		_, hasSeries := slices.BinarySearch(r.HeldWithSeries, name)
		return hasSeries
	})
	if len(plain) > 0 {
		p.notef("- These gapless sequences %s held, and issue nothing: %s.\n  Give each the next ID from your books: %s", verb, listNames(plain), releaseAdvice)
	}
	switch {
	case r.FreedSeries == 1 && r.NewSeries == 0:
		p.notef("- 1 series goes on from its next number.")
	case r.FreedSeries == 1:
		p.notef("- 1 series goes on from its next number. The saved state lacks it: if you did not\n" +
			"  expect that, check how the file spells its scope.")
	case r.FreedSeries > 1:
		p.notef("- %d series go on from their next numbers. The saved state lacks %d of them: if that is more than\n"+
			"  you expect, check how the file spells their scopes.", r.FreedSeries, r.NewSeries)
	}
	if len(r.HeldWithSeries) > 0 {
		p.notef("- In these gapless sequences, all series without a next number %s held, new ones too: %s.\n"+
			"  Give each series in your books its next number, and free the rest:\n  %s", verb, listNames(r.HeldWithSeries), releaseSeriesAdvice)
	}
}

// noteExhaustedByJump names the sequences that have no IDs left above their ceilings.
func noteExhaustedByJump(p *process, r operate.Restored) {
	if len(r.Exhausted) > 0 {
		p.notef("- These sequences are exhausted after the jump: %s.\n  If a counter's IDs can be larger, run: idraft sequence update NAME --max N", listNames(r.Exhausted))
	}
}

// listNames quotes the first few names of sequences, and counts the rest.
func listNames(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), maxListedSequences)] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if more := len(names) - maxListedSequences; more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more, which -o json lists", more))
	}
	return strings.Join(quoted, ", ")
}
