package check

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
)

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
}

// plainViolation lacks the methods below, which would otherwise call themselves.
type plainViolation Violation

type violationJSON struct {
	plainViolation
	Evidence []opJSON `json:"evidence,omitempty"`
}

func callNames() map[history.Call]string {
	return map[history.Call]string{
		history.Take: "take", history.Next: "next", history.Advance: "advance",
		history.Create: "create", history.Delete: "delete",
	}
}

func outcomeNames() map[history.Outcome]string {
	return map[history.Outcome]string{
		history.OK: "ok", history.Failed: "failed", history.Unknown: "unknown", history.Backwards: "backwards",
		history.Wrong: "wrong",
	}
}

// MarshalJSON implements [json.Marshaler].
func (v Violation) MarshalJSON() ([]byte, error) {
	out := violationJSON{plainViolation: plainViolation(v)}
	for _, op := range v.Evidence {
		out.Evidence = append(out.Evidence, opJSON{
			Call: callNames()[op.Call], Outcome: outcomeNames()[op.Outcome],
			First: op.First, Count: op.Count, Key: op.Key,
			Start: op.Start, End: op.End, Client: op.Client, Sequence: op.Sequence,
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
		call, outcome := named(callNames(), op.Call), named(outcomeNames(), op.Outcome)
		if call == 0 || outcome == 0 {
			return fmt.Errorf("evidence has an unknown call or outcome: %q, %q", op.Call, op.Outcome)
		}
		v.Evidence = append(v.Evidence, history.Op{
			Call: call, Outcome: outcome, First: op.First, Count: op.Count, Key: op.Key,
			Start: op.Start, End: op.End, Client: op.Client, Sequence: op.Sequence,
		})
	}
	return nil
}

func named[T ~uint8](names map[T]string, name string) T {
	for value, candidate := range names {
		if candidate == name {
			return value
		}
	}
	return 0
}
