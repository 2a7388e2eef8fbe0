package fsm

import (
	"github.com/idraft/idraft/ids"
)

// checkGuard refuses, after a restore, a new sequence that may be an old one
// which the backup never saw.
func (t *txn) checkGuard(cmd *Create) error {
	var problem string
	switch kind := cmd.Definition.Kind; {
	case !t.meta.Guarded:
		return nil
	case cmd.IfMissing:
		problem = "nothing is created automatically"
	case kind == ids.Scrambled:
		problem = "a scrambled one cannot avoid its old IDs"
	case kind == ids.Counter && !cmd.StartStated:
		problem = "a counter needs an explicit --start above its old IDs"
	default:
		return nil
	}
	return ids.ErrConflict.Errorf("the cluster was restored from a backup that has no sequence %q; it may have been made later, so %s "+
		"until `idraft snapshot lift-guard`", cmd.Definition.Name, problem)
}

// LiftGuard ends the guard that a restore sets.
type LiftGuard struct{}

func (*LiftGuard) opcode() opcode { return opLiftGuard }
func (*LiftGuard) fields(*codec)  {}

func (*LiftGuard) apply(t *txn) Result {
	t.meta.Guarded = false
	return Result{}
}
