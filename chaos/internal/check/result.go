package check

import "github.com/idraft/idraft/chaos/internal/history"

// Verdict is the judgement of a run.
type Verdict string

// A violation outweighs any doubt, and a doubt rules out Valid.
const (
	Valid        Verdict = "valid"
	Violated     Verdict = "violation"
	Inconclusive Verdict = "inconclusive"
)

// Violation is all the breaches of one rule on one sequence.
type Violation struct {
	Rule string `json:"rule"`
	// Sequence is empty for a rule about nodes.
	Sequence string `json:"sequence,omitempty"`
	// Summary describes the first breach found, and Evidence holds the fewest
	// operations that show it.
	Summary  string       `json:"summary"`
	Count    int          `json:"count"`
	Evidence []history.Op `json:"evidence,omitempty"`
}

// Result is the judgement of a history, and the content of result.json.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Seed    uint64  `json:"seed"`
	Nodes   int     `json:"nodes"`
	// Seconds is how long load and faults went on.
	Seconds float64 `json:"seconds"`

	Operations int64 `json:"operations"`
	OK         int64 `json:"ok"`
	// Failed includes the refusals that say the cluster has gone backwards.
	Failed  int64 `json:"failed"`
	Unknown int64 `json:"unknown"`
	// IDs counts a range once, however often its key fetched it.
	IDs int64 `json:"ids"`

	Faults     int `json:"faults"`
	FaultsTook int `json:"faults_took"`
	// Terms counts the terms in which a node was seen to lead.
	Terms int `json:"terms"`

	Violations []Violation `json:"violations"`
	// Doubts are the reasons why the run cannot be called valid.
	Doubts []string `json:"doubts"`
	// TooShort is whether the only doubts are for want of evidence, which a longer
	// run may supply. The others may point to a bug.
	TooShort bool     `json:"too_short"`
	Notes    []string `json:"notes"`
}
