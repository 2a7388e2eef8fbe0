package fsm

import (
	"errors"
	"math"
	"testing"

	"github.com/idraft/idraft/ids"
)

func importing(next, skip int64) *Import {
	return &Import{Definition: ids.DefineCounter("a"), Next: next, Skip: skip}
}

func (cmd *Import) forced() *Import {
	cmd.Force = true
	return cmd
}

func (cmd *Import) stepping(start, increment int64) *Import {
	cmd.Definition.Start, cmd.Definition.Increment = start, increment
	return cmd
}

// wantImported expects the lowest ID that is not reserved, and the old system's ceiling.
func (m *machine) wantImported(cmd *Import, next, ceiling int64) Result {
	m.t.Helper()
	r := m.commit(cmd)
	if s := r.Sequence; s.Value(s.Mark) != next || s.OldCeiling != ceiling {
		m.t.Fatalf("next is %d and the ceiling %d, want %d and %d", s.Value(s.Mark), s.OldCeiling, next, ceiling)
	}
	return r
}

func TestImportOnlyRaisesAndCanBeRepeated(t *testing.T) {
	m := newMachine(t)
	if r := m.wantImported(importing(100, 50), 150, 150); !r.Created {
		t.Error("the first import does not create")
	}
	m.commit(&Reserve{Name: "a", Count: 10})
	for _, cmd := range []*Import{importing(100, 50), importing(5, 0)} {
		if r := m.wantImported(cmd, 160, 150); r.Created || r.Raised {
			t.Errorf("%+v changes something: %+v", cmd, r)
		}
	}
	m.commit(&Delete{Name: "a"})
	m.wantImported(importing(5, 0), 160, 150)
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 159, 160)
}

func TestImportCeilingMovesOnlyUntilIDsAreReserved(t *testing.T) {
	m := newMachine(t)
	m.wantImported(importing(100, 50), 150, 150)
	m.wantImported(importing(200, 50), 250, 250)
	m.commit(&Reserve{Name: "a", Count: 10})
	m.wantImported(importing(250, 50), 300, 250)
	m.wantRefused(importing(251, 0), ids.ErrConflict, "crossed its ceiling")
	m.wantImported(importing(400, 0).forced(), 400, 400)
	m.wantImported(importing(400, 0), 400, 400)
}

func TestImportKeepsToTheOldRemainder(t *testing.T) {
	m := newMachine(t)
	m.wantImported(importing(100, 2).stepping(2, 6), 116, 116)
	m.wantImported(importing(200, 2).stepping(5, 3), 206, 206)
	m.wantRefused(importing(300, 0).stepping(1, 3), ids.ErrConflict, "leaves to others")
	m.wantRefused(importing(300, 0).stepping(2, 12), ids.ErrConflict, "leaves to others")
}

func TestImportNeverOverflows(t *testing.T) {
	m := newMachine(t)
	for _, cmd := range []*Import{
		importing(-1, 0), importing(1, -1), importing(math.MaxInt64, 1), importing(1, math.MaxInt64),
		importing(1, 1<<62).stepping(1, 4), importing(math.MaxInt64, 0).stepping(0, 2),
	} {
		m.wantRefused(cmd, ids.ErrInvalid, "no value past")
	}
	if m.Meta().Sequences != 0 {
		t.Error("a refused import created a sequence")
	}
	m.wantImported(importing(math.MaxInt64-1, 1), math.MaxInt64, math.MaxInt64)
}

func TestImportOfAnUnknownSequenceAfterARestoreNeedsForce(t *testing.T) {
	m := newMachine(t)
	m.commit(&Open{})
	m.check(m.view(func(t *txn) {
		t.meta.Guarded = true
		if r, _ := importing(100, 0).plan(t); outcomeOf(r).refused != ids.ErrConflict {
			m.t.Errorf("without force: %+v", r)
		}
		if r, _ := importing(100, 0).forced().plan(t); r.Err != nil {
			m.t.Errorf("with force: %v", r.Err)
		}
	}))
}

func TestPlanImportChangesNothing(t *testing.T) {
	m := newMachine(t)
	before := m.hash()
	plan, err := m.PlanImport([]*Import{importing(100, 50)})
	m.check(err)
	if m.hash() != before {
		t.Error("the state has changed")
	}
	if got, want := outcomeOf(plan[0]), outcomeOf(m.commit(importing(100, 50))); got != want {
		t.Errorf("planned %+v, did %+v", got, want)
	}
}

func TestImportNeverLowersTheCeiling(t *testing.T) {
	m := newMachine(t)
	m.wantImported(importing(100, 50), 150, 150)
	m.wantImported(importing(100, 0), 150, 150)
}

func TestOneReservedIDFixesTheImportCeiling(t *testing.T) {
	m := newMachine(t)
	m.commit(importing(100, 50), &Reserve{Name: "a", Count: 1})
	m.wantRefused(importing(151, 0), ids.ErrConflict, "crossed its ceiling")
}

func TestPlanImportCountsTheSequencesThatItAdds(t *testing.T) {
	m := newMachine(t)
	m.limits.sequences = 3
	m.commit(importing(100, 0), &Reserve{Name: "a", Count: 1})
	m.commit(&Delete{Name: "a"})
	var commands []*Import
	for _, name := range []string{"b", "c", "d", "a"} {
		commands = append(commands, &Import{Definition: ids.DefineCounter(name), Next: 1})
	}
	plan, err := m.PlanImport(commands)
	m.check(err)
	// Reviving a sequence takes no room, since its tombstone already counts.
	if needed, room, err := m.ImportRoom(commands); needed != 3 || room != 2 || err != nil {
		t.Errorf("needed %d with room for %d: %v", needed, room, err)
	}
	for i, want := range []error{nil, nil, ids.ErrLimit, nil} {
		if !errors.Is(plan[i].Err, want) {
			t.Errorf("%s: got %v, want %v", commands[i].Definition.Name, plan[i].Err, want)
		}
	}
	if got := m.Meta().Sequences; got != 1 {
		t.Errorf("the plan left a count of %d", got)
	}
}
