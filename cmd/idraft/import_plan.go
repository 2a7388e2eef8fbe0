package main

import (
	"strings"

	"github.com/idraft/idraft/internal/migrate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	actionCreate = "create"
	actionRaise  = "raise"
	actionExtend = "extend"
	actionKeep   = "keep"
)

// importPlan is what an import does, as the user sees it.
type importPlan struct {
	Source    migrate.Source   `json:"source"`
	DryRun    bool             `json:"dry_run"`
	Sequences []plannedCounter `json:"sequences"`
	Tokens    []plannedToken   `json:"tokens"`
}

type plannedCounter struct {
	Line    int    `json:"line"`
	Name    string `json:"name"`
	Action  string `json:"action"`
	OldNext int64  `json:"old_next,string"`
	Skip    int64  `json:"skip,string"`
	First   int64  `json:"first,string"`
	Ceiling int64  `json:"ceiling,string"`
}

func newPlannedCounter(c migrate.Counter, skip int64, result *idraftv1.ImportResult) plannedCounter {
	return plannedCounter{
		Line: c.Line, Name: c.Definition.Name, OldNext: c.Next, Skip: skip,
		Action: strings.ToLower(strings.TrimPrefix(result.GetAction().String(), "IMPORT_ACTION_")),
		First:  result.GetFloor(), Ceiling: result.GetCeiling(),
	}
}

func (plan *importPlan) fill(t table) {
	if len(plan.Sequences) > 0 {
		t.row("NAME", "ACTION", "OLD NEXT", "FIRST ID", "CEILING")
	}
	for _, s := range plan.Sequences {
		t.row(s.Name, s.Action, s.OldNext, s.First, s.Ceiling)
	}
	if len(plan.Tokens) == 0 {
		return
	}
	if len(plan.Sequences) > 0 {
		t.row()
	}
	t.row("TOKEN", "ACTION", "LINE", "SEQUENCES")
	for _, k := range plan.Tokens {
		t.row(k.Name, k.Action, k.Line, strings.Join(k.Sequences, ","))
	}
}

// advise sums up, and says what the promise now rests on.
func (plan *importPlan) advise(p *process) {
	actions, roomless := map[string]int{}, 0
	for _, s := range plan.Sequences {
		actions[s.Action]++
		if s.Skip == 0 {
			roomless++
		}
	}
	summary := "Imported from %s: %d created, %d raised, %d kept; tokens: %d."
	if plan.DryRun {
		summary = "Nothing was changed. The plan for %s: %d to create, %d to raise, %d to keep; tokens: %d."
	}
	p.notef(summary, plan.Source, actions[actionCreate], actions[actionRaise], actions[actionKeep], len(plan.Tokens))
	if roomless > 0 {
		p.notef("Warning: with no --skip (%d of %d counters), the old service must have been stopped before this\n"+
			"dump was made, and must stay stopped. Otherwise both will issue the same IDs.", roomless, len(plan.Sequences))
	}
	if roomless < len(plan.Sequences) {
		p.notef("Each old counter must stay under its ceiling. To check, run a newer dump with --dry-run.")
	}
	if len(plan.Sequences) > 0 {
		p.notef("Ranges that clients already hold stay valid, so IDs below the first may still appear.")
	}
}
