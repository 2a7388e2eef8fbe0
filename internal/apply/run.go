package apply

import (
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
	for i := range p.Steps {
		s := &p.Steps[i]
		if err := p.runStep(ctx, s); err != nil {
			return fmt.Errorf("%w\nThe changes before this one were made, and none after it. It is safe to apply the file again", p.errorAt(s.entry, err))
		}
	}
	return nil
}

func (p *Plan) runStep(ctx context.Context, s *Step) error {
	if s.Action == Create {
		err := p.create(ctx, s)
		if !errors.Is(err, ids.ErrExists) {
			return err
		}
		// Somebody has created it since the plan was made.
		again, err := p.planStep(ctx, s.entry)
		if err != nil {
			return err
		}
		if *s = again; s.Action == Conflict {
			return fmt.Errorf("it has just been created with another definition: %s", s.conflicts.list[0].text)
		}
	}
	if s.Action == Update {
		return p.update(ctx, s)
	}
	return nil
}

func (p *Plan) create(ctx context.Context, s *Step) error {
	reply, err := p.admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: s.entry.stated, RequestId: rand.Text()})
	s.Done, s.Warnings = err == nil, reply.GetWarnings()
	return err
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
	s.Done, s.Warnings = true, reply.GetWarnings()
	have, err := reply.GetSequence().GetDefinition().AsDefinition()
	if err == nil && have != s.entry.want {
		err = errors.New("it is updated, but somebody has meanwhile changed a key that the file leaves out")
	}
	return err
}
