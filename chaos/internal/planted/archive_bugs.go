package main

import "github.com/idraft/idraft/internal/overlay"

// These bugs break the archive's protocol in ways that take a rare order of events. Each names
// the scenario that must catch it when all orders are explored.
func init() {
	const pkg, test = "./internal/archive", "TestEveryInterleaving/"
	bugs = append(bugs, bug{
		name: "ceiling-before-stored",
		pkg:  pkg, test: test + "two-restores",
		// A ceiling is in force from its plan on, so a restore starts below values that are issued.
		edits: []overlay.Edit{{File: "fsm/archive.go", Old: `
	a.plans++
`, New: `
	a.plans++
	a.applied = a.plans
`}},
	}, bug{
		name: "record-without-listing",
		pkg:  pkg, test: test + "pruning",
		// A replaced cluster takes a number that its successor has pruned, and lifts its ceilings.
		edits: []overlay.Edit{{File: "internal/archive/writer.go", Old: `
	// The number may have been free only because it was pruned, and then there are higher ones.
`, New: `
	if !taken {
		return h, w.Log.Commit(&fsm.ConfirmRecord{Nonce: h.Nonce, Full: h.Kind == Full, Bytes: size})
	}
`}},
	}, bug{
		name: "takeover-without-listing",
		pkg:  pkg, test: test + "pruning",
		// A restore takes a pruned number, and so stops nobody and finds no state. It repeats no
		// value, since the new cluster would still have to store a record above all others.
		edits: []overlay.Edit{{File: "internal/archive/reader.go", Old: `
		if top = h.Number; len(higher) > 0 {
`, New: `
		if top = h.Number; len(higher) > 0 && !created {
`}},
	}, bug{
		name: "judged-without-confirming",
		pkg:  pkg, test: test + "two-restores-and-a-fault",
		// A deposed leader takes its successor's record for that of another cluster.
		edits: []overlay.Edit{{File: "internal/archive/writer.go", Old: `
	if err := w.Log.Confirm(ctx); err != nil {
		return err
	}
`, New: `
`}},
	})
}
