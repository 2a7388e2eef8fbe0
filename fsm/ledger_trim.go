package fsm

import "github.com/idraft/idraft/ids"

// dropPerTrim is the most spans and void numbers that one [TrimLedger] drops.
const dropPerTrim = 500

// TrimLedger drops a bounded number of the rows that were issued before a time. It serves deleted
// sequences too. No mark changes, so their numbers are never issued again.
type TrimLedger struct {
	Name   string
	Before Millis
	// First and Last are the serials of the first and the last span to look at.
	First, Last uint64
}

// Trimmed is the outcome of a [TrimLedger].
type Trimmed struct {
	Rows int64
	// Next is the First with which to go on.
	Next uint64
}

func (*TrimLedger) opcode() opcode { return opTrimLedger }

func (cmd *TrimLedger) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.Before)
	number(c, &cmd.First)
	number(c, &cmd.Last)
}

// Trim returns the command that begins to drop the rows that l now has from before a time.
func (l *Ledger) Trim(before Millis) TrimLedger {
	return TrimLedger{Name: l.Name, Before: before, First: 1, Last: l.ledger.last}
}

// Done reports whether the command has nothing left to look at.
func (cmd *TrimLedger) Done() bool { return cmd.First > cmd.Last }

// SeekTrim moves cmd.First past a bounded number of spans that are to stay, and reports whether it
// has come to one that is to go. So the leader searches by reading, and logs only what drops rows.
func (f *FSM) SeekTrim(cmd *TrimLedger) (found bool, err error) {
	todo := serials{cmd.First, cmd.Last}
	err = f.view(func(t *txn) {
		for range t.spansIn(cmd.Name, &todo, Before(cmd.Before)) {
			found = true
			break
		}
	})
	cmd.First = todo.next
	return found, err
}

func (cmd *TrimLedger) apply(t *txn) Result {
	s, err := t.ledgerOf(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	todo, had := serials{cmd.First, min(cmd.Last, s.ledger.last)}, s.ledger.rows
	var old []uint64
	for serial := range t.spansIn(s.Name, &todo, Before(cmd.Before)) {
		if len(old) == dropPerTrim {
			break
		}
		old = append(old, serial)
	}
	left := dropPerTrim
	for _, serial := range old {
		if !t.dropSpan(&s, serial, &left) {
			todo.next = serial
			break
		}
	}
	if s.ledger.rows != had {
		s.ledger.trims++
	}
	result := t.save(s)
	result.Trimmed = Trimmed{Rows: had - s.ledger.rows, Next: todo.next}
	return result
}

// dropSpan drops a span and its void numbers, each of which uses up one of left. It reports false
// if left runs out first. The span then begins after the last void number that was dropped, so
// that no void number ever shows as issued. The caller saves s.
func (t *txn) dropSpan(s *Sequence, serial uint64, left *int) (whole bool) {
	p, found := t.span(s.Name, serial)
	if !found || *left <= 0 {
		return false
	}
	var voids []ids.Position
	whole = true
	for at, void := range t.voids(s.Name, serial, p.from) {
		if len(voids) == *left {
			whole = false
			break
		}
		voids = append(voids, at)
		t.meta.LedgerBytes -= void.size(s.Name)
	}
	for _, at := range voids {
		t.delete(voidKey(s.Name, serial, at))
	}
	*left -= len(voids) + 1
	s.ledger.rows -= p.rows()
	if !whole {
		p.from = voids[len(voids)-1] + 1
		s.ledger.rows += p.rows()
		t.put(spanKey(s.Name, serial), &p)
		return false
	}
	t.meta.LedgerBytes -= p.size(s.Name)
	t.delete(spanKey(s.Name, serial))
	t.delete(indexKey(s.Name, &p))
	t.trimKey(s.Name, &p)
	return true
}
