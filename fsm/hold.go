package fsm

import "github.com/idraft/idraft/ids"

// A recovery may have lost the last grants of a gapless sequence, and a skip would leave a gap.
// So the sequence is held: it issues nothing until an admin says where it goes on.
//
// With series, the hold covers every scope and every period, since the lost history may have had
// any, and any clock. A [Raise] or a row of the [Books] frees one series, and [ReleaseHold] all
// the others.

// held reports whether the counter waits for its next ID from the books.
func (c *counter) held() bool { return c.Held && !c.released }

// release ends the hold on this counter, and on no other series.
func (c *counter) release() {
	if c.HasSeries() {
		c.released = c.Held
	} else {
		c.Held = false
	}
}

// errHeld is the refusal of a held counter.
func (c *counter) errHeld() error {
	cure := "give the next ID from the books with `idraft sequence advance`"
	if c.HasSeries() {
		cure = "give this series its next number from the books with `idraft sequence advance`, or free all series with `idraft sequence release`"
	}
	return ids.ErrConflict.Errorf("gapless %s is held, because the cluster was recovered and may have forgotten its last IDs: an admin must %s",
		c.SeriesName(c.id), cure)
}

// ReleaseHold ends the hold on all the series of a sequence, born or not. Each goes on from its
// mark. A sequence that is not held stays as it is, so that a retry succeeds.
type ReleaseHold struct{ Name string }

func (*ReleaseHold) opcode() opcode      { return opReleaseHold }
func (cmd *ReleaseHold) fields(c *codec) { text(c, &cmd.Name) }

func (cmd *ReleaseHold) apply(t *txn) Result {
	s, err := t.sequence(cmd.Name)
	switch {
	case err != nil:
		return Result{Err: err}
	case !s.HasSeries():
		return Result{Err: ids.ErrConflict.Errorf("sequence %q has no series to release: if it is held, give it the next ID from the books with `idraft sequence advance`", s.Name)}
	}
	s.Held = false
	return t.save(s)
}
