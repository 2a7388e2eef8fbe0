package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/attribute"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Action is what a sequence needs to match the file.
type Action string

// The actions. A plan with a Conflict changes nothing at all.
const (
	None     Action = "none"
	Create   Action = "create"
	Update   Action = "update"
	Conflict Action = "conflict"
)

// Plan says how a cluster differs from a file.
type Plan struct {
	// Steps has one step for each sequence, in the order of the file.
	Steps []Step `json:"sequences"`

	file  string
	admin idraftv1.AdminServiceClient
}

// Step is the part of a plan for one sequence.
type Step struct {
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Done is whether the cluster has confirmed a Create or an Update.
	Done    bool     `json:"done"`
	Changes []Change `json:"changes,omitempty"`
	// Warnings are the cluster's, once the step is done.
	Warnings []string `json:"warnings,omitempty"`

	entry     entry
	conflicts mistakes
}

// Change is an attribute in which the file differs from the cluster. Its values are text, since
// not every reader of JSON keeps 64-bit numbers exact.
type Change struct {
	Key string `json:"key"`
	// From is nil for a new sequence.
	From *string `json:"from,omitempty"`
	To   string  `json:"to"`
}

func (c Change) String() string {
	if c.From == nil {
		return c.Key + ": " + c.literal(c.To)
	}
	return c.Key + ": " + c.literal(*c.From) + " -> " + c.literal(c.To)
}

// literal returns a value as it can be written in the file.
func (c Change) literal(value string) string {
	if a, _ := attribute.Named(c.Key); a.Type == attribute.TextType || value == "" {
		return strconv.QuoteToGraphic(value)
	}
	return value
}

// Plan compares the file with a cluster, and changes nothing. A conflict is no error here: see [Plan.Conflicts].
func (f *File) Plan(ctx context.Context, admin idraftv1.AdminServiceClient) (*Plan, error) {
	p := &Plan{Steps: []Step{}, file: f.name, admin: admin}
	understood := map[fsm.Feature]bool{}
	for _, e := range f.entries {
		step, err := p.planStep(ctx, e)
		if feature := fsm.Needs(&fsm.Update{Definition: e.want}); err == nil && step.Action != None && !understood[feature] {
			understood[feature], err = true, operate.CheckFeature(ctx, admin, feature)
		}
		if err != nil {
			return nil, p.errorAt(e, err)
		}
		p.Steps = append(p.Steps, step)
	}
	return p, nil
}

func (p *Plan) errorAt(e entry, err error) error {
	return fmt.Errorf("%s:%d: sequence %q: %w", p.file, e.line, e.want.Name, err)
}

func (p *Plan) planStep(ctx context.Context, e entry) (Step, error) {
	s := Step{Name: e.want.Name, Action: None, entry: e}
	switch reply, err := p.admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: s.Name}); {
	case isDeleted(err, s.Name):
		s.conflicts.addf(e.line, "sequence %q was deleted: take it out of the file, or revive it with `idraft sequence create`", s.Name)
	case errors.Is(err, ids.ErrNotFound):
		s.planCreate()
	case err != nil:
		return s, err
	default:
		have, err := reply.GetSequence().GetDefinition().AsDefinition()
		if err != nil {
			return s, err
		}
		s.planUpdate(have, ids.Position(reply.GetSequence().GetMark()))
	}
	if s.conflicts.list != nil {
		s.Action = Conflict
	}
	return s, nil
}

// isDeleted reports whether err is the answer for a tombstone, which is [fsm.ErrDeleted]. Only its
// text tells it from the answer for a name that was never used.
func isDeleted(err error, name string) bool {
	return errors.Is(err, ids.ErrNotFound) && strings.Contains(err.Error(), fmt.Sprintf("sequence %q was deleted", name))
}

func (s *Step) planCreate() {
	e := s.entry
	s.Action = Create
	for _, stated := range e.settings {
		s.Changes = append(s.Changes, Change{Key: stated.attribute.Name, To: stated.text})
	}
	if e.want.Kind == ids.Snowflake {
		if err := e.want.Snowflake.Layout.CheckTime(time.Now()); err != nil {
			line, _ := e.lineOf("epoch")
			s.conflicts.addf(line, "sequence %q: %v", s.Name, err)
		}
	}
}

func (s *Step) planUpdate(have ids.Definition, mark ids.Position) {
	e := s.entry
	if have.Kind != e.want.Kind {
		s.Changes = []Change{{Key: "kind", From: new(have.Kind.String()), To: e.want.Kind.String()}}
		s.conflicts.addf(e.line, "%v", have.CheckFixed(e.want))
		return
	}
	// The other attributes take their defaults from the fixed ones, so they are judged only if those agree.
	sameIDs := have.CheckFixed(e.want) == nil
	for _, a := range attribute.All {
		c := Change{Key: a.Name, From: new(a.In(have)), To: a.In(e.want)}
		if *c.From == c.To {
			continue
		}
		s.Action, s.Changes = Update, append(s.Changes, c)
		from, to := c.literal(*c.From), c.literal(c.To)
		switch line, stated := e.lineOf(a.Name); {
		case !a.Is(attribute.Changeable):
			s.conflicts.addf(line, "sequence %q has `%s: %s`, which can never change to %s: write that, or use another name", s.Name, a.Name, from, to)
		case sameIDs && !stated:
			s.conflicts.addf(line, "sequence %q has `%s: %s`, which the file leaves out: write that to keep it, or `%[2]s: %[4]s` for the default", s.Name, a.Name, from, to)
		case sameIDs && a.Name == "max" && e.want.Capacity() < mark:
			s.conflicts.addf(line, "max %d is too low: sequence %q has reserved IDs up to %d", e.want.Max, s.Name, have.Value(mark-1))
		}
	}
}

// Count returns how many steps have the action.
func (p *Plan) Count(action Action) (n int) {
	for _, s := range p.Steps {
		if s.Action == action {
			n++
		}
	}
	return n
}

// Conflicts returns an error that lists why the plan cannot run, or else nil.
func (p *Plan) Conflicts() error {
	all := mistakes{file: p.file}
	for _, s := range p.Steps {
		all.list = slices.Concat(all.list, s.conflicts.list)
	}
	return all.err("nothing was changed, since " + p.file + " conflicts with the cluster")
}
