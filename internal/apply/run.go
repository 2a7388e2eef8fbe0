package apply

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Run makes the changes one by one, unless the plan has a conflict. It stops at the first that
// fails, whose outcome may be unknown. Applying the file again finishes the rest.
func (p *Plan) Run(ctx context.Context) error {
	if err := p.Conflicts(); err != nil {
		return err
	}
	made := 0
	// The creations go first, so that a restore's guard refuses the file before anything has changed.
	for _, phase := range []struct {
		action Action
		run    func(context.Context, *Step) error
	}{{Create, p.create}, {Update, p.update}} {
		for i := range p.Steps {
			s := &p.Steps[i]
			if s.Action != phase.action {
				continue
			}
			if err := phase.run(ctx, s); err != nil {
				return fmt.Errorf("%w\nChanges made before this one: %d. Applying the file again goes on from here", p.errorAt(s.entry, err), made)
			}
			if s.Done {
				made++
			}
		}
	}
	return nil
}

// create plans the step anew if somebody else has created the sequence first.
//
// Invariant: it is an automatic creation (IfMissing), which a restore's guard refuses. The guard
// accepts a start from a person, who has put it above the forgotten IDs. The start in a file is
// the one from which those IDs were issued.
func (p *Plan) create(ctx context.Context, s *Step) error {
	reply, refusal := p.admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: s.entry.stated, IfMissing: true, RequestId: rand.Text()})
	if reply.GetCreated() {
		return s.finish(reply.GetSequence(), reply.GetWarnings())
	}
	if refusal != nil && !errors.Is(refusal, ids.ErrConflict) {
		return refusal
	}
	again, err := p.planStep(ctx, s.entry)
	if err != nil {
		return err
	}
	switch *s = again; s.Action {
	case Create:
		return cmp.Or(refusal, errors.New("it was there a moment ago, and is now missing"))
	case Conflict:
		return fmt.Errorf("somebody else has just changed it: %s", s.conflicts.list[0].text)
	default:
		return nil
	}
}

// update sends all that the entry states, and nothing else. So the cluster checks the fixed
// attributes again, and a value that somebody has just given to another key is not lost.
func (p *Plan) update(ctx context.Context, s *Step) error {
	patch := proto.CloneOf(s.entry.stated)
	if patch.Max != nil {
		patch.Max = &s.entry.want.Max // with a format, the highest int64 stands for the format's own max
	}
	reply, err := p.admin.UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{Definition: patch})
	if err != nil {
		return err
	}
	return s.finish(reply.GetSequence(), reply.GetWarnings())
}

// finish records the cluster's reply, and checks that the sequence now matches the file.
func (s *Step) finish(sequence *idraftv1.Sequence, warnings []string) error {
	s.Done, s.Warnings = true, warnings
	have, err := sequence.GetDefinition().AsDefinition()
	if err == nil && have != s.entry.want {
		err = errors.New("somebody else has just changed a key that the file leaves out")
	}
	return err
}
