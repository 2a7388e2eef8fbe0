package check

import (
	"fmt"

	"github.com/idraft/idraft/chaos/internal/history"
)

// sameAnswer: a request key gets one range, however often it is sent.
func sameAnswer(s *sequence) {
	for calls := range s.requests() {
		var previous *history.Op
		for i := range calls {
			op := &calls[i]
			if !drew(op) {
				continue
			}
			if previous != nil && !sameRange(previous, op) && !s.forgotten(calls, previous, op) {
				s.breach("same-answer", func() string {
					return fmt.Sprintf("request key %d had two answers: %s and %s", op.Key, s.got(previous), s.got(op))
				}, previous, op)
			}
			previous = op
		}
	}
}
