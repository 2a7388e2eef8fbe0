package report

import (
	"fmt"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
)

type violation struct {
	check.Violation
	Rows []evidence
}

type evidence struct{ Client, Call, Key, Start, End, Outcome, IDs string }

func violations(h *history.History, r check.Result) []violation {
	all := make([]violation, len(r.Violations))
	for i, v := range r.Violations {
		all[i].Violation = v
		for _, op := range v.Evidence {
			all[i].Rows = append(all[i].Rows, describe(h, op))
		}
	}
	return all
}

func describe(h *history.History, op history.Op) evidence {
	e := evidence{
		Client: fmt.Sprint(op.Client), Key: "–", IDs: "–",
		// A violation of order can hang on less than a millisecond.
		Start: fmt.Sprintf("%.6fs", op.Start.Seconds()), End: fmt.Sprintf("%.6fs", op.End.Seconds()),
		Call: map[history.Call]string{
			history.Take: "take", history.Next: "next", history.Advance: "advance",
			history.Create: "create", history.Delete: "delete",
		}[op.Call],
		Outcome: map[history.Outcome]string{
			history.OK: "ok", history.Failed: "failed", history.Unknown: "unknown", history.Backwards: "gone backwards",
			history.Wrong: "wrong answer",
		}[op.Outcome],
	}
	if int(op.Client) < len(h.Clients) {
		e.Client = h.Clients[op.Client].Name
	}
	if op.Key != 0 {
		e.Key = fmt.Sprint(op.Key)
	}
	step := int64(1)
	if int(op.Sequence) < len(h.Sequences) {
		step = h.Sequences[op.Sequence].Increment
	}
	switch {
	case op.Call == history.Advance:
		e.IDs = fmt.Sprint("to ", op.First)
	case op.Outcome != history.OK:
	case op.Count == 1:
		e.IDs = fmt.Sprint(op.First)
	case op.Count > 1:
		e.IDs = fmt.Sprint(op.First, " … ", op.First+(op.Count-1)*step)
		if step != 1 {
			e.IDs += fmt.Sprint(" by ", step)
		}
	}
	return e
}
