package check

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// Verdict is the outcome of checking a run.
type Verdict string

// A run that breaks a rule is Violated. Otherwise it is Inconclusive if
// Result.WhyInconclusive gives a reason, and Valid if not.
const (
	Valid        Verdict = "valid"
	Violated     Verdict = "violation"
	Inconclusive Verdict = "inconclusive"
)

// Violation sums up all the times that one rule was broken on one sequence.
type Violation struct {
	Rule string `json:"rule"`
	// Sequence is empty for a rule about nodes.
	Sequence string `json:"sequence,omitempty"`
	// Summary describes the first case found, and Evidence holds the fewest operations
	// that show that case. Count is the number of cases.
	Summary  string       `json:"summary"`
	Count    int          `json:"count"`
	Evidence []history.Op `json:"evidence,omitempty"`
}

// Result is the verdict on a history, with its reasons and figures. It is the content
// of result.json.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Seed    uint64  `json:"seed"`
	Nodes   int     `json:"nodes"`
	// Seconds is how long load and faults went on.
	Seconds float64 `json:"seconds"`

	Operations int64 `json:"operations"`
	OK         int64 `json:"ok"`
	// Failed includes the outcomes Backwards, Wrong, Held, Closed and Voided. Unknown counts the
	// indeterminate operations.
	Failed  int64 `json:"failed"`
	Unknown int64 `json:"unknown"`
	// IDs counts a range once, however often its key fetched it.
	IDs int64 `json:"ids"`

	Faults     int `json:"faults"`
	FaultsTook int `json:"faults_took"`
	// Terms counts the terms in which a node was seen to lead.
	Terms int `json:"terms"`
	// Coverage is left out if the run had no series, shards or ledger.
	Coverage Coverage `json:"coverage,omitzero"`

	Violations []Violation `json:"violations"`
	// WhyInconclusive lists what keeps a run with no violation from being valid.
	WhyInconclusive []string `json:"doubts"`
	// TooShort is whether every such reason is a lack of evidence, which a longer
	// run may supply. Any other reason may point to a bug.
	TooShort bool     `json:"too_short"`
	Notes    []string `json:"notes"`
}

// inconclusive adds a reason for an inconclusive verdict that may point to a bug.
func (r *Result) inconclusive(format string, args ...any) {
	r.WhyInconclusive, r.TooShort = append(r.WhyInconclusive, fmt.Sprintf(format, args...)), false
}

// tooShort adds a reason for an inconclusive verdict that a longer run may remove.
// TooShort stays set only while all reasons are of this kind.
func (r *Result) tooShort(format string, args ...any) {
	onlyTooShort := r.TooShort || len(r.WhyInconclusive) == 0
	r.inconclusive(format, args...)
	r.TooShort = onlyTooShort
}

// violation records that a rule was broken once. It describes only the first case of
// each rule and sequence, because a broken cluster can produce millions.
func (r *Result) violation(rule, sequence string, describe func() string, evidence ...*history.Op) {
	for i := len(r.Violations) - 1; i >= 0; i-- {
		if v := &r.Violations[i]; v.Rule == rule && v.Sequence == sequence {
			v.Count++
			return
		}
	}
	v := Violation{Rule: rule, Sequence: sequence, Summary: describe(), Count: 1}
	for _, op := range evidence {
		v.Evidence = append(v.Evidence, *op)
	}
	r.Violations = append(r.Violations, v)
}

// opJSON is an operation for people to read. IDs and keys are strings, because
// many readers of JSON round numbers above 2^53.
type opJSON struct {
	Call     string        `json:"call"`
	Outcome  string        `json:"outcome"`
	First    int64         `json:"first,string"`
	Count    int64         `json:"count"`
	Key      uint64        `json:"key,string,omitempty"`
	Start    time.Duration `json:"start_ns"`
	End      time.Duration `json:"end_ns"`
	Client   uint16        `json:"client"`
	Sequence uint16        `json:"sequence"`
	Scope    history.Scope `json:"scope,omitempty"`
	Date     ids.Date      `json:"date,omitempty"`
	Period   ids.Date      `json:"period,omitempty"`
}

// plainViolation is Violation without its JSON methods, which would otherwise recurse.
type plainViolation Violation

type violationJSON struct {
	plainViolation
	Evidence []opJSON `json:"evidence,omitempty"`
}

// MarshalJSON implements [json.Marshaler].
func (v Violation) MarshalJSON() ([]byte, error) {
	out := violationJSON{plainViolation: plainViolation(v)}
	for _, op := range v.Evidence {
		out.Evidence = append(out.Evidence, opJSON{
			Call: op.Call.String(), Outcome: op.Outcome.String(),
			First: op.First, Count: op.Count, Key: op.Key,
			Start: op.Start, End: op.End, Client: op.Client, Sequence: op.Sequence,
			Scope: op.Scope, Date: op.Date, Period: op.Period,
		})
	}
	return json.Marshal(out)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Violation) UnmarshalJSON(data []byte) error {
	var in violationJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*v = Violation(in.plainViolation)
	for _, op := range in.Evidence {
		call, outcome := parseName[history.Call](op.Call), parseName[history.Outcome](op.Outcome)
		if call == 0 || outcome == 0 {
			return fmt.Errorf("evidence has an unknown call or outcome: %q, %q", op.Call, op.Outcome)
		}
		v.Evidence = append(v.Evidence, history.Op{
			Call: call, Outcome: outcome, First: op.First, Count: op.Count, Key: op.Key,
			Start: op.Start, End: op.End, Client: op.Client, Sequence: op.Sequence,
			Scope: op.Scope, Date: op.Date, Period: op.Period,
		})
	}
	return nil
}

// parseName returns the Call or Outcome that has the given name, or 0.
func parseName[T interface {
	~uint8
	fmt.Stringer
}](name string) T {
	for value := T(1); value.String() != ""; value++ {
		if value.String() == name {
			return value
		}
	}
	return 0
}
